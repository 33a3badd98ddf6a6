"""A field in the host's own memory, which NumPy and XLA both work on in place."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from taijax.ir.nodes import Scalar
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.storage import PlaneStorage
from taijax.jax_backend.xla_cpu.in_place import aligned_zeros

if TYPE_CHECKING:
    from taijax.jax_backend.host import HostBackend


class HostStorage(PlaneStorage):
    """Every access from the host first lets the launches run that are waiting."""

    def __init__(self, layout: Layout, backend: HostBackend) -> None:
        self._backend, self._queue = backend, backend.queue
        self._arrays = aligned_zeros(layout.plane_count, layout.length, layout.element.dtype.numpy)
        inner = slice(layout.margin, layout.margin + math.prod(layout.plane_shape))
        super().__init__(layout, [array[inner].reshape(layout.plane_shape) for array in self._arrays])

    @cached_property
    def views(self) -> list[Any]:
        """The planes, with their margins, as XLA takes them."""
        return list(map(self._backend.client.view, self._arrays))

    def read(self, index: tuple[int, ...], component: int) -> Scalar:
        if self._queue.waiting:
            self._queue.flush()
        return PlaneStorage.read(self, index, component)

    def write(self, index: tuple[int, ...], component: int, value: Scalar) -> None:
        if self._queue.waiting:
            self._queue.flush()
        PlaneStorage.write(self, index, component, value)

    def to_numpy(self) -> NDArray[Any]:
        self._queue.flush()
        return super().to_numpy()

    def from_numpy(self, array: NDArray[Any]) -> None:
        self._queue.flush()
        super().from_numpy(array)

    def fill(self, element: NDArray[Any]) -> None:
        self._backend.fill(self, element)

    def reset(self, element: NDArray[Any]) -> None:
        super().fill(element)

    # As the stand-in for a NumPy argument, whose own memory is seldom aligned as XLA needs

    def _part_for(self, array: NDArray[Any]) -> NDArray[Any]:
        plane = self.planes[0]
        return (plane[: len(array)] if self.layout.is_padded else plane).reshape(array.shape)

    def take(self, array: NDArray[Any]) -> None:
        self._part_for(array)[...] = array
        if self.layout.is_padded:
            self.planes[0][len(array) :] = np.zeros((), array.dtype)

    def give(self, array: NDArray[Any]) -> None:
        array[...] = self._part_for(array)
