"""A sequence of launches as nested loops of known lengths, which an accelerator runs without asking its host."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

_LONGEST_ROUND = 256


class Habit:
    """The tags of a table's rows, and how many tables in a row have had them."""

    def __init__(self, words: NDArray[Any], widths: Sequence[int]) -> None:
        starts, table = [0], words.tolist()
        while tag := table[starts[-1]]:
            starts.append(starts[-1] + widths[tag - 1])
        self.starts = np.array(starts[:-1])
        self.tags, self.runs = words[self.starts], 0
        self.compiled: Any = None

    def is_kept_by(self, words: NDArray[Any]) -> bool:
        return np.array_equal(words[self.starts], self.tags)


class Repeat(NamedTuple):
    times: int
    body: Rounds


Rounds: TypeAlias = tuple[int | Repeat, ...]
"""An integer is the launch of that member."""


def folded(members: Sequence[int]) -> Rounds:
    """At each point it takes the repetition that covers the most."""
    rounds: list[int | Repeat] = []
    start = 0
    while start < len(members):
        periods = range(1, min(_LONGEST_ROUND, (len(members) - start) // 2) + 1)
        repetitions = ((period, times) for period in periods if (times := _repeats(members, start, period)) > 1)
        period, times = max(repetitions, key=math.prod, default=(1, 1))
        rounds.append(Repeat(times, folded(members[start : start + period])) if times > 1 else members[start])
        start += period * times
    return tuple(rounds)


def _repeats(members: Sequence[int], start: int, length: int) -> int:
    first, count = members[start : start + length], 1
    while members[start + count * length : start + (count + 1) * length] == first:
        count += 1
    return count


def length_of(rounds: Rounds) -> int:
    """How many launches are written out."""
    return sum(length_of(item.body) if isinstance(item, Repeat) else 1 for item in rounds)
