"""Which parts of which memories some launches have touched."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from taijax.jax_backend.derivatives.regions import Regions
from taijax.runtime.gradients import reader
from taijax.runtime.launch import Call, Code
from taijax.runtime.memory import Memory

_MOST_BITS = 1 << 14
_MOST_REMEMBERED = 1 << 14

Masks = tuple[int, ...]
"""A box, as a set of bits along each axis. On a very long one, neighbours share a bit."""


def masks_of(ranges: Sequence[range], shape: Sequence[int]) -> Masks:
    grains = (extent // _MOST_BITS + 1 for extent in shape)
    return tuple((2 << max(0, x.stop - 1) // grain) - (1 << x.start // grain) for x, grain in zip(ranges, grains))


class Part(NamedTuple):
    buffer: int
    ranges: tuple[range, ...]
    masks: Masks


class Locator:
    """Finds regions for the launches of one kernel. The same arguments keep coming back."""

    def __init__(self, _: Code, regions: Regions) -> None:
        self.regions = regions
        self.remembered: dict[tuple[object, ...], list[Part]] = {}

    def parts(self, call: Call) -> list[Part]:
        key = tuple([call.scalars[k] for k in self.regions.positions])
        if (parts := self.remembered.get(key)) is None:
            found = self.regions.at(call.scalars, reader(call))
            parts = [Part(k, ranges, masks_of(ranges, call.memories[k].shape)) for k, ranges in found]
            if not self.regions.reads_memory and len(self.remembered) < _MOST_REMEMBERED:
                self.remembered[key] = parts
        return parts


class Coverage(dict[Memory, Masks]):
    """For each memory, the product of all that is touched along each axis. That may hold more, but never less."""

    def add(self, memory: Memory, masks: Masks) -> None:
        self[memory] = tuple(map(int.__or__, self.get(memory, masks), masks))

    def meets(self, memory: Memory, masks: Masks) -> bool:
        return memory in self and all(map(int.__and__, self[memory], masks))
