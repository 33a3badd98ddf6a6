"""How the vectoriser's engines keep a field."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.types.compound import Type

MOST_PLANES = 16


@dataclass(frozen=True)
class Layout:
    """Each component of the element has an array of its own, called a plane, so that a tile reads it
    as one slice. Wide elements and the caller's arrays are *stacked*: one plane, components last."""

    shape: tuple[int, ...]
    element: Type
    is_stacked: bool
    is_padded: bool = False
    """The first extent is only a capacity, filled up with zeros. The real one is an argument of the launch."""

    @staticmethod
    def for_field(shape: tuple[int, ...], element: Type) -> Layout:
        return Layout(shape, element, element.size > MOST_PLANES)

    @staticmethod
    def of_array(array: NDArray[Any], element: Type) -> Layout:
        return Layout(array.shape[: array.ndim - len(element.shape)], element, bool(element.shape))

    def padded(self) -> Layout:
        if not self.shape:
            return self
        return replace(self, shape=(1 << self.shape[0].bit_length(), *self.shape[1:]), is_padded=True)

    @cached_property
    def plane_count(self) -> int:
        return 1 if self.is_stacked else self.element.size

    @cached_property
    def plane_shape(self) -> tuple[int, ...]:
        return (*self.shape, self.element.size) if self.is_stacked else self.shape

    def locate(self, index: tuple[int, ...], component: int) -> tuple[int, tuple[int, ...]]:
        """The plane that holds a scalar, and its index there."""
        return (0, (*index, component)) if self.is_stacked else (component, index)

    def split(self, array: NDArray[Any]) -> list[NDArray[Any]]:
        """New planes with the contents of an array that is shaped like `to_numpy()`."""
        stacked = array.reshape(*self.shape, self.element.size)
        parts = [stacked] if self.is_stacked else [stacked[..., k] for k in range(self.plane_count)]
        return [np.array(part, self.element.dtype.numpy, order="C") for part in parts]

    def join(self, planes: list[NDArray[Any]]) -> NDArray[Any]:
        return np.stack(planes, axis=-1).reshape(self.shape + self.element.shape)
