"""A split field's planes, which the host reaches without any device holding more than its block."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from taijax.ir.nodes import Scalar
from taijax.jax_backend.device.spread import blocks
from taijax.jax_backend.device.spread.engines import SplitEngine
from taijax.jax_backend.device.storage import at_once, placed, repeated_to_a_power_of_two
from taijax.jax_backend.engine import Update
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout

if TYPE_CHECKING:
    from taijax.jax_backend.device.spread import SpreadBackend

_PAGE, _LONGEST_FETCH = 1 << 10, 1 << 20  # scalars
_MOST_EDITS = 1 << 16


class _Routines:
    """What is compiled for the planes of one layout."""

    def __init__(self, layout: Layout) -> None:
        assert layout.partition
        self.layout, self.engine, self.axis = layout, SplitEngine(layout, layout.partition), layout.partition.axis
        self.split, everywhere = blocks.sharding(layout.partition), blocks.replicated(layout.partition.mesh)
        self.whole = self.split if layout.array_shape == layout.plane_shape else everywhere
        """Of an array like `to_numpy()`. JAX has none whose blocks are unequal."""
        self.filled = jax.jit(self._filled, out_shardings=self.split)
        self.fetched = jax.jit(self._fetched, static_argnums=2, out_shardings=everywhere)
        self.edited = jax.jit(self._edited, donate_argnums=0, out_shardings=self.split)
        self.joined = jax.jit(self._joined, out_shardings=self.whole)
        self.columns = jax.jit(self._columns, out_shardings=self.split)

    def _filled(self, share: Array) -> Array:
        return jnp.broadcast_to(share, self.layout.array_shape)

    def _fetched(self, plane: Array, start: Array, count: int) -> Array:
        return self.engine.fetch(plane, start + lax.iota(np.int32, count))

    def _edited(self, plane: Array, addresses: Array, values: Array) -> Array:
        return self.engine.put(plane, Update(None, None, addresses, np.True_, values))

    def _joined(self, planes: list[Array]) -> Array:
        return self.layout.join([self.layout.without_filler(plane) for plane in planes])

    def _columns(self, array: Array) -> list[Array]:
        return [self.layout.with_filler(column) for column in self.layout.columns(array)]


_routines = functools.lru_cache(maxsize=256)(_Routines)


class SplitStorage:
    """Elements are read a page at a time, and those that are written wait beside the planes. Both have flat addresses.

    Every access from the host first lets the launches run that are waiting.
    """

    def __init__(self, layout: Layout, backend: SpreadBackend) -> None:
        self.layout, self.shape, self._flush = layout, layout.shape, backend.queue.flush
        self._routines, self._scalars = _routines(layout), math.prod(layout.plane_shape)
        self._pages: dict[tuple[int, int], NDArray[Any]] = {}
        self._edits: dict[int, dict[int, Scalar]] = {}
        self.fill(np.zeros(layout.element.shape, layout.element.dtype.numpy))

    def _locate(self, index: tuple[int, ...], component: int) -> tuple[int, int]:
        k, at = self.layout.locate(index, component)
        return k, int(np.ravel_multi_index(at, self.layout.plane_shape))

    def _fetch(self, plane: Array, start: int, count: int) -> NDArray[Any]:
        with at_once():
            return np.asarray(self._routines.fetched(plane, np.int32(start), count))

    def read(self, index: tuple[int, ...], component: int) -> Scalar:
        self._flush()
        k, address = self._locate(index, component)
        if address in self._edits.get(k, ()):
            return self._edits[k][address]
        size = min(_PAGE, self._scalars // self._routines.engine.mesh.size + 1)
        page, offset = divmod(address, size)
        if (k, page) not in self._pages:
            self._pages[k, page] = self._fetch(self._planes[k], page * size, size)
        value: Scalar = self._pages[k, page].item(offset)
        return value

    def write(self, index: tuple[int, ...], component: int, value: Scalar) -> None:
        self._flush()
        k, address = self._locate(index, component)
        self._edits.setdefault(k, {})[address] = value
        if len(self._edits[k]) == _MOST_EDITS:
            self.planes()

    def to_numpy(self) -> NDArray[Any]:
        self._flush()
        return self.layout.join([self._on_host(plane) for plane in self.planes()])

    def _on_host(self, plane: Array) -> NDArray[Any]:
        if plane.is_fully_addressable:
            shards = sorted(plane.addressable_shards, key=lambda shard: shard.index[self._routines.axis].start)
            whole = np.concatenate([shard.data for shard in shards], self._routines.axis)
            return np.asarray(self.layout.without_filler(whole))
        count = min(_LONGEST_FETCH, self._scalars)
        runs = [self._fetch(plane, start, count) for start in range(0, self._scalars, count)]
        return np.concatenate(runs)[: self._scalars].reshape(self.layout.plane_shape)

    def from_numpy(self, array: NDArray[Any]) -> None:
        self._flush()
        self.replace([placed(self.layout.with_filler(x), self._routines.split) for x in self.layout.split(array)])

    def fill(self, element: NDArray[Any]) -> None:
        self._flush()
        with at_once():
            self.replace([self._routines.filled(share) for share in self.layout.shares(element)])

    def to_jax(self) -> Array:
        self._flush()
        return self._routines.joined(self.planes())

    def from_jax(self, array: Array) -> None:
        self._flush()
        whole = self._routines.whole
        if array.sharding.device_set != whole.device_set:
            return self.from_numpy(np.asarray(array))
        with at_once():
            return self.replace(self._routines.columns(jax.device_put(array, whole)))

    def planes(self) -> list[Array]:
        """For a launch."""
        if self._edits:
            with at_once():
                for k, edits in self._edits.items():
                    addresses, values = repeated_to_a_power_of_two(edits, self.layout.element.dtype.numpy)
                    self._planes[k] = self._routines.edited(self._planes[k], addresses, values)
            self.replace(self._planes)
        return self._planes

    def replace(self, planes: list[Array]) -> None:
        """With what a launch made of them."""
        self._planes: list[Array] = planes
        self._pages, self._edits = {}, {}
