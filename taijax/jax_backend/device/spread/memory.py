"""The vectoriser's memory, when some planes are split."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import cast

from jax import lax

from taijax.ir import nodes as ir
from taijax.jax_backend.address import Address
from taijax.jax_backend.device.spread import blocks
from taijax.jax_backend.device.spread.address import SplitAddress
from taijax.jax_backend.device.spread.engines import SplitEngine
from taijax.jax_backend.engine import Engine
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.lanes import Lanes
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.memory import Memory, Plane


class SpreadMemory(Memory):
    def attach(self, root: ir.Root, layout: Layout, planes: Sequence[Array]) -> None:
        """A split plane keeps its axes, as a flat one could be split only along the first."""
        if not layout.partition:
            return super().attach(root, layout, planes)
        self.layouts[root], sharding = layout, blocks.sharding(layout.partition)
        return self.planes.update(((root, k), lax.with_sharding_constraint(x, sharding)) for k, x in enumerate(planes))

    def engine_for(self, root: ir.Root) -> Engine:
        layout = self.layouts[root]
        return SplitEngine(layout, layout.partition) if layout.partition else self.engine

    def flush(self) -> None:
        for root, updates in itertools.groupby(self.pending, lambda update: cast(Plane, update.plane)[0]):
            self.engine_for(root).scatter(self.planes, list(updates))
        self.pending = []

    def _scalar(self, root: ir.Root, element: Address, component: Lanes) -> tuple[Plane, Address]:
        (key, address), engine = super()._scalar(root, element, component), self.engine_for(root)
        if isinstance(engine, SplitEngine):
            return key, SplitAddress(address.coordinates, address.tile, engine)
        return key, address
