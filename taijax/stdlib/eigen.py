"""Eigenvalues and eigenvectors, in the orders and with the signs of Taichi and of Quadrants."""

import itertools
from typing import Any

from taijax.frontend import intrinsics
from taijax.frontend.builder import current
from taijax.frontend.functions import Func
from taijax.frontend.intrinsics import loop_config, one, select, sqrt, zero
from taijax.frontend.matrix import Matrix, Vector
from taijax.stdlib.jacobi import columns, direction, jacobi_rotation, limits, scaled, square_matrix, turn
from taijax.stdlib.perturbation import detach, differentiable_eigen
from taijax.types.scalar import f32, f64

# For each size, one sweep more than any of 200,000 test matrices needed. Below 3x3 a single one is exact.
_SWEEPS = {f32: {3: 5, 4: 6, 5: 7, 6: 7}, f64: {3: 5, 4: 7, 5: 8, 6: 10}}
_SIZES = range(1, 7)


def eig(A: Any, dt: object = None) -> tuple[Any, Any]:
    """The eigenvalues and unit eigenvectors of a 2x2 matrix, as (real, imaginary) pairs.

    Each row of the first result is a value; the larger, or that with the positive imaginary part, comes first.
    Each column of the second, which is 4x2, is a vector. A defective matrix has two parallel ones.
    """
    unit, size = scaled(square_matrix("ti.eig", A, range(2, 3), dt))
    (a, b), (c, d) = unit
    half_gap, sign = (a - d) / 2, _sign(c)
    # Where the discriminant underflows, drop an entry too small to matter, so that the vectors agree with it.
    is_faint = half_gap * half_gap + abs(b * c) < limits(a)[1]
    is_upper = abs(b) > abs(c)
    b, c = select(is_faint & ~is_upper, 0, b), select(is_faint & is_upper, 0, c)
    discriminant = half_gap * half_gap + b * c
    is_double, is_complex = discriminant == 0, discriminant < 0
    root = select(is_double, 0, sqrt(select(is_double, 1, abs(discriminant))))

    # Real values are a and d, moved apart or together. No step here subtracts nearly equal numbers.
    side, reach = _sign(half_gap), abs(half_gap) + root
    shift = side * b * c / select(reach > 0, reach, 1)
    high, low = intrinsics.max(a + shift, d - shift), intrinsics.min(a + shift, d - shift)
    (ax, ay), (dy, dx) = direction(side * reach, c), direction(reach, -side * b)
    nought = zero(a)
    of_a, of_d = Vector([ax, nought, ay, nought]), sign * Vector([dx, nought, dy, nought])
    real_vectors = select(side > 0, Matrix.cols([of_a, of_d]), Matrix.cols([of_d, of_a]))

    mean, length = (a + d) / 2, sqrt(select(is_complex, half_gap * half_gap + root * root + c * c, 1))
    complex_vectors = Matrix([[half_gap, half_gap], [root, -root], [c, c], [nought, nought]]) / length
    values = select(is_complex, Matrix([[mean, root], [mean, -root]]), Matrix([[high, nought], [low, nought]]))
    return values * size, select(is_complex, complex_vectors, real_vectors)


def sym_eig(A: Any, dt: object = None) -> tuple[Any, Any]:
    """The eigenvalues of a symmetric matrix of up to 6x6, and its orthonormal eigenvectors as columns.

    As in Taichi, the values descend for 2x2 and otherwise ascend. In a program written for Quadrants they always
    ascend, and the vectors have its signs. Only the upper triangle is read.
    """
    unit, size = scaled(_symmetric("ti.sym_eig", A, dt))
    w, v = _diagonalise(unit)
    is_taichi = not current().is_quadrants
    if unit.n == 2 and is_taichi:
        # Taichi's first vector points right and its second left, except for a multiple of the identity.
        w, v = w[::-1], [v[1] * _sign(v[1].x), select((v[0].x > 0) & (w[0] < w[1]), -v[0], v[0])]
    if unit.n == 3 and is_taichi:
        # Taichi's outer vectors point up, and the middle one makes a rotation of them, unless either is level.
        low, high = v[0] * _sign(v[0].z), v[2] * _sign(v[2].z)
        is_mirrored = (high.cross(low).dot(v[1]) < 0) & (low.z > 0) & (high.z > 0)
        v = [low, select(is_mirrored, -v[1], v[1]), high]
    return Vector(w) * size, Matrix.cols(v)


def make_spd(A: Any, dt: object = None) -> Any:
    """The nearest positive semi-definite matrix to a symmetric one of up to 6x6: negative eigenvalues become zero.

    A matrix that has none comes back unchanged. Only the upper triangle is read.
    """
    A = _symmetric("ti.make_spd", A, dt)
    unit, size = scaled(A)
    w, v = _diagonalise(unit)
    V, weighted = Matrix.cols(v), Matrix.cols([select(value < 0, 0, value) * vector for value, vector in zip(w, v)])
    return select((Vector(w) < 0).any(), _mirrored(weighted @ V.transpose()) * size, A)


def _sign(x: Any) -> Any:
    return select(x < 0, -one(x), 1)


def _symmetric(function: str, A: Any, dt: object) -> Any:
    return _mirrored(square_matrix(function, A, _SIZES, dt))


def _mirrored(A: Any) -> Any:
    """The symmetric matrix with the upper triangle of `A`."""
    rows = A.to_list()
    return Matrix([[rows[min(i, j)][max(i, j)] for j in range(A.n)] for i in range(A.n)])


def _diagonalise(A: Any) -> tuple[list[Any], list[Any]]:
    """Cyclic Jacobi: the eigenvalues in ascending order, and their vectors."""
    D, V = (_sweep if A.n <= 2 else _sweeps)(detach(A), Matrix.identity(A.dtype, A.n))
    w, v = [D[k, k] for k in range(A.n)], columns(V)
    for p, q in itertools.combinations(range(A.n), 2):
        swap = w[q] < w[p]
        for items in w, v:
            items[p], items[q] = select(swap, items[q], items[p]), select(swap, items[p], items[q])
    return differentiable_eigen(A, w, v)


@Func
def _sweeps(A: Any, V: Any) -> tuple[Any, Any]:
    loop_config(serialize=True)
    for _ in range(_SWEEPS[A.dtype][A.n]):
        A, V = _sweep(A, V)
    return A, V


def _sweep(A: Any, V: Any) -> tuple[Any, Any]:
    """Turn each entry off the diagonal of `A` to zero once, and the columns of `V` with it."""
    a, v = _mirrored(A).to_list(), columns(V)
    for p, q in itertools.combinations(range(A.n), 2):
        c, s, t = jacobi_rotation(a[p][p], a[p][q], a[q][q])
        shift = t * a[p][q]
        a[p][p], a[q][q] = a[p][p] - shift, a[q][q] + shift
        a[p][q] = a[q][p] = zero(shift)
        for k, row in enumerate(a):
            if k not in (p, q):
                turn(row, p, q, c, s)
                a[p][k], a[q][k] = row[p], row[q]
        turn(v, p, q, c, s)
    return Matrix(a), Matrix.cols(v)
