"""What a launch touches, worked out on the host from its arguments before it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from taijax.ir import nodes as ir
from taijax.ir.analysis import operands
from taijax.jax_backend.lane_ops import evaluate
from taijax.jax_backend.plain.footprint import Box, Footprints, Stretch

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
        self._inputs: dict[ir.Value, None] = {}
        """The values that place the boxes, each after its operands."""
        self.boxes = list(dict.fromkeys(map(self._foreseeable, footprints.by_stage(chosen))))
        self.positions = [k for k, argument in enumerate(kernel.arguments) if argument in self._inputs]
        """Of the arguments that it depends on."""
        self.reads_memory = any(isinstance(value, ir.Load) for value in self._inputs)

    def _foreseeable(self, box: Box) -> Box:
        axes = zip(box.axes, box.limits)
        return box._replace(axes=tuple(x if all(self._add(t) for t, _ in x.terms) else whole for x, whole in axes))

    def _add(self, value: ir.Value) -> bool:
        """Whether the host can compute it."""
        if value not in self._inputs:
            if isinstance(value, ir.Instruction) and not (
                self._is_plain(value) and all(map(self._add, operands(value)))
            ):
                return False
            self._inputs[value] = None
        return True

    def _is_plain(self, s: ir.Instruction) -> bool:
        """Arithmetic, or a load of what the launch starts with."""
        if not (isinstance(s, ir.Load) and s.place.root in self.kernel.buffers):
            return isinstance(s, ir.Apply)
        outline = self.footprints.outline
        return all(outline.order[write] > outline.order[s] for write in outline.writes[s.place.root])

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
