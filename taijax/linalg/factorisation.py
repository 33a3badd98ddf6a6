"""Factors a sparse matrix: as a band with LAPACK if it is narrow and positive definite, and otherwise with SuperLU."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from taijax.errors import TaichiRuntimeError
from taijax.linalg.compressed import Array, Csr, Remembered, Shape, rows_of, with_values
from taijax.linalg.libraries import one_blas_thread, scipy

Solve = Callable[[Array], Array]

_WIDEST_BAND = 40  # Times the mean length of a row. Beyond that a band's zeros cost more than LAPACK saves.
_DIAGONAL_PREFERENCE = 0.1  # SuperLU keeps to the diagonal, where the fill is least, if that is this share of the best.
_PANEL = 4  # Columns that SuperLU takes together. Its default suits denser factors than a mesh has.
_MOST_UNMET = 0.1  # Of a right-hand side, along itself. Rounding leaves a residual in all other directions too.


class Unsolvable(TaichiRuntimeError, np.linalg.LinAlgError):
    """A matrix that is singular, or not of the kind that its solver needs."""


class _LowerTriangle:
    """The pattern of the symmetric matrix that has a square one's lower triangle."""

    def __init__(self, shape: Shape, indptr: Array, indices: Array) -> None:
        rows = rows_of(indptr)
        self.entries = np.flatnonzero(rows >= indices)
        self.rows, self.columns, self.size = rows[self.entries], indices[self.entries], shape[0]
        lower = scipy("sparse").csr_array((self.entries + 1, (self.rows, self.columns)), shape)
        self.whole = lower.maximum(lower.T)
        self.sources = self.whole.data - 1

    def mirrored(self, values: Array) -> Csr:
        return with_values(self.whole, values[self.sources])

    @functools.cached_property
    def band(self) -> _Band | None:
        """A grid is often narrowest in the order that it comes in."""
        orders = np.arange(self.size), scipy("sparse.csgraph").reverse_cuthill_mckee(self.whole, symmetric_mode=True)
        band = min((_Band(self, order) for order in orders), key=lambda band: band.width)
        return band if band.width * self.size <= _WIDEST_BAND * self.whole.nnz else None


_lower_triangle = Remembered(_LowerTriangle)


class _Band:
    """Where LAPACK wants the entries of a triangle, with its unknowns in some order."""

    def __init__(self, triangle: _LowerTriangle, order: Array) -> None:
        self.entries, self.order, self.rank = triangle.entries, order, np.empty(len(order), np.intp)
        self.rank[order] = np.arange(len(order))
        rows, columns = self.rank[triangle.rows], self.rank[triangle.columns]
        depths = abs(rows - columns)
        self.width = int(depths.max(initial=0)) + 1
        self.cells = np.minimum(rows, columns) * self.width + depths

    def cholesky(self, values: Array) -> tuple[Solve, Array] | None:
        """With the pivot of each unknown, unless one is not positive."""
        band = np.zeros((len(self.order), self.width), values.dtype)
        band.reshape(-1)[self.cells] = values[self.entries]
        factorise, substitute = scipy("linalg").get_lapack_funcs(("pbtrf", "pbtrs"), dtype=values.dtype)
        factor, failure = factorise(band.T, lower=True, overwrite_ab=True)

        def solve(b: Array) -> Array:
            x: Array = substitute(factor, b[self.order], lower=True, overwrite_b=True)[0]
            return x[self.rank]

        return None if failure else (solve, factor[0, self.rank] ** 2)


def _superlu(matrix: Csr, threshold: float) -> tuple[Solve, Array, bool]:
    """With the pivot of each row, and whether all of those lie on the diagonal."""
    has_diagonal = bool(matrix.diagonal().all())
    ordering = "MMD_AT_PLUS_A" if has_diagonal else "COLAMD"
    try:  # It takes columns, so it is given the transpose.
        lu = scipy("sparse.linalg").splu(matrix.T, ordering, threshold, _PANEL, _PANEL, {"SymmetricMode": has_diagonal})
    except RuntimeError as error:
        raise Unsolvable("the matrix is singular") from error
    solve = functools.partial(lu.solve, trans="T")
    return solve, lu.U.diagonal()[lu.perm_c], bool((lu.perm_r == lu.perm_c).all())


@one_blas_thread()
def factorised(given: Csr, kind: str) -> Solve:
    """What solves systems with a square matrix. "LLT" and "LDLT" read only its lower triangle."""
    if not given.shape[0]:
        return np.copy
    triangle = _lower_triangle(given.shape, given.indptr, given.indices)
    matrix = with_values(given, given.data.copy()) if kind == "LU" else triangle.mirrored(given.data)
    noise = _rounding_noise(matrix)
    is_symmetric = kind != "LU" or (triangle.whole.nnz == given.nnz and _equal(matrix, triangle.mirrored(given.data)))
    if is_symmetric and triangle.band and (found := triangle.band.cholesky(given.data)):
        solve, pivots = found
    else:
        solve, pivots, is_diagonal = _superlu(matrix, 0 if kind == "LLT" else _DIAGONAL_PREFERENCE)
        if kind == "LLT" and (not is_diagonal or (pivots < -noise).any()):
            raise Unsolvable('the matrix is not positive definite, which "LLT" needs; use "LDLT" or "LU"')
    return _checking(solve, matrix) if (abs(pivots) <= noise).any() else solve


def _equal(a: Csr, b: Csr) -> Any:
    return not (a != b).nnz


def _rounding_noise(matrix: Csr) -> Array:
    """For each row, a bound on what rounding may leave of a pivot that should be zero."""
    if not np.isfinite(matrix.data).all():
        raise Unsolvable("the matrix holds a NaN or an infinity")
    sums: Array = with_values(matrix, abs(matrix.data)) @ np.ones(matrix.shape[0], matrix.dtype)
    if not sums.all():
        raise Unsolvable(f"the matrix is singular: its row {sums.argmin()} is all zeros")
    return sums * min(len(sums) * float(np.finfo(matrix.dtype).eps), 1e-2)


def _checking(solve: Solve, matrix: Csr) -> Solve:
    """For a matrix that may be singular but for rounding, as a pressure equation in a closed box is.

    Programs rely on its solution for a right-hand side that has one. For any other, the result would be noise.
    """

    def checked(b: Array) -> Array:
        x = solve(b)
        wanted, reached = b.astype(float), matrix @ x.astype(float)
        if abs(wanted @ (wanted - reached)) > _MOST_UNMET * (wanted @ wanted):
            raise Unsolvable("the matrix is singular to working precision, and no solution fits this right-hand side")
        return x

    return checked
