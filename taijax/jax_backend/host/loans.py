"""NumPy arguments as storages. XLA takes only memory that starts on a cache line, which theirs seldom does."""

from __future__ import annotations

import mmap
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from taijax.jax_backend.layout import CACHE_LINE, Layout

if TYPE_CHECKING:
    from taijax.jax_backend.host import HostBackend

WORTH_BORROWING = 1 << 18  # bytes. Below that it is quicker to copy an array than to make a view of it.


class Copied:
    """It can be used again."""

    def __init__(self, layout: Layout, backend: HostBackend) -> None:
        self.layout, self._storage = layout, backend.storage(layout)
        self.views = self._storage.views

    def take(self, array: NDArray[Any]) -> list[int]:
        (plane,) = self._storage.planes
        if self.layout.is_padded:
            plane[len(array) :], plane = np.zeros((), array.dtype), plane[: len(array)]
        self._part = plane.reshape(array.shape)
        self._part[...] = array
        return [len(array)] if self.layout.is_padded else [0] * self.layout.is_borrowed

    def give(self, array: NDArray[Any]) -> None:
        array[...] = self._part


class Borrowed:
    """The array's own memory, as a plane that takes in the whole cache lines at either end of it."""

    def __init__(self, layout: Layout, backend: HostBackend) -> None:
        self._layout, self._client = layout, backend.client

    @staticmethod
    def can_take(array: NDArray[Any]) -> bool:
        """A load that is masked off may touch the end of the plane, so that must not be on another page."""
        start = array.__array_interface__["data"][0]
        last, last_of_plane = start + array.nbytes - 1, start - start % CACHE_LINE + array.nbytes + CACHE_LINE - 1
        return (
            array.flags.c_contiguous and array.flags.aligned and last // mmap.PAGESIZE == last_of_plane // mmap.PAGESIZE
        )

    def take(self, array: NDArray[Any]) -> list[int]:
        lead = array.__array_interface__["data"][0] % CACHE_LINE // array.itemsize
        first = as_strided(array, (lead + 1,), (-array.itemsize,))[lead:]
        self.views = [self._client.view(as_strided(first, (self._layout.length,), (array.itemsize,)))]
        return [lead]

    def give(self, array: NDArray[Any]) -> None:
        """It has been written in place."""
