"""An interpreter that goes on after a mistake."""

from __future__ import annotations

import random
from collections.abc import Iterable
from functools import cached_property

from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.ir.analysis import cooperates, operands
from taijax.refinterp.interpreter import Interpreter
from taijax.refinterp.mistakes import KINDS, Undefined
from taijax.refinterp.racing import Race, RaceFinder
from taijax.refinterp.threads import number_of
from taijax.refinterp.values import Components, Position

_MOST_FAULTY_TRIPS = 1000


class _Spoiled:
    """A scalar that comes of a mistake. What goes wrong with it is not another one."""


class _SpoiledInt(_Spoiled, int):
    pass


class _SpoiledFloat(_Spoiled, float):
    pass


class Enduring(Interpreter):
    """A mistake gives zero and stores nothing."""

    seed: str | None = None
    """Of a random order for the iterations of parallel loops."""
    mistakes = 0

    @cached_property
    def streaks(self) -> dict[ir.While, tuple[int, int]]:
        """For each loop, the mistakes before its last test, and how many trips in a row have added to them."""
        return {}

    def report(self, undefined: Undefined, s: ir.Statement) -> None:
        """Of each mistake that does not follow from an earlier one."""

    def survive(self, undefined: Undefined, s: ir.Statement) -> None:
        if undefined.rule == "func.depth":  # Each call on the way back might go as deep again.
            super().survive(undefined, s)
        if not self.follows_a_mistake(s):
            self.report(undefined, s)
        if not isinstance(undefined, Race):
            self.mistakes += 1
            if isinstance(s, ir.Instruction):
                self.values[s] = _spoiled([0] * s.type.size, s)

    def follows_a_mistake(self, s: ir.Statement) -> bool:
        return self.mistakes > 0 and any(isinstance(x, _Spoiled) for value in operands(s) for x in self.values[value])

    def compute(self, s: ir.Instruction) -> Components:
        found = super().compute(s)
        return _spoiled(found, s) if self.mistakes and self.follows_a_mistake(s) else found

    def store(self, place: ir.Place, value: Components, position: Position = ()) -> None:
        if not (self.mistakes and any(isinstance(at, _Spoiled) for at in self.scalars(place.coordinates))):
            super().store(place, value, position)

    def holds(self, loop: ir.While) -> bool:
        """A search that has run off an array would find zeros for ever, so a long run of faulty trips ends a loop."""
        mistakes, trips = self.streaks.get(loop, (0, 0))
        trips = trips + 1 if self.mistakes > mistakes else 0
        self.streaks[loop] = self.mistakes, trips % _MOST_FAULTY_TRIPS
        return trips < _MOST_FAULTY_TRIPS and super().holds(loop)

    def order(self, loop: ir.For, box: list[range]) -> Iterable[tuple[int, ...]]:
        if self.seed is None or not loop.parallel:
            return super().order(loop, box)
        points = list(super().order(loop, box))
        random.Random(f"{self.seed} {loop.span.line}").shuffle(points)
        if cooperates(loop):  # Block by block.
            turns: dict[int, int] = {}
            points.sort(key=lambda point: turns.setdefault(number_of(point, box) // loop.block_dim, len(turns)))
        return points


def _spoiled(scalars: Components, s: ir.Instruction) -> Components:
    return list(map(_SpoiledFloat if s.type.dtype.is_float else _SpoiledInt, scalars))


class Inspector(Enduring, RaceFinder):
    """It finds every kind of mistake."""

    def note(self, s: ir.Access, position: Position, old: Components, new: Components) -> None:
        if not self.follows_a_mistake(s):
            super().note(s, position, old, new)


class Listed:
    """The lines that have been reported, so that each is once for each kind."""

    def __init__(self) -> None:
        self.lines: set[tuple[str, str, int]] = set()

    def is_new(self, kind: str, *spans: Span) -> bool:
        size = len(self.lines)
        self.lines.update((kind, span.file, span.line) for span in spans)
        return len(self.lines) > size

    def is_new_mistake(self, undefined: Undefined, s: ir.Statement) -> bool:
        both = [access.statement for access in undefined.accesses] if isinstance(undefined, Race) else [s]
        return self.is_new(KINDS[undefined.rule].name, *(statement.span for statement in both))
