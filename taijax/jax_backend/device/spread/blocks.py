"""Arrays that are split into a block of *rows* for each device, and how rows pass between those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Partition

DEVICES = "taijax_devices"
"""The one axis of the mesh."""


def replicated(mesh: Any) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def sharding(partition: Partition) -> NamedSharding:
    return NamedSharding(partition.mesh, PartitionSpec(*[None] * partition.axis, DEVICES))


def on_each(partition: Partition, function: Callable[..., Any], split: Sequence[Array], *whole: Array) -> Array:
    """A split array. Each device's block is `function` of its number, its own blocks, and the `whole` arrays."""

    def numbered(number: Array, *arrays: Array) -> Array:
        return function(number[0], *arrays)

    numbers, spec = np.arange(partition.mesh.size, dtype=np.int32), sharding(partition).spec
    given = PartitionSpec(DEVICES), *[spec] * len(split), *[PartitionSpec()] * len(whole)
    mapped = jax.shard_map(numbered, mesh=partition.mesh, in_specs=given, out_specs=spec, check_vma=False)
    return mapped(numbers, *split, *whole)


def gathered(partition: Partition, array: Array, extent: int) -> Array:
    """The first rows of a split array, on every device."""

    def gather(block: Array) -> Array:
        return resized(lax.all_gather(block, DEVICES, axis=partition.axis, tiled=True), partition.axis, extent)

    spec = sharding(partition).spec
    return jax.shard_map(gather, mesh=partition.mesh, in_specs=spec, out_specs=PartitionSpec(), check_vma=False)(array)


def from_owners(shares: Array, axis: int) -> Array:
    """Along the axis, the one entry that may have any bit set. Adding integers keeps every float as it is."""
    if shares.dtype == bool:
        return shares.any(axis, keepdims=True)
    bits = lax.bitcast_convert_type(shares, np.dtype(f"u{shares.dtype.itemsize}"))
    return lax.bitcast_convert_type(bits.sum(axis, bits.dtype, keepdims=True), shares.dtype)


def resized(array: Array, axis: int, extent: int) -> Array:
    """Cut short, or filled up with zeros."""
    if extent == array.shape[axis]:
        return array
    if extent < array.shape[axis]:  # XLA's partitioner confuses an array with a slice that has the same blocks.
        return lax.slice_in_dim(lax.optimization_barrier(array), 0, extent, axis=axis)
    return jnp.pad(array, [(0, (extent - size) * (k == axis)) for k, size in enumerate(array.shape)])


def along(axis: int, rank: int, count: int) -> Array:
    """The numbers of so many rows, as an array that broadcasts."""
    return lax.broadcasted_iota(np.int32, [count if k == axis else 1 for k in range(rank)], axis)


class _Parcel(NamedTuple):
    """Rows that one device needs from another, or from itself."""

    start: int
    """In the sender's block."""
    place: int
    """In the receiver's."""
    length: int


def shifted(partition: Partition, array: Array, first: int, count: int, wanted: range) -> Array:
    """So many rows from `first` on. Those that are not `wanted`, or do not exist, never travel and may be zeros."""
    axis, devices = partition.axis, partition.mesh.size
    wanted = range(max(0, first, wanted.start), min(array.shape[axis], first + count, wanted.stop))
    held, needed = partition.rows(array.shape[axis]), partition.rows(count)
    if first == 0 and held == needed:
        return resized(array, axis, count)
    by_distance: dict[int, dict[int, _Parcel]] = {}
    for receiver in range(devices):
        origin = first + receiver * needed
        start, stop = max(origin, wanted.start), min(origin + needed, wanted.stop)
        while start < stop:
            sender = start // held
            length = min(stop, (sender + 1) * held) - start
            by_distance.setdefault(sender - receiver, {})[receiver] = _Parcel(start % held, start - origin, length)
            start += length

    def exchange(device: Array, block: Array) -> Array:
        result = jnp.zeros([needed if k == axis else size for k, size in enumerate(block.shape)], block.dtype)
        for distance, parcels in by_distance.items():
            result = _delivered(device, block, result, axis, distance, parcels)
        return result

    return resized(on_each(partition, exchange, [resized(array, axis, held * devices)]), axis, count)


def _delivered(
    device: Array, block: Array, result: Array, axis: int, distance: int, parcels: dict[int, _Parcel]
) -> Array:
    """The result, with each receiver's parcel from the device so far after it. All that travel are one size."""
    devices, rows = range(lax.axis_size(DEVICES)), result.shape[axis]

    def own(numbers: dict[int, int], others: int | None = None) -> Array:
        """This device's entry, which is a constant if they agree."""
        table = np.array([numbers.get(k, min(numbers.values()) if others is None else others) for k in devices], "i4")
        return table[0] if (table == table[0]).all() else lax.dynamic_index_in_dim(table, device, keepdims=False)

    size = max(parcel.length for parcel in parcels.values()) if distance else block.shape[axis]
    starts = {receiver: min(parcel.start, block.shape[axis] - size) for receiver, parcel in parcels.items()}
    load = _rows(block, axis, own({receiver + distance: start for receiver, start in starts.items()}), size)
    if distance:
        load = lax.ppermute(load, DEVICES, [(receiver + distance, receiver) for receiver in parcels])

    offsets = {receiver: parcel.start - starts[receiver] - parcel.place for receiver, parcel in parcels.items()}
    before, after = max(0, -min(offsets.values())), max(0, max(offsets.values()) + rows - size)
    padded = jnp.pad(load, [(before, after) if k == axis else (0, 0) for k in range(load.ndim)])
    placed = _rows(padded, axis, own({receiver: before + offset for receiver, offset in offsets.items()}), rows)
    row = along(axis, load.ndim, rows) - own({receiver: parcel.place for receiver, parcel in parcels.items()})
    length = own({receiver: parcel.length for receiver, parcel in parcels.items()}, others=0)
    return jnp.where((row >= 0) & (row < length), placed, result)


def _rows(block: Array, axis: int, start: Array, count: int) -> Array:
    return lax.dynamic_slice_in_dim(block, start, count, axis, allow_negative_indices=False)
