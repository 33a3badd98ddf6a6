"""Where lanes point in a split plane. An index near the lane's own becomes a few bands, so that only halos travel."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence

from taijax.jax_backend.address import Address, Window
from taijax.jax_backend.device.spread.engines import SplitEngine
from taijax.jax_backend.device.spread.windows import Band, Row
from taijax.jax_backend.lanes import Facts, Lanes, Ramp
from taijax.jax_backend.tile import Tile

_MOST_OFFSETS, _MOST_WINDOWS = 9, 40


def _only_ramp(lanes: Lanes, low: int, high: int) -> Ramp | None:
    """The one that a value follows in the lanes where it is within these bounds."""
    cases = lanes.as_cases()
    possible = [value for _, value in (cases.find() if cases else ()) if value.low <= high and value.high >= low]
    return possible[0].ramp if len(possible) == 1 else None


class SplitAddress(Address):
    def __init__(self, coordinates: Sequence[Lanes], tile: Tile, engine: SplitEngine) -> None:
        super().__init__(coordinates, engine.layout.plane_shape, tile)
        self.engine, self.partition = engine, engine.partition

    @functools.cached_property
    def window(self) -> Window | None:
        if not (box := self.box()):
            return None
        starts, sizes, lanes = box
        row = self.coordinates[self.partition.axis]
        if row.is_uniform:
            is_one_cell = all(at.is_uniform for at in self.coordinates)
            return Row(self.partition, self.shape, starts, sizes, () if is_one_cell else lanes)
        if starts[self.partition.axis].known is None:
            return None
        band = Band(self.partition, self.shape, starts, sizes, lanes)
        band.wanted = range(max(0, row.low), min(self.shape[self.partition.axis], row.high + 1))
        return band

    @functools.cached_property
    def alternatives(self) -> list[tuple[Lanes, Address, Window]]:
        cases = [found.find() for at in self.coordinates if (found := at.as_cases())]
        if len(cases) < len(self.coordinates):
            return []
        cases[self.partition.axis] = list(self._fixed_shifts(cases[self.partition.axis]))
        if math.prod(map(len, cases)) > _MOST_WINDOWS:
            return []
        alternatives: list[tuple[Lanes, Address, Window]] = []
        for choice in itertools.product(*cases):
            conditions, coordinates = zip(*choice)
            address = SplitAddress(coordinates, self.tile, self.engine)
            if not address.window:
                return []
            alternatives.append((functools.reduce(operator.and_, conditions), address, address.window))
        return alternatives

    def _fixed_shifts(self, cases: list[tuple[Lanes, Lanes]]) -> Iterator[tuple[Lanes, Lanes]]:
        """The same, but a case whose row is at one of a few distances from the lane has a case for each."""
        failed: Facts = ()
        for holds, row in cases:
            axis, offsets = self._offsets(row, failed + holds.if_true)
            failed += holds.if_false
            if not 0 < len(offsets) <= _MOST_OFFSETS or (row.ramp and len(offsets) == 1):
                yield holds, row
                continue
            for offset in offsets:
                shift = self.tile.position(self.engine, axis) + offset
                yield holds & shift.equals(row), shift.within(row.low, row.high)

    def _offsets(self, row: Lanes, facts: Facts) -> tuple[int, range]:
        """An axis of the tile, and what the row may exceed a lane's position along it by. Empty if nothing is known."""
        if row.ramp:
            axis = row.ramp.unit_axis
            return (0, range(0)) if axis is None else (axis, range(row.ramp.first.low, row.ramp.first.high + 1))
        found = [(0, range(0))]
        for lanes, low, high in facts:  # A clamped index is fixed only in the few lanes where it would be outside.
            if (ramp := _only_ramp(lanes, low, high)) and (axis := ramp.unit_axis) is not None:
                first, last = low - ramp.first.high, high - ramp.first.low
                first, last = max(0, first), min(self.tile.sizes[axis] - 1, last)
                found.append((axis, range(row.low - last, row.high - first + 1)))
        return min(found, key=lambda pair: len(pair[1]) or math.inf)
