"""How a kernel uses its buffers."""

from __future__ import annotations

import math

from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, jumps_out
from taijax.jax_backend.derivatives.regions import Regions
from taijax.jax_backend.plain.footprint import Footprints
from taijax.jax_backend.plain.outline import Outline
from taijax.jax_backend.plain.scalarise import Shapes, scalarised
from taijax.limits import deeper_stack


class Usage:
    @deeper_stack()
    def __init__(self, kernel: ir.Kernel, shapes: Shapes) -> None:
        self._outline = Outline(scalarised(kernel, shapes).body)
        self._footprints = Footprints(self._outline, shapes)
        self._accesses = [s for s in accesses(self._outline.block) if s.place.root in kernel.buffers]
        self.read = Regions(kernel, self._footprints, [s for s in self._accesses if isinstance(s, ir.Load)])
        self.written = Regions(kernel, self._footprints, [s for s in self._accesses if not isinstance(s, ir.Load)])

    def scalars_read(self, buffer: ir.Buffer) -> int:
        boxes = self._footprints.by_stage(self._outline.loads[buffer])
        return sum(math.prod(box.sizes) for box in boxes) * buffer.type.size

    def defines(self, buffer: ir.Buffer) -> bool:
        """Whether it sets all of the buffer before it reads any, so that the old contents cannot matter."""
        outline, mine = self._outline, [s for s in self._accesses if s.place.root is buffer]
        first = mine[: buffer.type.size]
        if not first or len({s.place.component for s in first}) < buffer.type.size:
            return False
        stage, index = outline.stage(first[0]), first[0].place.index
        return all(self._sets_all(s, outline.around[first[0]]) for s in first) and all(
            s.place.index == index for s in mine if outline.stage(s) is stage
        )

    def _sets_all(self, s: ir.Access, around: tuple[ir.Statement, ...]) -> bool:
        """Whether it stands there, and stores one component of every element."""
        is_fixed = all(isinstance(at, ir.Const) for at in s.place.component)
        if not (isinstance(s, ir.Store) and is_fixed and self._outline.around[s] == around):
            return False
        match around:
            case ():
                return not s.place.index
            case (ir.For() as loop,) if not jumps_out(loop.body) and len(loop.indices) == len(s.place.index):
                forms = (map(self._footprints.form, bounds) for bounds in loop.bounds)
                covered = [(x, a.low, b.low - 1) for x, (a, b) in zip(loop.indices, forms) if not (a.terms or b.terms)]
                wanted = [
                    (x, axis.low, axis.high) for x, axis in zip(s.place.index, self._footprints.limits(s.place.root))
                ]
                return len(covered) == len(wanted) and set(covered) == set(wanted)
        return False
