"""Conjugate gradients for a sparse matrix."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from taijax.errors import user_facing
from taijax.linalg import operands
from taijax.linalg.compressed import Array, Csr, for_many_products
from taijax.linalg.libraries import one_blas_thread, scipy
from taijax.linalg.sparse_matrix import SparseMatrix, square_csr_of


class SparseCG:
    """Solves `A @ x = b` for a positive definite matrix, with its diagonal as the preconditioner.

    As in Taichi, `b` and `x0` are copied now, and `atol` bounds the norm of the residual relative to that of `b`.
    """

    @user_facing
    def __init__(self, A: SparseMatrix, b: Any, x0: Any = None, max_iter: int = 50, atol: float = 1e-6) -> None:
        size = square_csr_of(A).shape[0]
        self.matrix, self.b, self.dtype = A, b, A.dtype
        self._b = operands.vector("b", b, size, A.dtype).copy()
        self._x0 = np.zeros_like(self._b) if x0 is None else operands.vector("x0", x0, size, A.dtype).copy()
        self._most_steps, self._tolerance = operands.count("max_iter", max_iter), float(atol)

    @user_facing
    def solve(self) -> tuple[Array, bool]:
        """The last estimate as a NumPy array, and whether it meets the tolerance."""
        if not self._b.any():
            return np.zeros_like(self._b), True
        matrix, (_, exponent) = square_csr_of(self.matrix), np.frexp(abs(self._b).max())
        b, x = np.ldexp(self._b, -exponent), np.ldexp(self._x0, -exponent)  # So that squares stay in range.
        with one_blas_thread(), np.errstate(all="ignore"):
            has_converged = _improve(x, matrix, b, self._tolerance, self._most_steps)
            return np.ldexp(x, exponent), has_converged


def _improve(x: Array, matrix: Csr, b: Array, tolerance: float, most_steps: int) -> bool:
    """SciPy's own `cg` takes twice as long, in temporaries and wrappers."""
    dot, axpy = scipy("linalg").get_blas_funcs(("dot", "axpy"), dtype=x.dtype)
    diagonal, A = matrix.diagonal(), for_many_products(matrix)
    weights = 1 / np.where(diagonal, diagonal, 1)
    goal = max(tolerance**2 * dot(b, b), float(np.finfo(x.dtype).tiny))
    r, p, before = b - A @ x, np.zeros_like(x), 1.0
    for _ in range(most_steps):
        if dot(r, r) <= goal:
            break
        z = weights * r
        rz = dot(r, z)
        p = axpy(p, z, a=rz / before)
        Ap = A @ p
        if not (rz and (curvature := dot(p, Ap)) and math.isfinite(alpha := rz / curvature)):
            break
        axpy(p, x, a=alpha)
        axpy(Ap, r, a=-alpha)
        before = rz
    return bool(dot(r, r) <= goal)
