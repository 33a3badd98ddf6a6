"""A field's planes on a JAX device, with element access from the host that makes no device call."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import NDArray

from taijax.ir.nodes import Scalar
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout

if TYPE_CHECKING:
    from taijax.jax_backend.device import DeviceBackend

_CHEAP_TO_COPY = 1 << 15  # scalars
_CHEAP_TO_FILL, _FILLS_PER_COMPILATION = 1 << 18, 16
_COPIES_PER_EDIT = 256  # Noting one edit takes as long as copying this many scalars.
_LAUNCHES_PER_TRANSFER = 8  # `device_put` takes as long as handing a small host array to this many launches.


@contextlib.contextmanager
def at_once() -> Iterator[None]:
    """In any width, and even if the caller is tracing."""
    with jax.enable_x64(True), jax.ensure_compile_time_eval():
        yield


def placed(array: NDArray[Any], sharding: Any) -> Array:
    """It may share the array's memory."""
    with at_once():
        if sharding.is_fully_addressable:
            return jax.device_put(array, sharding)
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def repeated_to_a_power_of_two(edits: dict[Any, Scalar], dtype: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Their places and their values, in one of the few sizes that are ever compiled."""
    repeated = np.resize(np.arange(len(edits)), 1 << (len(edits) - 1).bit_length())
    return np.array(list(edits), np.int32)[repeated], np.array(list(edits.values()), dtype)[repeated]


@functools.partial(jax.jit, donate_argnums=0)
def _edited(plane: Array, index: tuple[Array, ...], values: Array) -> Array:
    return plane.at[index].set(values)


# A launch overwrites its planes, so these two must copy, as `jit` does unless it can hand back an argument itself.
_joined, _split = (jax.jit(method, static_argnums=0) for method in (Layout.join, Layout.columns))


class DeviceStorage:
    """Each plane is on the device, perhaps with a few edits noted beside it, or else on the host.

    Every access from the host first lets the launches run that are waiting.
    """

    def __init__(self, layout: Layout, backend: DeviceBackend) -> None:
        self.layout, self.shape, self._sharding = layout, layout.shape, backend.everywhere
        self._backend, self._flush = backend, backend.queue.flush
        dtype = layout.element.dtype.numpy
        # A launch would narrow a 64-bit host array.
        self._travels_light = math.prod(layout.plane_shape) <= _CHEAP_TO_COPY and dtype.itemsize < 8
        self._fills = 0
        self._edits: dict[int, dict[tuple[int, ...], Scalar]] = {}
        self._hold([np.zeros(layout.plane_shape, dtype) for _ in range(layout.plane_count)])

    def _hold(self, planes: list[NDArray[Any]]) -> None:
        self._on_device: list[Array] = [None] * len(planes)
        self._on_host = dict(enumerate(planes))
        """For a plane on the device, a read-only view."""
        self._edits, self._launches_since_write = {}, 0

    def _view(self, k: int) -> NDArray[Any]:
        if k not in self._on_host:
            self._on_host[k] = np.asarray(self._on_device[k])
        return self._on_host[k]

    def _move_to_host(self, k: int) -> NDArray[Any]:
        if self._on_device[k] is not None:
            self._on_host[k], self._on_device[k] = self._view(k).copy(), None
            for at, value in self._edits.pop(k, {}).items():
                self._on_host[k][at] = value
        return self._on_host[k]

    def read(self, index: tuple[int, ...], component: int) -> Scalar:
        self._flush()
        k, at = self.layout.locate(index, component)
        if k in self._edits and at in self._edits[k]:
            return self._edits[k][at]
        value: Scalar = self._view(k).item(at)
        return value

    def write(self, index: tuple[int, ...], component: int, value: Scalar) -> None:
        self._flush()
        k, at = self.layout.locate(index, component)
        plane, self._launches_since_write = self._on_device[k], 0
        if plane is None or plane.size <= _CHEAP_TO_COPY + _COPIES_PER_EDIT * len(self._edits.get(k, ())):
            self._move_to_host(k)[at] = value
        else:
            self._edits.setdefault(k, {})[at] = value

    def to_numpy(self) -> NDArray[Any]:
        self._flush()
        planes = range(self.layout.plane_count)
        return self.layout.join([self._move_to_host(k) if k in self._edits else self._view(k) for k in planes])

    def from_numpy(self, array: NDArray[Any]) -> None:
        self._flush()
        self._hold(self.layout.split(array))

    def fill(self, element: NDArray[Any]) -> None:
        """A launch does it in place and keeps the queue going, but must be compiled."""
        is_busy = bool(self._backend.queue.waiting)
        self._fills += is_busy
        is_worth_it = (is_busy and self._fills > _FILLS_PER_COMPILATION) or self.layout.size > _CHEAP_TO_FILL
        if is_worth_it and not self.layout.is_stacked and all(plane is not None for plane in self._on_device):
            return self._backend.fill(self, element)
        self._flush()
        return self._hold([np.full(self.layout.plane_shape, share) for share in self.layout.shares(element)])

    def to_jax(self) -> Array:
        self._flush()
        return _joined(self.layout, self.planes())

    def from_jax(self, array: Array) -> None:
        self._flush()
        if not self._sharding.is_fully_addressable and array.is_fully_addressable:  # Each process has its own.
            return self.from_numpy(np.asarray(array))
        self._edits = {}
        with at_once():
            return self.replace(_split(self.layout, jax.device_put(array, self._sharding)))

    def planes(self) -> list[Array]:
        """For a launch."""
        if not (self._on_host or self._edits):
            return self._on_device
        # A live view would stop the launch from reusing the memory.
        self._on_host = {k: plane for k, plane in self._on_host.items() if self._on_device[k] is None}
        self._launches_since_write += 1
        if self._travels_light and self._launches_since_write < _LAUNCHES_PER_TRANSFER:
            return [self._on_host[k].copy() if plane is None else plane for k, plane in enumerate(self._on_device)]
        for k, plane in self._on_host.items():
            self._on_device[k] = placed(plane, self._sharding)
        with at_once():
            for k, edits in self._edits.items():
                self._on_device[k] = _with_edits(self._on_device[k], edits)
        self._on_host, self._edits = {}, {}
        return self._on_device

    def replace(self, planes: list[Array]) -> None:
        """With what a launch made of them."""
        self._on_device, self._on_host = planes, {}


def _with_edits(plane: Array, edits: dict[tuple[int, ...], Scalar]) -> Array:
    index, values = repeated_to_a_power_of_two(edits, plane.dtype)
    return _edited(plane, tuple(index.T), values)


class DeviceLoan:
    """A NumPy argument, which goes to the device for one launch."""

    def __init__(self, layout: Layout, sharding: Any) -> None:
        self.layout, self._sharding = layout, sharding
        self._planes: list[Array] = []

    def take(self, array: NDArray[Any]) -> list[int]:
        plane = np.zeros(self.layout.plane_shape, array.dtype)  # The device may alias what it is given.
        plane.reshape(-1)[: array.size] = array.ravel()
        self._planes = [placed(plane, self._sharding)]
        return [len(array)] if self.layout.is_padded else []

    def give(self, array: NDArray[Any]) -> None:
        array[...] = np.asarray(self._planes[0]).reshape(-1)[: array.size].reshape(array.shape)

    def planes(self) -> list[Array]:
        return self._planes

    def replace(self, planes: list[Array]) -> None:
        self._planes = planes
