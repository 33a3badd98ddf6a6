"""Where the lanes of a tile point in a plane, and whether they point at one block of it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from taijax.jax_backend.engine import Engine
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.lanes import TRUE, Lanes, constant
from taijax.jax_backend.tile import Tile, row_major_strides


class Address:
    def __init__(self, coordinates: Sequence[Lanes], shape: tuple[int, ...]) -> None:
        self.coordinates, self.shape = coordinates, shape
        self.inside = TRUE
        for at, extent in zip(coordinates, shape):
            self.inside &= (at >= 0) & (at < extent)

    @functools.cached_property
    def flat(self) -> Lanes:
        terms = (at * stride for at, stride in zip(self.coordinates, row_major_strides(self.shape)))
        return sum(terms, constant(0))

    def window(self, tile: Tile) -> Window | None:
        if all(at.is_uniform for at in self.coordinates):
            return Window((math.prod(self.shape),), (self.flat,), (1,), ())
        if not tile.is_staged and (box := self._box(tile)):
            return box
        if self.flat.ramp and self.flat.ramp.strides == tile.strides:
            return Window((math.prod(self.shape),), (self.flat.ramp.first,), (tile.count,), tile.shape)
        return None

    def _box(self, tile: Tile) -> Window | None:
        """Each coordinate is uniform or follows its own axis of the tile, and the axes keep their order."""
        starts, sizes, axes = [], [], []
        for at in self.coordinates:
            if at.is_uniform:
                starts.append(at)
                sizes.append(1)
            elif at.ramp and [stride for stride in at.ramp.strides if stride] == [1]:
                axes.append(at.ramp.strides.index(1))
                starts.append(at.ramp.first)
                sizes.append(tile.sizes[axes[-1]])
            else:
                return None
        if axes != sorted(set(axes)):
            return None
        lanes = tuple(size if axis in axes else 1 for axis, size in enumerate(tile.sizes))
        return Window(self.shape, tuple(starts), tuple(sizes), lanes)


@dataclass(frozen=True)
class Window:
    """A block of a plane, when that is seen with shape `view`. It may hang over the edges."""

    view: tuple[int, ...]
    starts: tuple[Lanes, ...]
    sizes: tuple[int, ...]
    lanes: tuple[int, ...]
    """The block's shape as a value of the tile: 1 along the axes on which lanes share an address."""

    @functools.cached_property
    def _inner(self) -> tuple[list[Lanes], list[int]]:
        """The nearest block that lies inside."""
        sizes = list(map(min, self.sizes, self.view))
        limits = zip(self.starts, self.view, sizes)
        return [start.minimum(extent - size).maximum(0) for start, extent, size in limits], sizes

    @functools.cached_property
    def _overhang(self) -> list[Lanes]:
        """How far the window lies from the inner block. One cell that lies outside is simply masked off."""
        axes = zip(self.starts, self.view, self.sizes)
        return [s.minimum(0) + (s - max(0, extent - n)).maximum(0) if n > 1 else constant(0) for s, extent, n in axes]

    @property
    def overhangs(self) -> bool:
        return any(by.known != 0 for by in self._overhang)

    def read_inner(self, engine: Engine, plane: Array) -> Array:
        starts, sizes = self._inner
        return engine.slice(plane.reshape(self.view), [start.data for start in starts], sizes)

    def write_inner(self, engine: Engine, plane: Array, block: Array) -> Array:
        starts = [start.data for start in self._inner[0]]
        return engine.overwrite(plane.reshape(self.view), starts, block).reshape(-1)

    def to_lanes(self, engine: Engine, block: Array) -> Array:
        return _shifted(engine, block, self._overhang, self.sizes).reshape(self.lanes)

    def to_inner(self, engine: Engine, lanes: Array) -> Array:
        block = engine.xp.broadcast_to(lanes, self.lanes).reshape(self.sizes)
        return _shifted(engine, block, [constant(0) - by for by in self._overhang], self._inner[1])


def _shifted(engine: Engine, block: Array, offsets: Sequence[Lanes], sizes: Sequence[int]) -> Array:
    """`result[p] = block[p + offsets]`, or zero where there is no such entry."""
    padding, starts = [], []
    for offset, size, extent in zip(offsets, sizes, block.shape):
        offset = offset.maximum(-size).minimum(extent)
        padding.append((max(0, -offset.low), max(0, offset.high + size - extent)))
        starts.append((offset + padding[-1][0]).data)
    if not np.any(padding) and tuple(sizes) == block.shape:
        return block
    if all(offset.known is not None for offset in offsets):
        return engine.slice(engine.xp.pad(block, padding), starts, sizes)
    # XLA would fuse a pad into the slice, and then test each element's position.
    zeros = engine.xp.zeros([sum(sides) + extent for sides, extent in zip(padding, block.shape)], block.dtype)
    return engine.slice(engine.overwrite(zeros, [np.int32(before) for before, _ in padding], block), starts, sizes)
