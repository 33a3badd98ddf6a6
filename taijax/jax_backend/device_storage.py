"""A field's planes on a JAX device, with element access from the host that makes no device call."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from taijax.ir.nodes import Scalar
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout
from taijax.types.compound import Type

_CHEAP_TO_COPY = 1 << 15  # scalars
_COPIES_PER_EDIT = 256  # Noting one edit takes as long as copying this many scalars.


@functools.partial(jax.jit, donate_argnums=0)
def _edited(plane: Array, index: tuple[Array, ...], values: Array) -> Array:
    return plane.at[index].set(values)


class DeviceStorage:
    def __init__(self, layout: Layout, device: Any) -> None:
        self.layout, self.shape, self._device = layout, layout.shape, device
        self._planes: list[Array] = [None] * layout.plane_count
        # Planes as the host sees them: a read-only view, or a copy that is newer than the device's.
        self._seen: dict[int, NDArray[Any]] = {}
        self._edits: dict[int, dict[tuple[int, ...], Scalar]] = {}
        for k in range(layout.plane_count):
            self._seen[k] = np.zeros(layout.plane_shape, layout.element.dtype.numpy)

    def _host_plane(self, k: int) -> NDArray[Any]:
        if k not in self._seen:
            self._seen[k] = np.asarray(self._planes[k])
        return self._seen[k]

    def _own_plane(self, k: int) -> NDArray[Any]:
        """Move a plane to the host, with its edits."""
        if self._planes[k] is not None:
            self._seen[k], self._planes[k] = self._host_plane(k).copy(), None
            for at, value in self._edits.pop(k, {}).items():
                self._seen[k][at] = value
        return self._seen[k]

    def read(self, index: tuple[int, ...], component: int) -> Scalar:
        k, at = self.layout.locate(index, component)
        if k in self._edits and at in self._edits[k]:
            return self._edits[k][at]
        value: Scalar = self._host_plane(k).item(at)
        return value

    def write(self, index: tuple[int, ...], component: int, value: Scalar) -> None:
        k, at = self.layout.locate(index, component)
        plane = self._planes[k]
        if plane is None or plane.size <= _CHEAP_TO_COPY + _COPIES_PER_EDIT * len(self._edits.get(k, ())):
            self._own_plane(k)[at] = value
        else:
            self._edits.setdefault(k, {})[at] = value

    def to_numpy(self) -> NDArray[Any]:
        planes = range(self.layout.plane_count)
        return self.layout.join([self._own_plane(k) if k in self._edits else self._host_plane(k) for k in planes])

    def from_numpy(self, array: NDArray[Any]) -> None:
        self._seen = dict(enumerate(self.layout.split(array)))
        self._planes, self._edits = [None] * self.layout.plane_count, {}

    def planes(self) -> list[Array]:
        if self._seen or self._edits:
            self._send_to_device()
        return self._planes

    def _send_to_device(self) -> None:
        with jax.enable_x64(True):
            for k, plane in enumerate(self._planes):
                if plane is None:
                    self._planes[k] = jax.device_put(self._seen[k], self._device)
            self._seen = {}  # A live view would stop a launch from reusing the memory.
            for k, edits in self._edits.items():
                # Padded to a power of two, so that few sizes are ever compiled.
                padded = np.resize(np.arange(len(edits)), 1 << (len(edits) - 1).bit_length())
                index, values = (np.array(list(edits), np.int32), np.array(list(edits.values()), self._planes[k].dtype))
                self._planes[k] = _edited(self._planes[k], tuple(index[padded].T), values[padded])
            self._edits = {}

    def replace(self, planes: list[Array]) -> None:
        self._planes = planes


class BorrowedArray:
    """A NumPy argument, which goes to the device for one launch."""

    def __init__(self, array: NDArray[Any], element: Type, pads: bool) -> None:
        layout = Layout.of_array(array, element)
        self.array, self.layout = array, layout.padded() if pads else layout

    def planes(self) -> list[Array]:
        if not self.layout.is_padded:
            return [self.array.reshape(self.layout.plane_shape)]
        plane = np.zeros(self.layout.plane_shape, self.array.dtype)
        plane.reshape(-1)[: self.array.size] = self.array.ravel()
        return [plane]

    def replace(self, planes: list[Array]) -> None:
        self.array[...] = np.asarray(planes[0]).reshape(-1)[: self.array.size].reshape(self.array.shape)
