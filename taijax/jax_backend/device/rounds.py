"""A sequence of launches as nested loops of known lengths, which an accelerator runs without asking its host."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

_LONGEST_ROUND = 256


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
