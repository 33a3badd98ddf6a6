"""Singular value and polar decompositions of 2x2 and 3x3 matrices, in Taichi's sign conventions."""

from typing import Any

from taijax.frontend.functions import Func
from taijax.frontend.intrinsics import loop_config, one, select, zero
from taijax.frontend.matrix import Matrix
from taijax.stdlib.jacobi import columns, direction, jacobi_rotation, scaled, square_matrix, turn
from taijax.stdlib.perturbation import detach, differentiable_svd
from taijax.types.scalar import f64

_SIZES = range(2, 4)
_PLANES = ((0, 1), (0, 2), (1, 2))


def svd(A: Any, dt: object = None) -> tuple[Any, Any, Any]:
    """`U, S, V` with `A = U @ S @ V.transpose()`, and `S` diagonal with descending magnitudes.

    `V` is a rotation. If `A` reflects, then in 2D so does `U`, and in 3D the last value of `S` is negative.
    """
    unit, size = scaled(square_matrix("ti.svd", A, _SIZES, dt))
    U, S, V = _svd(unit)
    return U, S * size, V


def polar_decompose(A: Any, dt: object = None) -> tuple[Any, Any]:
    """`R, S` with `A = R @ S`, `R` orthogonal and `S` symmetric. In 3D `R` is always a rotation."""
    unit, size = scaled(square_matrix("ti.polar_decompose", A, _SIZES, dt))
    if unit.n == 2:
        R, S = _polar2(unit)
        return R, S * size
    U, S, V = _svd(unit)
    return U @ V.transpose(), V @ (S * size) @ V.transpose()


def _svd(A: Any) -> tuple[Any, Any, Any]:
    return differentiable_svd(A, *(_svd2 if A.n == 2 else _svd3)(detach(A)))


def _polar2(A: Any) -> tuple[Any, Any]:
    flip = select(A.determinant() < 0, -one(A[0, 0]), 1)
    c, s = direction(A[0, 0] + flip * A[1, 1], A[1, 0] - flip * A[0, 1])
    R = Matrix([[c, -flip * s], [s, flip * c]])
    S = R.transpose() @ A
    return R, Matrix([[S[0, 0], S[0, 1]], [S[0, 1], S[1, 1]]])


def _svd2(A: Any) -> tuple[Any, Any, Any]:
    R, S = _polar2(A)
    c, s, t = jacobi_rotation(S[0, 0], S[0, 1], S[1, 1])
    first, second = S[0, 0] - t * S[0, 1], S[1, 1] + t * S[0, 1]
    swap = first < second
    V = select(swap, Matrix([[-s, c], [-c, -s]]), Matrix([[c, s], [-s, c]]))
    large, small = select(swap, second, first), abs(select(swap, first, second))
    return R @ V, Matrix([[large, zero(large)], [zero(large), small]]), V


def _sweep(B: Any, V: Any) -> tuple[Any, Any]:
    """Turn each pair of columns of `B` until they are orthogonal, and those of `V` with them."""
    b, v = columns(B), columns(V)
    for p, q in _PLANES:
        c, s, _ = jacobi_rotation(b[p].norm_sqr(), b[p].dot(b[q]), b[q].norm_sqr())
        turn(b, p, q, c, s)
        turn(v, p, q, c, s)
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
    b, v = map(columns, _orthogonalise(A))
    gain = A.dtype(2.0 ** (500 if A.dtype is f64 else 58))  # Keeps the squares of short columns from underflowing.
    for p, q in _PLANES:  # Sort by length. A quarter turn swaps two columns and keeps V a rotation.
        swap = (gain * b[p]).norm_sqr() < (gain * b[q]).norm_sqr()
        for items in b, v:
            items[p], items[q] = select(swap, items[q], items[p]), select(swap, -items[p], items[q])
    # Givens rotations make B diagonal, and give a full U even if B has columns of zeros.
    rows, u = columns(Matrix.rows(b)), columns(Matrix.identity(A.dtype, 3))
    for p, q in _PLANES:
        c, s = direction(rows[p][p], rows[q][p])
        turn(rows, p, q, c, -s)
        turn(u, p, q, c, -s)
    S = Matrix([[rows[i][i] if i == j else zero(A[0, 0]) for j in range(3)] for i in range(3)])
    return Matrix.cols(u), S, Matrix.cols(v)
