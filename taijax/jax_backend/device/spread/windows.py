"""Windows of a split plane. Along the other axes they are like any window."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from taijax.jax_backend.address import Window
from taijax.jax_backend.device.spread import blocks
from taijax.jax_backend.engine import Engine
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.lanes import Lanes, constant
from taijax.jax_backend.layout import Partition


class _SplitWindow(Window):
    """As a plain window it sees the plane once the rows that it names have been brought to its lanes."""

    def __init__(
        self,
        partition: Partition,
        shape: tuple[int, ...],
        starts: list[Lanes],
        sizes: list[int],
        lanes: tuple[int, ...],
    ) -> None:
        self.partition, self.axis = partition, partition.axis
        self.first, self.rows = starts[self.axis], partition.rows(shape[self.axis])
        super().__init__(
            tuple(self._with(list(shape), sizes[self.axis])), self._with(starts, constant(0)), sizes, lanes
        )
        self.is_inner = False

    def _with(self, entries: list[Array], along_the_split: Array) -> list[Array]:
        return [along_the_split if axis == self.axis else entry for axis, entry in enumerate(entries)]


class Band(_SplitWindow):
    """Rows from a fixed one on. Its inner block has every row, and only those near a block's edge travel."""

    wanted: range
    """The rows that an active lane may point at."""

    def read_inner(self, engine: Engine, plane: Array) -> Array:
        return engine.slice(plane, self.inner_starts, self._with(self.inner_sizes, plane.shape[self.axis]))

    def write_inner(self, engine: Engine, plane: Array, block: Array) -> Array:
        return engine.overwrite(plane, self.inner_starts, block)

    def to_lanes(self, engine: Engine, block: Array) -> Array:
        moved = blocks.shifted(self.partition, block, self.first.low, self.sizes[self.axis], self.wanted)
        return super().to_lanes(engine, moved)

    def to_inner(self, engine: Engine, lanes: Array) -> Array:
        first, count = self.first.low, self.rows * self.partition.mesh.size
        senders = range(self.wanted.start - first, self.wanted.stop - first)
        return blocks.shifted(self.partition, super().to_inner(engine, lanes), -first, count, senders)


class Row(_SplitWindow):
    """One row, which may be known only at run time. Its inner block has a row of each device, the owner among them."""

    def _own_starts(self, device: Array, first: Array, starts: tuple[Array, ...]) -> list[Array]:
        return self._with(list(starts), jnp.clip(first - device * np.int32(self.rows), 0, self.rows - 1))

    def _for_owner(self, block: Array) -> Array:
        number = blocks.along(self.axis, block.ndim, self.partition.mesh.size)
        return jnp.where(number == (self.first // self.rows).data, block, block.dtype.type(0))

    def read_inner(self, engine: Engine, plane: Array) -> Array:
        def read(device: Array, own: Array, first: Array, *starts: Array) -> Array:
            return engine.slice(own, self._own_starts(device, first, starts), self.inner_sizes)

        return blocks.on_each(self.partition, read, [plane], self.first.data, *self.inner_starts)

    def write_inner(self, engine: Engine, plane: Array, block: Array) -> Array:
        def write(device: Array, own: Array, row: Array, first: Array, *starts: Array) -> Array:
            return engine.overwrite(own, self._own_starts(device, first, starts), row)

        return blocks.on_each(self.partition, write, [plane, block], self.first.data, *self.inner_starts)

    def to_lanes(self, engine: Engine, block: Array) -> Array:
        return super().to_lanes(engine, blocks.from_owners(self._for_owner(block), self.axis))

    def to_inner(self, engine: Engine, lanes: Array) -> Array:
        return self._for_owner(super().to_inner(engine, lanes))
