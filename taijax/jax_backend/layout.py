"""How the vectoriser's engines keep a field."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from taijax.jax_backend.lane_ops import Array, namespace
from taijax.limits import MOST_SCALARS
from taijax.types.compound import Type

A = TypeVar("A")

MOST_PLANES = 16
WIDEST_MARGIN = 1024
CACHE_LINE = 64  # bytes


def with_margins(scalars: int, margin: int) -> int:
    """One more scalar tells a plane from a tile's temporaries in a compiled program."""
    return scalars + 2 * margin + 1 if margin else scalars


class Partition(NamedTuple):
    """Along one axis, each device of a JAX mesh has an equal block of *rows*."""

    axis: int
    mesh: Any

    def rows(self, extent: int) -> int:
        return -(-extent // int(self.mesh.size))


@dataclass(frozen=True)
class Layout:
    """Each component of the element has an array of its own, called a plane, so that a tile reads it
    as one slice. Wide elements and the caller's arrays are *stacked*: one plane, components last."""

    shape: tuple[int, ...]
    element: Type
    is_stacked: bool
    is_padded: bool = False
    """The first extent is only a capacity, filled up with zeros. The real one is an argument of the launch."""
    margin: int = 0
    """Spare scalars on either side of a plane, which is then flat. A slice may hang over into them."""
    is_borrowed: bool = False
    """The plane is flat, and has a cache line of other people's memory, which must never be written. How much of that
    comes first is an argument of the launch."""
    partition: Partition | None = None
    """The plane is split among devices, and ends with the rows of *filler* that make their blocks equal."""

    def __hash__(self) -> int:
        return hash(self.shape)  # Each allocation needs one.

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

    def batched(self, size: int) -> Layout:
        """With a new first axis."""
        partition = self.partition and self.partition._replace(axis=self.partition.axis + 1)
        return replace(self, shape=(size, *self.shape), partition=partition)

    def cushioned(self) -> Layout:
        scalars = math.prod(self.plane_shape)
        wider = replace(self, margin=min(WIDEST_MARGIN, scalars // 16 * 16 + 16))
        return wider if wider.length <= MOST_SCALARS else self

    @cached_property
    def length(self) -> int:
        """Of a plane, with all that is around it."""
        if self.is_borrowed:
            return math.prod(self.plane_shape) + CACHE_LINE // self.element.dtype.numpy.itemsize
        return with_margins(math.prod(self.plane_shape), self.margin)

    @property
    def has_argument(self) -> bool:
        return self.is_padded or self.is_borrowed

    @property
    def array_shape(self) -> tuple[int, ...]:
        if self.partition:
            axis, shape = self.partition.axis, self.plane_shape
            return (*shape[:axis], self.partition.rows(shape[axis]) * self.partition.mesh.size, *shape[axis + 1 :])
        return (self.length,) if self.margin or self.is_borrowed else self.plane_shape

    def with_filler(self, plane: Array) -> Array:
        widths = [(0, wanted - extent) for wanted, extent in zip(self.array_shape, self.plane_shape)]
        return plane if self.array_shape == self.plane_shape else namespace(plane).pad(plane, widths)

    def without_filler(self, plane: Array) -> Array:
        return plane if self.array_shape == self.plane_shape else plane[tuple(map(slice, self.plane_shape))]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.element.size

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
        return [np.array(part, self.element.dtype.numpy, order="C") for part in self.columns(array)]

    def columns(self, array: Array) -> list[Array]:
        """The same, but perhaps views."""
        # Unlike indexing, a split can be transposed by JAX in f64 when that is not enabled.
        parts = namespace(array).split(array.reshape(*self.plane_shape, self.plane_count), self.plane_count, axis=-1)
        return [part.reshape(self.plane_shape) for part in parts]

    def shares(self, element: NDArray[Any]) -> list[NDArray[Any]]:
        """What each plane holds of one element."""
        return [element.ravel()] if self.is_stacked else Layout((), self.element, False).columns(element)

    def join(self, planes: list[A]) -> A:
        whole: A = namespace(*planes).stack(planes, axis=-1).reshape(self.shape + self.element.shape)
        return whole
