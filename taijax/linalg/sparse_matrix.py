"""Sparse matrices, their algebra, and the builders that kernels fill."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np

from taijax.errors import OutOfBounds, TaichiRuntimeTypeError, TaichiValueError, user_facing
from taijax.frontend.triplets import unpacked
from taijax.linalg import operands
from taijax.linalg.compressed import Assembly, Csr, Remembered, Shape, have_one_pattern, with_values
from taijax.linalg.libraries import scipy
from taijax.linalg.operands import DimensionMismatch
from taijax.runtime.ndarray import Ndarray
from taijax.runtime.options import one_of
from taijax.runtime.triplets import Triplets
from taijax.runtime.values import as_scalar
from taijax.types.scalar import ScalarType, f32, from_numpy

_assembly = Remembered(lambda shape, indices: Assembly(shape, *unpacked(indices)))


def _described(rows: Any, columns: Any, dtype: object, storage_format: str) -> tuple[Shape, ScalarType]:
    one_of("storage_format", storage_format, ("col_major", "row_major"))
    shape = operands.count("the number of rows", rows), operands.count("the number of columns", columns or rows)
    return shape, operands.float_type(dtype)


class SparseMatrix:
    """An `n` by `m` matrix on the host, of zeros at first. `storage_format` changes no result."""

    __array_ufunc__ = None  # Makes `np.float32(2) * matrix` come to us.

    @user_facing
    def __init__(
        self,
        n: int | None = None,
        m: int | None = None,
        sm: SparseMatrix | None = None,
        dtype: object = f32,
        storage_format: str = "col_major",
    ) -> None:
        if sm is None:
            shape, kind = _described(n, m, dtype, storage_format)
            self._csr: Csr = scipy("sparse").csr_array(shape, dtype=kind.numpy)
        else:
            self._csr = csr_of(sm).copy()

    @classmethod
    def _of(cls, csr: Csr) -> Self:
        matrix = object.__new__(cls)
        matrix._csr = csr
        return matrix

    @property
    def shape(self) -> Shape:
        shape: Shape = self._csr.shape
        return shape

    @property
    def n(self) -> int:
        return self.shape[0]

    @property
    def m(self) -> int:
        return self.shape[1]

    @property
    def dtype(self) -> ScalarType:
        return from_numpy(self._csr.dtype)

    # Algebra

    def _require_fit(self, other: SparseMatrix, fits: bool) -> None:
        if not fits:
            raise DimensionMismatch(f"dimension mismatch between sparse matrices {self.shape} and {other.shape}")

    @user_facing
    def _entrywise(self, op: Callable[[Any, Any], Any], other: SparseMatrix) -> Csr:
        a, b = self._csr, csr_of(other)
        self._require_fit(other, a.shape == b.shape)
        if not have_one_pattern(a, b):
            return op(a, b)
        with np.errstate(all="ignore"):
            return with_values(a, op(a.data, b.data))

    def __add__(self, other: SparseMatrix) -> SparseMatrix:
        return self._of(self._entrywise(operator.add, other))

    def __sub__(self, other: SparseMatrix) -> SparseMatrix:
        return self._of(self._entrywise(operator.sub, other))

    def __iadd__(self, other: SparseMatrix) -> Self:
        self._csr = self._entrywise(operator.add, other)
        return self

    def __isub__(self, other: SparseMatrix) -> Self:
        self._csr = self._entrywise(operator.sub, other)
        return self

    def __mul__(self, other: SparseMatrix | float) -> SparseMatrix:
        """By a number, or entry by entry."""
        if isinstance(other, SparseMatrix):
            return self._of(self._entrywise(operator.mul, other))
        if not isinstance(other, Real):
            return NotImplemented
        with np.errstate(all="ignore"):
            return self._of(with_values(self._csr, self._csr.data * float(other)))

    __rmul__ = __mul__

    def __neg__(self) -> SparseMatrix:
        return self * -1

    @user_facing
    def __matmul__(self, other: Any) -> Any:
        """With a matrix or a vector. An ndarray gives an ndarray; a field gives a NumPy array."""
        if not isinstance(other, SparseMatrix):
            return operands.answer(self._csr.__matmul__, "the right operand of @", other, self.m, self.dtype)
        self._require_fit(other, self.m == other.n)
        product = self._csr @ other._csr
        product.sort_indices()
        return self._of(product)

    def transpose(self) -> SparseMatrix:
        return self._of(self._csr.T.tocsr())

    # Entries

    def _locate(self, indices: Any) -> tuple[int, int, int, bool]:
        """The row and the column, where their entry belongs among the others, and whether it is there."""
        try:
            row, column = map(operator.index, indices)
        except (TypeError, ValueError):
            raise TaichiRuntimeTypeError(f"a sparse matrix takes two integer indices, not {indices!r}") from None
        if not (0 <= row < self.n and 0 <= column < self.m):
            raise OutOfBounds(f"index {row, column} is outside shape {self.shape}")
        columns, (start, stop) = self._csr.indices, self._csr.indptr[row : row + 2].tolist()
        at = start + int(columns[start:stop].searchsorted(column))
        return row, column, at, at < stop and columns[at] == column

    @user_facing
    def __getitem__(self, indices: Any) -> float:
        *_, at, is_stored = self._locate(indices)
        return float(self._csr.data[at]) if is_stored else 0.0

    @user_facing
    def __setitem__(self, indices: Any, value: float) -> None:
        """A new entry moves all those after it."""
        row, column, at, is_stored = self._locate(indices)
        csr, scalar = self._csr, as_scalar(value, self.dtype)
        if is_stored:
            csr.data[at] = scalar
        else:
            indptr = csr.indptr + (np.arange(self.n + 1) > row)
            self._csr = type(csr)(
                (np.insert(csr.data, at, scalar), np.insert(csr.indices, at, column), indptr), csr.shape
            )

    @user_facing
    def build_from_ndarray(self, ndarray: Ndarray) -> None:
        """Replace the entries with the sum of triplets: each three scalars are a row, a column and a value."""
        if not isinstance(ndarray, Ndarray):
            raise TaichiRuntimeTypeError(f"the triplets must be in a ti.ndarray, not in a {type(ndarray).__name__}")
        scalars = ndarray.to_numpy().ravel()
        if len(scalars) % 3:
            raise TaichiValueError(f"the number of scalars in triplets must be divisible by 3, not {len(scalars)}")
        rows, columns, values = scalars.reshape(-1, 3).T
        self._csr = Assembly(self.shape, rows, columns)(values.astype(self.dtype.numpy))

    @user_facing
    def mmwrite(self, filename: str | os.PathLike[str]) -> None:
        """Write a Matrix Market file, column by column."""
        with open(filename, "wb") as file:
            scipy("io").mmwrite(file, self._csr.tocsc(), symmetry="general")

    def __repr__(self) -> str:
        """All the entries, zeros too, with four digits."""
        rows = [[f"{value:.4g}" for value in row] for row in self._csr.toarray().tolist()]
        width = max((len(cell) for row in rows for cell in row), default=0)
        return "\n".join(f"[{', '.join(cell.rjust(width) for cell in row)}]" for row in rows)


def csr_of(matrix: object) -> Csr:
    if not isinstance(matrix, SparseMatrix):
        hint = "; call its build()" if isinstance(matrix, SparseMatrixBuilder) else ""
        raise TaichiRuntimeTypeError(f"a SparseMatrix is needed here, not {type(matrix).__name__}{hint}")
    return matrix._csr


def square_csr_of(matrix: object) -> Csr:
    csr = csr_of(matrix)
    if csr.shape[0] != csr.shape[1]:
        raise DimensionMismatch(f"a solver needs a square matrix, not one of shape {csr.shape}")
    return csr


class SparseMatrixBuilder(Triplets):
    """Collects the `A[i, j] += v` and `A[i, j] -= v` of kernels. Each uses up one of `max_num_triplets`."""

    @user_facing
    def __init__(
        self,
        num_rows: int | None = None,
        num_cols: int | None = None,
        max_num_triplets: int = 0,
        dtype: object = f32,
        storage_format: str = "col_major",
    ) -> None:
        shape, kind = _described(num_rows, num_cols, dtype, storage_format)
        super().__init__(shape, operands.count("max_num_triplets", max_num_triplets), kind)

    @user_facing
    def print_triplets(self) -> None:
        indices, values = self._contents()
        print(f"n={self.num_rows}, m={self.num_cols}, num_triplets={len(values)} (max={self.max_num_triplets})")
        for row, column, value in zip(*unpacked(indices), values):
            print(f"[{row}, {column}] = {float(str(value))}".removesuffix(".0"))  # The fewest digits for its type.

    @user_facing
    def build(self, dtype: object = f32, _format: str = "CSR") -> SparseMatrix:
        """The sum of the triplets, in the builder's own type whatever the arguments. It leaves the builder empty."""
        try:
            indices, values = self._contents()
            return SparseMatrix._of(_assembly((self.num_rows, self.num_cols), indices)(values))
        finally:
            self._clear()
