"""SciPy's matrices of compressed rows, and how triplets become one.

Each row is sorted and has no duplicates. The *pattern*, which says where the entries are, is never changed in place,
so matrices share it, and what is worked out from it is remembered: a simulation makes the same one at every step.
"""

from __future__ import annotations

import collections
import functools
import importlib
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from taijax.errors import OutOfBounds

Array: TypeAlias = NDArray[Any]
Csr: TypeAlias = Any
Shape: TypeAlias = tuple[int, int]
T = TypeVar("T")

_PATTERNS_KEPT = 4


@functools.cache
def scipy(module: str) -> Any:
    return importlib.import_module(f"scipy.{module}")


def with_values(matrix: Csr, values: Array) -> Csr:
    """SciPy's constructor would check the pattern again, which takes longer than most uses of a small matrix."""
    other = object.__new__(type(matrix))
    vars(other).update(vars(matrix), data=values)
    return other


def rows_of(indptr: Array) -> Array:
    """The row of each entry."""
    return np.repeat(np.arange(len(indptr) - 1, dtype=indptr.dtype), np.diff(indptr))


def _is_same(a: Array, b: Array) -> bool:
    return a is b or (len(a) == len(b) and bool((a == b).all()))


def have_one_pattern(a: Csr, b: Csr) -> bool:
    return _is_same(a.indptr, b.indptr) and _is_same(a.indices, b.indices)


class Remembered(Generic[T]):
    """A function of a shape and two arrays of indices, which keeps its last few results."""

    def __init__(self, function: Callable[[Shape, Array, Array], T]) -> None:
        self.function = function
        self.recent: collections.deque[tuple[Shape, Array, Array, T]] = collections.deque(maxlen=_PATTERNS_KEPT)

    def __call__(self, shape: Shape, first: Array, second: Array) -> T:
        for known in tuple(self.recent):
            if known[0] == shape and _is_same(known[1], first) and _is_same(known[2], second):
                return known[3]
        key = shape, first.copy(), second.copy()
        result = self.function(*key)
        self.recent.appendleft((*key, result))
        return result


class _Assembly:
    """Sums the values of triplets that have these rows and columns, in 64 bits."""

    def __init__(self, shape: Shape, rows: Array, columns: Array) -> None:
        is_inside = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
        if not is_inside.all():
            k = is_inside.argmin()
            raise OutOfBounds(f"triplet ({rows[k]}, {columns[k]}) is outside a matrix of shape {shape} [mem.bounds]")
        self.shape, self.index = shape, (rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False))
        self.first: Csr | None = None

    def __call__(self, values: Array) -> Csr:
        if self.first is None or not len(values):
            self.first = scipy("sparse").coo_array((values.astype(float), self.index), self.shape).tocsr()
            sums = self.first.data
        else:
            sums = np.bincount(self.entries, values, self.first.nnz)
        return with_values(self.first, sums.astype(values.dtype, copy=False))

    @functools.cached_property
    def entries(self) -> Array:
        """The entry to which each triplet adds. To find them pays only if the same triplets come again."""
        assert self.first is not None
        return np.asarray(with_values(self.first, np.arange(self.first.nnz))[self.index])


_assembly = Remembered(_Assembly)


def from_triplets(shape: Shape, rows: Array, columns: Array, values: Array) -> Csr:
    """Duplicates add up, and zeros are kept."""
    return _assembly(shape, rows, columns)(values)
