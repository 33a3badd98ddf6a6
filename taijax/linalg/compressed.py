"""SciPy's matrices of compressed rows, and how triplets become one.

Each row is sorted and has no duplicates. The *pattern*, which says where the entries are, is never changed in place,
so matrices share it, and what is worked out from it is remembered: a simulation makes the same one at every step.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from taijax.errors import OutOfBounds
from taijax.linalg.libraries import scipy

Array: TypeAlias = NDArray[Any]
Csr: TypeAlias = Any
Shape: TypeAlias = tuple[int, int]
T = TypeVar("T")

_PATTERNS_KEPT = 6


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
    """A function of a shape and arrays of indices, which keeps its last few results."""

    def __init__(self, function: Callable[..., T]) -> None:
        self.function = function
        self.recent: collections.deque[tuple[Shape, list[Array], T]] = collections.deque(maxlen=_PATTERNS_KEPT)

    def __call__(self, shape: Shape, *indices: Array) -> T:
        for known_shape, known_indices, result in tuple(self.recent):
            if known_shape == shape and all(map(_is_same, known_indices, indices)):
                return result
        copies = [array.copy() for array in indices]
        result = self.function(shape, *copies)
        self.recent.appendleft((shape, copies, result))
        return result


class Assembly:
    """Sums the values of triplets that have these rows and columns, in 64 bits. Zeros are kept."""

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


def _diagonals(shape: Shape, indptr: Array, indices: Array) -> tuple[Array, Array] | None:
    """The offsets of the diagonals and the cell of each entry among them, if they are at least half full."""
    shifted = indices - rows_of(indptr) + shape[0]
    is_used = np.bincount(shifted) > 0
    if not 0 < is_used.sum() * shape[1] <= 2 * len(indices):
        return None
    return np.flatnonzero(is_used) - shape[0], (is_used.cumsum() - 1)[shifted] * shape[1] + indices


_known_diagonals = Remembered(_diagonals)


def for_many_products(matrix: Csr) -> Any:
    """A grid's matrix is several times as fast by diagonals, whose products need no gathers."""
    if not (found := _known_diagonals(matrix.shape, matrix.indptr, matrix.indices)):
        return matrix
    offsets, cells = found
    values = np.zeros((len(offsets), matrix.shape[1]), matrix.dtype)
    values.reshape(-1)[cells] = matrix.data
    return scipy("sparse").dia_array((values, offsets), matrix.shape)
