"""Lines a parallel loop up with a split field, so that each iteration runs on the device that has its element.

The loop is widened to the field's whole plane, under a test of its own bounds. The original follows it, for bounds
that reach outside the plane or cover little of it. With constant bounds only one of the two is ever traced.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, cooperates, operands
from taijax.ir.editing import Rewriter, substituted
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.schedule import Planner, Shape, Target
from taijax.jax_backend.tile import Tile
from taijax.jax_backend.variance import Kind, Variance

_UNALIGNED_LANES = 1 << 12


class AlignedPlanner(Planner):
    """It leaves a loop over any of the `split` layouts in one piece, which the devices then share."""

    def __init__(self, kernel: ir.Kernel, target: Target, split: Sequence[Layout]) -> None:
        most_lanes = max(target.most_lanes, *(math.prod(layout.array_shape) for layout in split))
        super().__init__(kernel, replace(target, most_lanes=most_lanes))
        scale = -(-most_lanes // target.most_lanes)
        self._affordable_lanes = {loop: lanes * scale for loop, lanes in self._affordable_lanes.items()}

    def trims(self, loop: ir.For, iterations: int) -> bool:
        return False

    def tile(self, loop: ir.For, extents: Sequence[int | None], shapes: Mapping[ir.Root, Shape]) -> Tile:
        if None in extents:  # Its tiles start anywhere, so they gather and scatter, and each device holds every lane.
            self._affordable_lanes[loop] = min(self._affordable_lanes[loop], _UNALIGNED_LANES)
        return super().tile(loop, extents, shapes)


def aligned(kernel: ir.Kernel, layouts: Sequence[Layout]) -> ir.Kernel:
    if not any(layout.partition for layout in layouts):
        return kernel
    return _Aligner(dict(zip(kernel.buffers, layouts))).kernel(kernel)


class _Widening(NamedTuple):
    rows: range
    fewest: int
    """A loop with fewer iterations along this axis is left as it is."""


class _Aligner(Rewriter):
    def __init__(self, layouts: Mapping[ir.Buffer, Layout]) -> None:
        super().__init__()
        self.layouts = layouts

    def statement(self, s: ir.Statement) -> None:
        if not (isinstance(s, ir.For) and s.parallel and not cooperates(s) and (widenings := self._widenings(s))):
            self.copy(s)
            return
        bounds, body = self.renamed(s.bounds), self.rewritten(s.body)
        self.span = s.span
        fits = self._all([x for axis, wide in widenings.items() for x in self._fit(wide, *bounds[axis])])
        indices = tuple(replace(index) for index in s.indices)
        with self.into([]) as guarded:
            tests = [fits]
            for axis in widenings:
                begin, end = bounds[axis]
                tests += self.apply("ge", indices[axis], begin), self.apply("lt", indices[axis], end)
            self.emit(ir.If, self._all(tests), substituted(body, dict(zip(s.indices, indices))), [])
        wide = {k: (self.constant(x.rows.start), self.constant(x.rows.stop)) for k, x in widenings.items()}
        self.add(replace(s, indices=indices, bounds=tuple(wide.get(k, x) for k, x in enumerate(bounds)), body=guarded))
        (begin, end), *rest = bounds
        self.add(replace(s, bounds=((begin, self.apply("select", fits, begin, end)), *rest), body=body))

    def _all(self, tests: Sequence[ir.Value]) -> ir.Value:
        return functools.reduce(functools.partial(self.apply, "and"), tests)

    def _fit(self, wide: _Widening, begin: ir.Value, end: ir.Value) -> list[ir.Value]:
        tests = [self.apply("ge", begin, wide.rows.start), self.apply("le", end, wide.rows.stop)]
        return [*tests, self.apply("ge", self.apply("sub", end, begin), wide.fewest)] if wide.fewest else tests

    def _widenings(self, loop: ir.For) -> dict[int, _Widening]:
        """By axis of the loop, after the first access that it sweeps along a split. Writes come first."""
        variances = [Variance(loop, [index], ()) for index in loop.indices]
        for access in sorted(accesses(loop.body), key=lambda s: isinstance(s, ir.Load)):
            root = access.place.root
            if not (isinstance(root, ir.Buffer) and (partition := self.layouts[root].partition)):
                continue
            followed = {
                axis: k
                for k, at in enumerate(access.place.index)
                for axis, variance in enumerate(variances)
                if variance.of(at) in (Kind.AFFINE, Kind.POSITIONAL)
            }
            if list(followed.values()).count(partition.axis) == 1:
                shape, widenings = self.layouts[root].array_shape, {}
                for axis, k in followed.items():
                    rows, is_fixed = range(root.offset[k], root.offset[k] + shape[k]), self._fixed(*loop.bounds[axis])
                    if k == partition.axis or not is_fixed:
                        widenings[axis] = _Widening(rows, len(rows) // partition.mesh.size * is_fixed)
                return widenings
        return {}

    def _fixed(self, *values: ir.Value) -> bool:
        """Whether they are sure to be known before the launch."""
        return all(
            isinstance(x, ir.Const)
            or (isinstance(x, ir.Extent) and not self.layouts[x.buffer].is_padded)
            or (isinstance(x, ir.Apply | ir.Compose | ir.Extract) and self._fixed(*operands(x)))
            for x in values
        )
