"""The inverse of a matrix, in both scopes: by cofactors up to 4x4, and by elimination beyond."""

from typing import Any

import numpy as np

from taijax.frontend.expr import Expr
from taijax.frontend.functions import Func
from taijax.frontend.intrinsics import loop_config, select
from taijax.frontend.operand import apply, cofactor, determinant, fold
from taijax.frontend.scaling import constant, exponent, format_of, power_of_two, reciprocal_size

Rows = list[list[Any]]


def inverse(rows: Rows) -> Rows:
    corner = rows[0][0]
    is_float = corner.dtype.is_float if isinstance(corner, Expr) else isinstance(corner, float)
    if len(rows) > 4:
        return _by_elimination(rows if is_float else [[x / 1 for x in row] for row in rows])
    if not is_float:  # Cofactors of integers are exact.
        return _by_cofactors(rows)
    factor = _rescue(rows)
    return [[x * factor for x in row] for row in _by_cofactors([[x * factor for x in row] for row in rows])]


def _rescue(rows: Rows) -> Any:
    """One, unless the determinant overflows or underflows: then a power of two that brings it back.

    A factor for each row and each column would cover more matrices, but takes six times as long on XLA.
    """
    size = abs(determinant(rows))
    info = format_of(size)
    is_safe = (size >= constant(info.tiny / info.eps, size)) & (size <= constant(1 / info.tiny, size))
    mean = fold("add", map(exponent, rows)) // len(rows)
    return power_of_two(select(is_safe, 0, -mean), size)


def _by_cofactors(rows: Rows) -> Rows:
    span = range(len(rows))
    adjugate = [[cofactor(rows, j, i) for j in span] for i in span]
    with np.errstate(divide="ignore", over="ignore"):
        reciprocal = apply("div", np.float64(1), fold("add", (rows[0][j] * adjugate[j][0] for j in span)))
    return [[x * reciprocal for x in row] for row in adjugate]


def _by_elimination(rows: Rows) -> Rows:
    n = len(rows)
    if not isinstance(rows[0][0], Expr):
        try:
            return list(np.linalg.inv(rows).tolist())
        except np.linalg.LinAlgError:
            return [[np.nan] * n] * n
    factors = map(reciprocal_size, rows)  # Pivots are chosen by size, so rows must be comparable.
    both = [
        [x * k for x in row] + [k if i == j else 0 for j in range(n)] for i, (row, k) in enumerate(zip(rows, factors))
    ]
    return list(_gauss_jordan(Expr._compose(both))[:, n:])


@Func
def _gauss_jordan(M: Any) -> Any:
    """Turn the left half of `M` into the identity by row operations. Unrolled, 12x12 would take minutes to compile."""
    loop_config(serialize=True)
    for k in range(M.n):
        best = k
        for i in range(M.n):
            if i > k and abs(M[i, k]) > abs(M[best, k]):
                best = i
        pivot = M[best, k]
        for j in range(M.m):
            M[best, j], M[k, j] = M[k, j], M[best, j] / pivot
        for i in range(M.n):
            times = select(i == k, 0, M[i, k])
            for j in range(M.m):
                M[i, j] = M[i, j] - times * M[k, j]
    return M
