"""Talking to the host, gathering and scattering, in a program that several devices run."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src.debugging import OrderedDebugEffect
from jax._src.effects import shardable_ordered_effects

from taijax.ir.external import Function
from taijax.jax_backend.cpu_engine import CpuEngine
from taijax.jax_backend.device.spread import blocks
from taijax.jax_backend.engine import Engine, Update
from taijax.jax_backend.jax_engine import JaxEngine
from taijax.jax_backend.lane_ops import Array, identity
from taijax.jax_backend.layout import Layout, Partition

_ALONE = JaxEngine()
_PIECE = 1 << 16  # bytes
_ON_ONE_BIT = {"and": "min", "or": "max", "xor": "add"}


# JAX refuses ordered callbacks among several devices, as it cannot order one's against another's. Ours need not be.
shardable_ordered_effects.add_type(OrderedDebugEffect)


def on_every_device(mesh: Any, action: Callable[..., None], *arrays: Array) -> None:
    """Trace `action` of each device's number and the whole arrays."""
    blocks.on_each(Partition(0, mesh), action, [], *arrays)


def _in_pieces(listener: Callable[..., None], *arrays: Array) -> None:
    """A callback's large arguments are copied by a thread of the devices' pool, and collectives may hold them all."""
    joined, pieces = jnp.concatenate(arrays), list[Array]()
    ends = np.cumsum([0, *(array.size for array in arrays)])

    def deliver() -> None:
        whole, pieces[:] = np.concatenate(pieces), []
        listener(*(whole[start:end] for start, end in itertools.pairwise(ends)))

    def send(_: None, piece: Array) -> tuple[None, None]:
        _ALONE.call_host(lambda piece: pieces.append(np.array(piece)), piece)
        return None, None

    lax.scan(send, None, jnp.pad(joined, (0, -joined.size % _PIECE)).reshape(-1, _PIECE))
    _ALONE.call_host(deliver)


class SpreadEngine(JaxEngine):
    """For the planes of which each device has a copy."""

    def __init__(self, mesh: Any) -> None:
        self.mesh, self.is_on_cpus = mesh, mesh.devices[0].platform == "cpu"

    def everywhere(self, array: Array) -> Array:
        return lax.with_sharding_constraint(array, blocks.replicated(self.mesh))

    def call_host(self, listener: Callable[..., None], *arrays: Array) -> None:
        """Once in each process."""
        send = _in_pieces if self.is_on_cpus and sum(array.size for array in arrays) > _PIECE else _ALONE.call_host
        spokesmen = {device.process_index: k for k, device in enumerate(self.mesh.devices)}

        def speak(device: Array, *arrays: Array) -> None:
            is_spokesman = (device == np.array(list(spokesmen.values()), np.int32)).any()
            lax.cond(is_spokesman, lambda: send(listener, *arrays), lambda: None)

        on_every_device(self.mesh, speak, *arrays)

    def call(self, function: Function, mask: Array, columns: Sequence[Array]) -> Sequence[Array]:
        """Each device makes the calls of some lanes. One that called back to Python for them all could hang a CPU's."""
        rows, devices = Partition(0, self.mesh), self.mesh.size
        alone = CpuEngine() if self.is_on_cpus else _ALONE

        def own(_: Array, mask: Array, *columns: Array) -> Sequence[Array]:
            return list(alone.call(function, mask, columns))

        *lanes, word = columns
        even = [blocks.resized(jnp.asarray(x), 0, rows.rows(mask.size) * devices) for x in (mask, *lanes)]
        *left, words = blocks.on_each(rows, own, [*even, jnp.tile(word, devices)])
        return [*(blocks.resized(x, 0, mask.size) for x in left), words.min(keepdims=True)]

    def reduce(self, op: str, array: Array, axes: tuple[int, ...]) -> Array:
        """Devices cannot combine integers bitwise, so each bit is reduced by itself, with arithmetic."""
        if op not in _ON_ONE_BIT:
            return super().reduce(op, array, axes)
        if array.dtype == bool:
            return (super().reduce(_ON_ONE_BIT[op], array.astype(np.uint8), axes) & 1).astype(bool)
        places = np.arange(8 * array.dtype.itemsize, dtype=array.dtype)
        bits = self.reduce(op, (array[..., None] >> places & 1).astype(bool), axes)
        return (bits.astype(array.dtype) << places).sum(-1, array.dtype)

    def exchange(self, plane: Array, update: Update) -> tuple[Array, Array]:
        """Lanes take turns in one order, which each device works out for itself."""
        address, enabled, value = map(self.everywhere, (update.address, update.enabled, update.value))
        return Engine.exchange(self, plane, Update(update.plane, update.op, address, enabled, value))


class SplitEngine(SpreadEngine):
    """For the planes of one split layout, which keep their axes. Addresses are flat all the same.

    The lanes go to the devices that have their elements, unless it is less to send the plane to the lanes.
    """

    def __init__(self, layout: Layout, partition: Partition) -> None:
        super().__init__(partition.mesh)
        self.layout, self.partition = layout, partition
        self.scalars, self.extent = math.prod(layout.plane_shape), layout.shape[partition.axis]

    def _in_block(self, device: Array, address: Array) -> tuple[Array, Array]:
        """Whether the device has it, and its flat address there."""
        row = np.int32(math.prod(self.layout.plane_shape[self.partition.axis + 1 :]))
        run, slab = np.int32(self.partition.rows(self.extent)) * row, np.int32(self.extent) * row
        offset = lax.rem(address, slab) - device * run
        return (offset >= 0) & (offset < run), lax.div(address, slab) * run + offset

    def gather(self, plane: Array, address: Array) -> Array:
        if address.size >= self.scalars:
            whole = blocks.gathered(self.partition, plane, self.extent)
            return _ALONE.gather(whole.reshape(-1), address)
        return self.fetch(plane, address)

    def fetch(self, plane: Array, address: Array) -> Array:
        """A gather that leaves the plane where it is."""

        def share(device: Array, block: Array, address: Array) -> Array:
            is_own, local = self._in_block(device, address)
            found = jnp.where(is_own, _ALONE.gather(block.reshape(-1), local), block.dtype.type(0))
            return found.reshape(*[1] * (self.partition.axis + 1), -1)

        shares = blocks.on_each(self.partition, share, [plane], address)
        return blocks.from_owners(shares, self.partition.axis).reshape(address.shape)

    def put(self, plane: Array, update: Update) -> Array:
        if update.op == "add" and update.address.size >= self.scalars:
            nothing = jnp.full(self.scalars, identity("add", self.layout.element.dtype))
            sums = self.everywhere(_ALONE.put(nothing, update)).reshape(self.layout.plane_shape)
            return plane + blocks.resized(sums, self.partition.axis, plane.shape[self.partition.axis])

        def put_own(device: Array, block: Array, address: Array, enabled: Array, value: Array) -> Array:
            is_own, local = self._in_block(device, address)
            own = Update(update.plane, update.op, local, enabled & is_own, value)
            return _ALONE.put(block.reshape(-1), own).reshape(block.shape)

        return blocks.on_each(self.partition, put_own, [plane], update.address, update.enabled, update.value)
