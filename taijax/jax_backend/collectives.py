"""What threads do together, as operations on an array with a row of lanes for each warp or block."""

from __future__ import annotations

import numpy as np

from taijax.ir import simt
from taijax.jax_backend.engine import Engine, combine
from taijax.jax_backend.lane_ops import Array, identity
from taijax.jax_backend.lanes import Lanes, apply, constant, select
from taijax.jax_backend.tile import Tile
from taijax.types.scalar import u32


class Collectives:
    """The last axis of the tile goes over the threads of a block."""

    def __init__(self, engine: Engine, tile: Tile, active: Lanes) -> None:
        self.engine, self.tile, self.active, self.size = engine, tile, active, tile.sizes[-1]
        self.thread = tile.position(engine, len(tile.sizes) - 1)
        self.lane = self.thread % simt.WARP

    def _rows(self, op: str, value: Lanes, scope: simt.Scope) -> Array:
        """Threads that are not here, or that a short warp lacks, have the op's identity."""
        nothing, width = identity(op, value.dtype), min(self.size, simt.WARP) if scope == "warp" else self.size
        rows = self.tile.spread(select(self.active, value, Lanes(nothing, value.dtype))).reshape(-1, self.size)
        if lacking := -self.size % width:
            rows = self.engine.xp.pad(rows, [(0, 0), (0, lacking)], constant_values=nothing)
        return rows.reshape(-1, width)

    def _lanes(self, rows: Array, like: Lanes) -> Lanes:
        blocks = rows.reshape(self.tile.count // self.size, -1)
        return Lanes(blocks[:, : self.size].reshape(self.tile.shape), like.dtype)

    def reduce(self, op: str, value: Lanes, scope: simt.Scope) -> Lanes:
        rows = self._rows(op, value, scope)
        totals = self.engine.reduce(op, rows, (1,))
        return self._lanes(self.engine.xp.broadcast_to(totals[:, None], rows.shape), value)

    def scan(self, op: str, value: Lanes) -> Lanes:
        rows, distance = self._rows(op, value, "warp"), 1
        while distance < rows.shape[1]:
            nothing = identity(op, value.dtype)
            earlier = self.engine.xp.pad(rows[:, :-distance], [(0, 0), (distance, 0)], constant_values=nothing)
            rows, distance = combine(op, earlier, rows), 2 * distance
        return self._lanes(rows, value)

    def shuffle(self, value: Lanes, source: Lanes) -> Lanes:
        zero, thread = constant(0, value.dtype), self.thread - self.lane + source
        offered = self.tile.spread(select(self.active, value, zero)).reshape(-1)
        address = self.tile.spread(self.tile.block(self.engine) * self.size + thread)
        exists = (source >= 0) & (source < simt.WARP) & (thread < self.size)
        return select(exists, Lanes(self.engine.gather(offered, address), value.dtype), zero)

    def have_met(self, scope: simt.Scope, population: Lanes, mask: Lanes | None = None) -> Lanes:
        """Whether all the threads that exist are here, or all of those that the mask names."""
        everyone = Collectives(self.engine, self.tile, constant(True, self.active.dtype))
        is_absent = ~self.active & (self.thread < population)
        if mask is None:
            return ~everyone.reduce("or", is_absent, scope)
        bit = apply("shl", constant(1, u32), apply("cast", self.lane, result=u32))
        return (everyone.reduce("or", select(is_absent, bit, Lanes(np.uint32(0), u32)), scope) & mask).equals(0)
