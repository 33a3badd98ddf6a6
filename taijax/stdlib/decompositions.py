"""Singular value and polar decompositions of 2x2 and 3x3 matrices, in Taichi's sign conventions.

They have no branches, so every lane does the same work, and they scale the matrix first, so that tiny
and huge entries are as accurate as ordinary ones.
"""

from typing import Any

import numpy as np

from taijax.errors import TaichiTypeError
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, lower
from taijax.frontend.functions import Func
from taijax.frontend.intrinsics import loop_config, one, select, sqrt, zero
from taijax.frontend.matrix import Matrix
from taijax.types.compound import resolve_scalar
from taijax.types.scalar import f64

_PLANES = ((0, 1), (0, 2), (1, 2))


def svd(A: Any, dt: object = None) -> tuple[Any, Any, Any]:
    """`U, S, V` with `A = U @ S @ V.transpose()`, and `S` diagonal with descending magnitudes.

    `V` is a rotation. If `A` reflects, then in 2D so does `U`, and in 3D the last value of `S` is negative.
    """
    unit, size = _scaled(A, dt)
    U, S, V = (_svd2 if unit.n == 2 else _svd3)(unit)
    return U, S * size, V


def polar_decompose(A: Any, dt: object = None) -> tuple[Any, Any]:
    """`R, S` with `A = R @ S`, `R` orthogonal and `S` symmetric. In 3D `R` is always a rotation."""
    unit, size = _scaled(A, dt)
    if unit.n == 2:
        R, S = _polar2(unit)
        return R, S * size
    U, S, V = _svd3(unit)
    return U @ V.transpose(), V @ (S * size) @ V.transpose()


def _scaled(A: Any, dt: object) -> tuple[Any, Any]:
    current("a matrix decomposition")
    A = Expr(lower(A))
    if A.get_shape() not in ((2, 2), (3, 3)):
        raise TaichiTypeError(f"only 2x2 and 3x3 matrices can be decomposed, not {A.type}")
    A = A.cast(resolve_scalar(dt or (A.dtype if A.dtype.is_float else float)))
    size = abs(A).max()
    return A / select(size > 0, size, 1), size


def _direction(x: Any, y: Any) -> tuple[Any, Any]:
    """The cosine and sine of the angle of (x, y), which is zero for the origin."""
    length = sqrt(x * x + y * y)
    is_null = length == 0
    inverse = one(length) / select(is_null, 1, length)
    return select(is_null, 1, x * inverse), y * inverse


def _jacobi_rotation(a: Any, b: Any, d: Any) -> tuple[Any, Any, Any]:
    """Cosine, sine and tangent of the smallest rotation that makes [[a, b], [b, d]] diagonal."""
    # Rounding noise beside equal values would ask for a turn of 45 degrees, and add noise of its own.
    b = select(abs(b) > b.dtype(float(np.finfo(b.dtype.numpy).eps)) * sqrt(abs(a * d)), b, 0)
    gap = a - d
    reach = abs(gap) + sqrt(gap * gap + 4 * b * b)
    tangent = select(gap > 0, -2 * b, 2 * b) / select(reach > 0, reach, 1)
    cosine = one(a) / sqrt(1 + tangent * tangent)
    return cosine, tangent * cosine, tangent


def _polar2(A: Any) -> tuple[Any, Any]:
    flip = select(A.determinant() < 0, -one(A[0, 0]), 1)
    c, s = _direction(A[0, 0] + flip * A[1, 1], A[1, 0] - flip * A[0, 1])
    R = Matrix([[c, -flip * s], [s, flip * c]])
    S = R.transpose() @ A
    return R, Matrix([[S[0, 0], S[0, 1]], [S[0, 1], S[1, 1]]])


def _svd2(A: Any) -> tuple[Any, Any, Any]:
    R, S = _polar2(A)
    c, s, t = _jacobi_rotation(S[0, 0], S[0, 1], S[1, 1])
    first, second = S[0, 0] - t * S[0, 1], S[1, 1] + t * S[0, 1]
    swap = first < second
    V = select(swap, Matrix([[-s, c], [-c, -s]]), Matrix([[c, s], [-s, c]]))
    large, small = select(swap, second, first), abs(select(swap, first, second))
    return R @ V, Matrix([[large, zero(large)], [zero(large), small]]), V


def _turn(columns: list[Any], p: int, q: int, c: Any, s: Any) -> None:
    columns[p], columns[q] = c * columns[p] - s * columns[q], s * columns[p] + c * columns[q]


def _sweep(B: Any, V: Any) -> tuple[Any, Any]:
    """Turn each pair of columns of `B` until they are orthogonal, and those of `V` with them."""
    b, v = _columns(B), _columns(V)
    for p, q in _PLANES:
        c, s, _ = _jacobi_rotation(b[p].norm_sqr(), b[p].dot(b[q]), b[q].norm_sqr())
        _turn(b, p, q, c, s)
        _turn(v, p, q, c, s)
    return Matrix.cols(b), Matrix.cols(v)


@Func
def _orthogonalise(B: Any) -> tuple[Any, Any]:
    """One-sided Jacobi: `B @ V` with orthogonal columns, and the rotation `V`."""
    V = Matrix.identity(B.dtype, 3)
    loop_config(serialize=True)
    for _ in range(6 if B.dtype is f64 else 4):  # Convergence is quadratic.
        B, V = _sweep(B, V)
    return B, V


def _svd3(A: Any) -> tuple[Any, Any, Any]:
    b, v = map(_columns, _orthogonalise(A))
    for p, q in _PLANES:  # Sort by length. A quarter turn swaps two columns and keeps V a rotation.
        swap = b[p].norm_sqr() < b[q].norm_sqr()
        for columns in b, v:
            columns[p], columns[q] = (select(swap, columns[q], columns[p]), select(swap, -columns[p], columns[q]))
    # Givens rotations make B diagonal, and give a full U even if B has columns of zeros.
    rows, u = _columns(Matrix.rows(b)), _columns(Matrix.identity(A.dtype, 3))
    for p, q in _PLANES:
        c, s = _direction(rows[p][p], rows[q][p])
        _turn(rows, p, q, c, -s)
        _turn(u, p, q, c, -s)
    S = Matrix([[rows[i][i] if i == j else zero(A[0, 0]) for j in range(3)] for i in range(3)])
    return Matrix.cols(u), S, Matrix.cols(v)


def _columns(M: Any) -> list[Any]:
    return [M[:, k] for k in range(M.m)]
