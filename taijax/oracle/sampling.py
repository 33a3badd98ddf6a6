"""Which iterations of a loop are replayed, if there is no time for all."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from taijax.oracle.ranges import between

_GOLDEN = (math.sqrt(5) - 1) / 2


Start = int | tuple[int, ...]
"""An index to start near, or a turn: 0 is index order, 1 goes back from the end, and later ones start in between."""


class Walk:
    """It wraps around."""

    def __init__(self, box: Sequence[range], start: Start) -> None:
        self.box, self.total, self.taken = box, math.prod(map(len, box)), 0
        self.start, self.is_backwards = 0, isinstance(start, int) and start % 2 == 1
        if isinstance(start, int):
            self.start = int(start // 2 * _GOLDEN % 1 * self.total)
        else:
            for axis, at in zip(box, (*start, *[0] * len(box))):
                self.start = self.start * len(axis) + max(0, min(at - axis.start, len(axis) - 1))

    @property
    def left(self) -> int:
        return self.total - self.taken

    def step(self) -> tuple[int, ...]:
        number = (self.start + (-1 - self.taken if self.is_backwards else self.taken)) % self.total
        self.taken += 1
        point = []
        for axis in reversed(self.box):
            number, at = divmod(number, len(axis))
            point.append(axis[at])
        return tuple(point[::-1])

    def rest(self) -> Iterator[tuple[Any, ...]]:
        """The iterations that are left, as a few points whose coordinates may be ranges."""
        if self.left:
            first = (self.start + (0 if self.is_backwards else self.taken)) % self.total
            yield from _boxes(self.box, first, min(first + self.left, self.total))
            yield from _boxes(self.box, 0, first + self.left - self.total)


def _boxes(box: Sequence[range], first: int, end: int) -> Iterator[tuple[Any, ...]]:
    """That cover the iterations with the numbers in `range(first, end)`."""
    if not box and first < end:
        yield ()
    while box and first < end:
        row = math.prod(map(len, box[1:]))
        at, inside = divmod(first, row)
        if not inside and (rows := (end - first) // row):
            yield between(box[0][at], box[0][at + rows - 1]), *(between(axis[0], axis[-1]) for axis in box[1:])
            first += rows * row
        else:
            count = min(end - first, row - inside)
            yield from ((box[0][at], *tail) for tail in _boxes(box[1:], inside, inside + count))
            first += count
