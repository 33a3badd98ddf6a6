"""Where the lanes of a tile point in a plane, and whether they point at one block of it."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from taijax.jax_backend.engine import Engine
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.lanes import MOST_CASES, TRUE, Lanes, apply, constant
from taijax.jax_backend.layout import with_margins
from taijax.jax_backend.tile import Tile
from taijax.types.scalar import u32


class Address:
    """An index for each lane of a tile into an array of the given shape, which starts after a margin or a lead."""

    def __init__(
        self,
        coordinates: Sequence[Lanes],
        shape: tuple[int, ...],
        tile: Tile,
        margin: int = 0,
        lead: Lanes | None = None,
    ) -> None:
        self.coordinates, self.shape, self.tile, self.margin, self.lead = coordinates, shape, tile, margin, lead

    def in_plane(self, flat: Lanes) -> Lanes:
        return flat + self.lead if self.lead else flat

    @functools.cached_property
    def inside(self) -> Lanes:
        inside = TRUE
        for at, extent in zip(self.coordinates, self.shape):
            if at.low < 0 <= extent <= at.high:
                inside &= apply("cast", at, result=u32) < extent  # Both tests in one.
            else:
                inside &= (at >= 0) & (at < extent)
        return inside

    @functools.cached_property
    def flat(self) -> Lanes:
        flat = self.coordinates[0] if self.coordinates else constant(0)
        for at, extent in zip(self.coordinates[1:], self.shape[1:]):
            flat = flat * extent + at
        return flat + self.margin

    @functools.cached_property
    def window(self) -> Window | None:
        tile = self.tile
        if all(at.is_uniform for at in self.coordinates):
            return self.run_from(self.flat, ())
        if not (tile.is_staged or self.margin or self.lead) and (box := self.box()):
            return Window(self.shape, *box)
        if self.flat.ramp and self.flat.ramp.strides == tile.strides:
            return self.run_from(self.flat.ramp.first, tile.shape)
        return None

    @functools.cached_property
    def alternatives(self) -> list[tuple[Lanes, Address, Window]]:
        """A few windows that stand for it, if there are such. A lane's own is the first whose condition holds."""
        cases = [found for at in self.coordinates if (found := at.as_cases())]
        if not self.margin or len(cases) < len(self.coordinates) or math.prod(x.number for x in cases) > MOST_CASES:
            return []
        alternatives = []
        for choice in itertools.product(*(x.find() for x in cases)):
            conditions, coordinates = zip(*choice)
            address = Address(coordinates, self.shape, self.tile, self.margin)
            if not address.window:
                return []
            alternatives.append((functools.reduce(operator.and_, conditions), address, address.window))
        return alternatives

    def run_from(self, start: Lanes, lanes: tuple[int, ...]) -> Window:
        length, size = with_margins(math.prod(self.shape), self.margin), math.prod(lanes)
        if size <= self.margin and start.known is None:  # The engine moves it only if no lane is inside.
            start = Lanes(start.data, start.dtype, (0, length - size))
        return Window((length,), [start], [size], lanes, self.lead)

    def strided(self, engine: Engine, plane: Array) -> Array | None:
        """What the lanes read, if they step evenly through a block that needs no shifting."""
        tile, ramp = self.tile, self.flat.ramp
        if not (ramp and tile.is_staged and tile.count in tile.sizes):
            return None
        stride = ramp.strides[tile.sizes.index(tile.count)]
        if not 1 < stride <= plane.size // tile.count:
            return None
        window = self.run_from(ramp.first, ((tile.count - 1) * stride + 1,))
        return engine.every(window.read_inner(engine, plane), stride) if window.is_inner else None

    def stays_in_its_rows(self) -> tuple[Lanes, Lanes]:
        """Whether all the lanes of a window are inside: by the coordinates that they share, and by the others.

        If there are margins the first is left out of those, since it can only spill into them.
        """
        shared = others = TRUE
        for axis, (at, extent) in enumerate(zip(self.coordinates, self.shape)):
            if not at.ramp:
                shared &= (at >= 0) & (at < extent)
            elif axis or not self.margin:
                reaches = [stride * (size - 1) for stride, size in zip(at.ramp.strides, self.tile.sizes)]
                before, after = sum(x for x in reaches if x < 0), sum(x for x in reaches if x > 0)
                others &= (at.ramp.first >= -before) & (at.ramp.first < extent - after)
        return shared, others

    @functools.cached_property
    def is_always_inside(self) -> bool:
        """Even in the lanes that are masked off."""
        is_affine = all(at.ramp or at.is_uniform for at in self.coordinates)
        return is_affine and all(stays.known == 1 for stays in self.stays_in_its_rows())

    def box(self) -> tuple[list[Lanes], list[int], tuple[int, ...]] | None:
        """A window's starts, sizes and lanes, if each coordinate is uniform or follows the next axis of the tile."""
        starts, sizes, axes = [], [], []
        for at in self.coordinates:
            if at.is_uniform:
                starts.append(at)
                sizes.append(1)
            elif at.ramp and at.ramp.unit_axis is not None:
                axes.append(at.ramp.unit_axis)
                starts.append(at.ramp.first)
                sizes.append(self.tile.sizes[axes[-1]])
            else:
                return None
        if axes != sorted(set(axes)):
            return None
        lanes = tuple(size if axis in axes else 1 for axis, size in enumerate(self.tile.sizes))
        return starts, sizes, lanes


class Window:
    """A block of a plane, when that is seen with shape `view`.

    It may hang over the edges, so what is really read and written is the nearest *inner* block.
    `lanes` is its shape as a value of the tile: 1 along the axes on which lanes share an address.
    """

    def __init__(
        self,
        view: tuple[int, ...],
        starts: list[Lanes],
        sizes: list[int],
        lanes: tuple[int, ...],
        lead: Lanes | None = None,
    ) -> None:
        self.view, self.starts, self.sizes, self.lanes = view, starts, sizes, lanes
        self.inner_sizes = list(map(min, sizes, view))
        self.inner_starts: list[Array] = []
        self.overhang: list[Lanes] = []
        for start, size, extent in zip(starts, sizes, view):
            last = max(0, extent - size)
            fits = start.low >= 0 and start.high <= last
            inner = start if fits else start.minimum(last).maximum(0)
            self.inner_starts.append((inner + lead if lead else inner).data)
            # A single cell that lies outside needs no shift: it is masked off.
            self.overhang.append(constant(0) if fits or size == 1 else start.minimum(0) + (start - last).maximum(0))
        self.is_inner = self.inner_sizes == sizes and all(by.known == 0 for by in self.overhang)

    def _seen(self, plane: Array) -> Array:
        return plane if len(self.view) == 1 else plane.reshape(self.view)

    def read_inner(self, engine: Engine, plane: Array) -> Array:
        return engine.slice(self._seen(plane), self.inner_starts, self.inner_sizes)

    def write_inner(self, engine: Engine, plane: Array, block: Array) -> Array:
        return engine.overwrite(self._seen(plane), self.inner_starts, block).reshape(-1)

    def to_lanes(self, engine: Engine, block: Array) -> Array:
        return (block if self.is_inner else _shifted(engine, block, self.overhang, self.sizes)).reshape(self.lanes)

    def to_inner(self, engine: Engine, lanes: Array) -> Array:
        block = (lanes if lanes.shape == self.lanes else engine.xp.broadcast_to(lanes, self.lanes)).reshape(self.sizes)
        if self.is_inner:
            return block
        return _shifted(engine, block, [constant(0) - by for by in self.overhang], self.inner_sizes)


def _shifted(engine: Engine, block: Array, offsets: Sequence[Lanes], sizes: Sequence[int]) -> Array:
    """`result[p] = block[p + offsets]`, or zero where there is no such entry."""
    padding, starts = [], []
    for offset, size, extent in zip(offsets, sizes, block.shape):
        offset = offset.maximum(-size).minimum(extent)
        padding.append((max(0, -offset.low), max(0, offset.high + size - extent)))
        starts.append((offset + padding[-1][0]).data)
    if all(offset.known is not None for offset in offsets):
        return engine.slice(engine.xp.pad(block, padding), starts, sizes)
    # XLA would fuse a pad into the slice, and then test each element's position.
    zeros = engine.xp.zeros([sum(sides) + extent for sides, extent in zip(padding, block.shape)], block.dtype)
    return engine.slice(engine.overwrite(zeros, [np.int32(before) for before, _ in padding], block), starts, sizes)
