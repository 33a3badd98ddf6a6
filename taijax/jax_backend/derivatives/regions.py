"""What a launch touches, worked out on the host from its arguments before it runs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, jumps_out, operands
from taijax.jax_backend.derivatives.footprint import Box, Footprints, Stretch
from taijax.jax_backend.derivatives.outline import Outline
from taijax.jax_backend.derivatives.scalarise import Shapes, scalarised
from taijax.jax_backend.lane_ops import evaluate
from taijax.limits import deeper_stack

Reader = Callable[[int, tuple[int, ...], int], ir.Scalar]
"""From a buffer's position in the kernel, an index from zero and a component, to the scalar there."""


class Region(NamedTuple):
    buffer: int
    """Its position in the kernel."""
    ranges: tuple[range, ...]
    """From zero, and inside the buffer."""


class Regions:
    """Of some accesses to buffers. Along an axis on which only the run can tell, a region is the whole extent."""

    def __init__(self, kernel: ir.Kernel, footprints: Footprints, chosen: Iterable[ir.Access]) -> None:
        self.kernel, self.footprints = kernel, footprints
        by_stage = defaultdict(list)
        for s in chosen:
            by_stage[footprints.outline.stage(s)].append(s)
        self._inputs: dict[ir.Value, None] = {}
        """The values that place the boxes, each after its operands."""
        boxes = (box for stage, group in by_stage.items() for box, _ in footprints.boxes(group, stage))
        self.boxes = list(dict.fromkeys(map(self._foreseeable, boxes)))
        self.positions = [k for k, argument in enumerate(kernel.arguments) if argument in self._inputs]
        """Of the arguments that it depends on."""
        self.reads_memory = any(isinstance(value, ir.Load) for value in self._inputs)

    def _foreseeable(self, box: Box) -> Box:
        axes = zip(box.axes, box.limits)
        return box._replace(axes=tuple(x if all(self._add(t) for t, _ in x.terms) else whole for x, whole in axes))

    def _add(self, value: ir.Value) -> bool:
        """Whether the host can compute it."""
        if value not in self._inputs:
            is_setting = isinstance(value, ir.Load) and not self.footprints.outline.writes[value.place.root]
            if isinstance(value, ir.Instruction):
                is_plain = isinstance(value, ir.Apply) or (is_setting and value.place.root in self.kernel.buffers)  # type: ignore[attr-defined]
                if not (is_plain and all(map(self._add, operands(value)))):
                    return False
            self._inputs[value] = None
        return True

    def scalars(self, buffer: ir.Buffer) -> int:
        return sum(math.prod(box.sizes) for box in self.boxes if box.root is buffer) * buffer.type.size

    def at(self, arguments: Sequence[ir.Scalar], read: Reader) -> list[Region]:
        known: dict[ir.Value, Any] = dict(zip(self.kernel.arguments, arguments))
        with np.errstate(all="ignore"):
            for value in self._inputs:
                known[value] = value.type.dtype.numpy.type(self._computed(value, known, read))

        def placed(axis: Stretch, whole: Stretch) -> range:
            start = sum(int(known[term]) * factor for term, factor in axis.terms) + axis.low - whole.low
            return range(whole.size)[max(0, min(start, whole.size - axis.size)) :][: axis.size]

        position = self.kernel.buffers.index
        return [Region(position(box.root), tuple(map(placed, box.axes, box.limits))) for box in self.boxes]

    def _computed(self, value: ir.Value, known: dict[ir.Value, Any], read: Reader) -> Any:
        match value:
            case ir.Const():
                return value.value
            case ir.Apply():
                return evaluate(
                    value.op, value.type.dtype, value.operands[0].type.dtype, *map(known.get, value.operands)
                )
            case ir.Load(place=ir.Place(root=ir.Buffer() as buffer) as place):
                shape, rank = self.footprints.shapes[buffer] + buffer.type.shape, len(buffer.offset)
                at = [int(known[x]) - start for x, start in zip(place.coordinates, (*buffer.offset, 0, 0))]
                if not all(0 <= k < extent for k, extent in zip(at, shape)):
                    return 0
                component = int(np.ravel_multi_index(at[rank:], shape[rank:]))
                return read(self.kernel.buffers.index(buffer), tuple(at[:rank]), component)
        return known[value]


class Usage:
    """How a kernel uses its buffers."""

    @deeper_stack()
    def __init__(self, kernel: ir.Kernel, shapes: Shapes) -> None:
        self.plain = scalarised(kernel, shapes)
        self._footprints = Footprints(Outline(self.plain.body), shapes)
        self._accesses = [s for s in accesses(self.plain.body) if isinstance(s.place.root, ir.Buffer)]
        self.touched = Regions(kernel, self._footprints, self._accesses)
        self.read = Regions(kernel, self._footprints, [s for s in self._accesses if isinstance(s, ir.Load)])
        self.written = Regions(kernel, self._footprints, [s for s in self._accesses if not isinstance(s, ir.Load)])

    def defines(self, buffer: ir.Buffer) -> bool:
        """Whether it sets all of the buffer before it reads any, so that the old contents cannot matter."""
        outline, mine = self._footprints.outline, [s for s in self._accesses if s.place.root is buffer]
        if not mine:
            return False
        stage, index = outline.stage(mine[0]), mine[0].place.index
        loop = stage if isinstance(stage, ir.For) and not jumps_out(stage.body) else None
        bounds = dict(zip(loop.indices, loop.bounds)) if loop else {}
        spans = [tuple(map(self._footprints.form, bounds.get(at, ()))) for at in index]  # type: ignore[call-overload]
        wholes = [
            (x._replace(high=x.low), x._replace(low=x.high + 1, high=x.high + 1))
            for x in self._footprints.limits(buffer)
        ]
        if spans != wholes or len(set(index)) != len(index) or len(bounds) != len(index):
            return False
        stored: set[tuple[ir.Value, ...]] = set()
        for s in mine:
            if len(stored) == buffer.type.size:
                break
            is_certain = isinstance(s, ir.Store) and outline.around[s] == ((loop,) if loop else ())
            if not (is_certain and s.place.index == index and all(isinstance(k, ir.Const) for k in s.place.component)):
                return False
            stored.add(s.place.component)
        return len(stored) == buffer.type.size and all(
            s.place.index == index for s in mine if outline.stage(s) is stage
        )
