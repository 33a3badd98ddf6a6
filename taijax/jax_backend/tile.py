"""The box of iterations that run in lockstep, and how a loop's range is cut into such boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taijax.jax_backend.engine import Engine
from taijax.jax_backend.lane_ops import Array, namespace
from taijax.jax_backend.lanes import TRUE, Lanes, Ramp, constant, select
from taijax.types.scalar import i32


@dataclass(frozen=True)
class Tile:
    sizes: tuple[int, ...] = ()
    """Iterations along each axis of the loop."""
    is_staged: bool = False
    """The loop over tiles is compiled as one piece, with the lanes in a flat array."""

    @cached_property
    def count(self) -> int:
        return math.prod(self.sizes)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of an array with an entry for each lane. A lone lane is a scalar, so everything is uniform in it."""
        return () if self.count == 1 else (self.count,) if self.is_staged else self.sizes

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """Of a ramp that counts the lanes."""
        return tuple(math.prod(self.sizes[axis + 1 :]) * (size > 1) for axis, size in enumerate(self.sizes))

    def spread(self, lanes: Lanes) -> Array:
        """The data with an entry for each lane."""
        data = lanes.data
        return data if data.shape == self.shape else namespace(data).broadcast_to(data, self.shape)

    def position(self, engine: Engine, axis: int) -> Lanes:
        size = self.sizes[axis]
        if size == 1:
            return constant(0)
        if not self.is_staged:
            data = engine.positions(self.shape, axis)
        elif size == self.count:
            data = engine.positions(self.shape, 0)
        else:
            data = np.indices(self.sizes, np.int32)[axis].ravel()
        return Lanes(data, i32, (0, size - 1), Ramp(constant(0), tuple(int(a == axis) for a in range(len(self.sizes)))))

    def block(self, engine: Engine) -> Lanes:
        """Which of the tile's rows along its last axis a lane is in."""
        number = constant(0)
        for axis, size in enumerate(self.sizes[:-1]):
            number = number * size + self.position(engine, axis)
        return number

    def lane(self, engine: Engine) -> Lanes:
        """Its position along the last axis of the array of lanes."""
        if not self.shape:
            return constant(0)
        return Lanes(engine.positions(self.shape, len(self.shape) - 1), i32, (0, self.count))

    def chunk(self, extents: Sequence[Lanes], number: Lanes, chunks: Lanes) -> tuple[Lanes, Lanes]:
        """The first tile of a chunk, and the first of the next. A tile that steps back is with the one before it."""
        rows, *rest = self.counts(extents) or [constant(1)]
        steps_back = bool(extents and (extents[0].known or 0) % self.sizes[0])
        whole, row = rows - int(steps_back), math.prod(rest, start=constant(1))

        def start(k: Lanes) -> Lanes:
            even = k * (whole // chunks) + k * (whole % chunks) // chunks
            return (select(k < chunks, even, rows) if steps_back else even) * row

        return start(number), start(number + 1)

    def counts(self, extents: Sequence[Lanes]) -> list[Lanes]:
        """How many tiles cover each axis."""
        return [(extent - 1) // size + 1 for extent, size in zip(extents, self.sizes)]

    def place(self, engine: Engine, number: Lanes, extents: Sequence[Lanes]) -> tuple[list[Lanes], Lanes]:
        """The coordinates of the lanes of a tile, given its number, and which lanes have work."""
        coordinates, working = [], TRUE
        for axis, count in reversed(list(enumerate(self.counts(extents)))):
            size, extent = self.sizes[axis], extents[axis]
            start = (number % count if axis else number) * size
            number //= count
            position = self.position(engine, axis)
            if extent.known is None:
                coordinate = start + position
                working &= coordinate < extent if size > 1 else TRUE
            else:  # The last tile steps back over lanes already done, so that its slices stay in bounds.
                coordinate = start.minimum(extent - size) + position
                working &= coordinate >= start if extent.known % size else TRUE
            coordinates.append(coordinate)
        return coordinates[::-1], working
