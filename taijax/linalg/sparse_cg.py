"""Conjugate gradients for a sparse matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from taijax.errors import user_facing
from taijax.linalg import operands
from taijax.linalg.compressed import Array, scipy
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
        matrix = square_csr_of(self.matrix)
        diagonal = matrix.diagonal()
        M = scipy("sparse").diags_array(1 / np.where(diagonal, diagonal, 1))
        x, info = scipy("sparse.linalg").cg(matrix, self._b, self._x0, rtol=self._tolerance, maxiter=self._most_steps, M=M)
        return x, not info
