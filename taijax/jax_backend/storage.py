"""A field's planes as NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.ir.nodes import Scalar
from taijax.jax_backend.layout import Layout

_BLOCK = 1 << 15  # scalars. Components are interleaved a block at a time, which stays in the cache.


class PlaneStorage:
    def __init__(self, layout: Layout, planes: list[NDArray[Any]]) -> None:
        self.layout, self.shape, self.planes = layout, layout.shape, planes

    def read(self, index: tuple[int, ...], component: int) -> Scalar:
        k, at = self.layout.locate(index, component)
        value: Scalar = self.planes[k].item(at)
        return value

    def write(self, index: tuple[int, ...], component: int, value: Scalar) -> None:
        k, at = self.layout.locate(index, component)
        self.planes[k][at] = value

    def _pieces(self, array: NDArray[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Parts of the planes, each with the part of a whole array that it matches."""
        rows, flat = array.reshape(-1, len(self.planes)), [plane.reshape(-1) for plane in self.planes]
        cuts = [slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK)]
        return [(plane[cut], rows[cut, k]) for cut in cuts for k, plane in enumerate(flat)]

    def to_numpy(self) -> NDArray[Any]:
        shape = self.shape + self.layout.element.shape
        if len(self.planes) == 1:
            return self.planes[0].reshape(shape).copy()
        array = np.empty(shape, self.planes[0].dtype)
        for ours, theirs in self._pieces(array):
            theirs[...] = ours
        return array

    def from_numpy(self, array: NDArray[Any]) -> None:
        if len(self.planes) == 1:
            self.planes[0][...] = array.reshape(self.layout.plane_shape)
        else:
            for ours, theirs in self._pieces(array):
                ours[...] = theirs

    def fill(self, element: NDArray[Any]) -> None:
        for plane, value in zip(self.planes, [element.ravel()] if self.layout.is_stacked else element.flat):
            plane[...] = value
