"""Cuts from a parallel loop's box the slabs at its edges in which the body provably does nothing.

A boundary test such as `if 0 < i < n - 1` then costs no mask, and the accesses under it no bounds check.
"""

from __future__ import annotations

import bisect
import functools

import numpy as np

from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.jax_backend.lanes import Lanes
from taijax.jax_backend.machine import Components, Machine
from taijax.jax_backend.masks import Frame, Masks
from taijax.jax_backend.sharing.nodes import Shared
from taijax.types.scalar import ScalarType, i32


def trimmed(machine: Machine, loop: ir.For, box: list[range]) -> list[range]:
    box = list(box)

    def is_busy(axis: int, indices: range, width: int) -> bool:
        return _Probe(machine).has_effect(loop, [*box[:axis], indices[: width + 1], *box[axis + 1 :]])

    for axis in range(len(box)):
        for _ in "from the start", "from the end":
            busy = functools.partial(is_busy, axis, box[axis])
            idle = 0 if busy(0) else bisect.bisect_left(range(len(box[axis]) - 1), True, key=busy)
            box[axis] = box[axis][idle:][::-1]
    return box


def _anything(dtype: ScalarType, interval: tuple[int, int] | None = None) -> Lanes:
    """Its data is a stand-in, which nothing looks at because it is not uniform."""
    return Lanes(np.zeros(1, dtype.numpy), dtype, interval)


def _interval_only(lanes: Lanes) -> Lanes:
    return _anything(lanes.dtype, (lanes.low, lanes.high))


class _Effect(Exception):
    pass


class _Probe(Machine):
    """Walks a body on intervals alone, until it meets something that may reach beyond the iteration."""

    def __init__(self, outer: Machine) -> None:
        super().__init__(outer.engine, outer.planner, outer.reports, outer.debug)
        self.outer, self.memory = outer, outer.memory
        self.lengths = {buffer: _interval_only(length) for buffer, length in outer.lengths.items()}

    def has_effect(self, loop: ir.For, box: list[range]) -> bool:
        for index, indices in zip(loop.indices, box):
            self.values[index] = [_anything(i32, (min(indices[0], indices[-1]), max(indices[0], indices[-1])))]
        if isinstance(loop, Shared):
            self.values[loop.chunk] = [_anything(i32)]
        self.masks = Masks().push(Frame(self.masks.active, loop))
        try:
            self.block(loop.body)
        except _Effect:
            return True
        return False

    def block(self, block: ir.Block) -> None:
        for s in block:
            if self.masks.active.known == 0:
                return
            match s:
                case ir.Store() | ir.Atomic() if s.place.root not in self.registers:
                    raise _Effect
                case ir.If():
                    (condition,) = self.value(s.condition)
                    for arm, holds in (s.then, condition), (s.otherwise, ~condition):
                        self.masks = self.masks.push(Frame(holds))
                        self.block(arm)
                        self.masks = self.masks.pop()
                case ir.For() | ir.While() | ir.Print() | ir.Fail():
                    raise _Effect
                case _:
                    self.execute(s)

    def value(self, value: ir.Value) -> Components:
        if isinstance(value, ir.Const) or value in self.values:
            return super().value(value)
        return list(map(_interval_only, self.outer.values[value]))

    def load(self, s: ir.Load | ir.Atomic) -> Components:
        root = s.place.root
        if root in self.registers:
            return super().load(s)
        if self.debug:  # It may be a fault.
            raise _Effect
        if root in self.outer.registers and not s.place.component:
            return list(map(_interval_only, self.outer.registers[root]))
        return [_anything(s.type.dtype) for _ in range(s.type.size)]

    def require(self, holds: Lanes, rule: str, cause: str, span: Span) -> None:
        if holds.known != 1:
            raise _Effect

    def spill(self, var: ir.Root, value: Components) -> None:
        raise _Effect
