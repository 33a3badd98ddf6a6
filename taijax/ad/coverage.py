"""Which parts of which memories some launches have touched."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from taijax.jax_backend.derivatives.regions import Regions
from taijax.runtime.gradients import reader
from taijax.runtime.launch import Call, Code
from taijax.runtime.memory import Memory

_MOST_BITS = 1 << 14
_MOST_REMEMBERED = 1 << 14


@dataclass(frozen=True, slots=True)
class Part:
    """A box in one buffer."""

    buffer: int
    ranges: Sequence[range]
    axes: tuple[int, ...]
    """A set of bits along each axis, above those of the axis before. On a very long one, neighbours share a bit."""
    bits: int
    """Those of all the axes."""


def part_of(buffer: int, ranges: Sequence[range], shape: Sequence[int]) -> Part:
    axes, shift = [], 0
    for span, extent in zip(ranges, shape):
        grain = extent // _MOST_BITS + 1
        axes.append((2 << max(0, span.stop - 1) // grain) - (1 << span.start // grain) << shift)
        shift += extent // grain + 1
    return Part(buffer, ranges, tuple(axes), sum(axes))


class Locator:
    """Finds regions for the launches of one kernel. The same arguments keep coming back."""

    def __init__(self, _: Code, regions: Regions) -> None:
        self.regions = regions
        positions = regions.positions
        self.key_of: Callable[[list[Any]], object] = itemgetter(*positions) if positions else lambda _: None
        self.remembered: dict[object, list[Part]] = {}

    def parts(self, call: Call) -> list[Part]:
        key = self.key_of(call.scalars)
        if (parts := self.remembered.get(key)) is None:
            found = self.regions.at(call.scalars, reader(call))
            parts = [part_of(k, ranges, call.memories[k].shape) for k, ranges in found]
            if not self.regions.reads_memory and len(self.remembered) < _MOST_REMEMBERED:
                self.remembered[key] = parts
        return parts


class Coverage:
    """For each memory, the product of all that is touched along each axis. That may hold more, but never less."""

    def __init__(self) -> None:
        self.bits: dict[Memory, int] = {}

    def add(self, memories: Sequence[Memory], parts: list[Part]) -> None:
        covered = self.bits
        for part in parts:
            memory = memories[part.buffer]
            covered[memory] = covered.get(memory, 0) | part.bits

    def meets(self, memory: Memory, part: Part) -> bool:
        if (covered := self.bits.get(memory)) is None:
            return False
        for axis in part.axes:  # noqa: SIM110, since a generator takes several times as long.
            if not covered & axis:
                return False
        return True
