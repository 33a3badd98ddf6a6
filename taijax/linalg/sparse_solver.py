"""The direct solver."""

from __future__ import annotations

from typing import Any

from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.linalg import operands
from taijax.linalg.compressed import Csr
from taijax.linalg.factorisation import Solve, Unsolvable, factorised
from taijax.linalg.sparse_matrix import SparseMatrix, square_csr_of
from taijax.runtime.options import one_of
from taijax.types.scalar import f32, from_numpy


class SparseSolver:
    """Factors a matrix once, and solves for any number of right-hand sides.

    "LLT" is for a positive definite matrix and "LDLT" for a symmetric one: both read only the lower triangle.
    "LU" takes any. The solver orders the unknowns itself, whatever `ordering` says.
    """

    @user_facing
    def __init__(self, dtype: object = f32, solver_type: str = "LLT", ordering: str = "AMD") -> None:
        one_of("ordering", ordering, ("AMD", "COLAMD"))
        self.dtype, self._kind = operands.float_type(dtype), one_of("solver_type", solver_type, ("LLT", "LDLT", "LU"))
        self.matrix: SparseMatrix | None = None
        self._solve: Solve | None = None
        self._size, self._failure = 0, ""

    def _take(self, matrix: SparseMatrix) -> Csr:
        csr = square_csr_of(matrix)
        if (dtype := from_numpy(csr.dtype)) is not self.dtype:
            raise TaichiValueError(f"the solver's dtype is {self.dtype}, but the matrix's is {dtype}")
        self.matrix, self._size, self._solve, self._failure = matrix, matrix.n, None, ""
        return csr

    @user_facing
    def analyze_pattern(self, sparse_matrix: SparseMatrix) -> None:
        """Only checks the matrix: `factorize` analyses each pattern that is new to it."""
        self._take(sparse_matrix)

    @user_facing
    def factorize(self, sparse_matrix: SparseMatrix) -> None:
        """If the matrix cannot be factored, `info` is false and `solve` says why."""
        try:
            self._solve = factorised(self._take(sparse_matrix), self._kind)
        except Unsolvable as error:
            self._failure = error.cause

    compute = factorize

    @user_facing
    def solve(self, b: Any) -> Any:
        """An ndarray gives an ndarray; a field or a NumPy array gives a NumPy array."""
        if self._failure:
            raise Unsolvable(self._failure)
        if self._solve is None:
            raise TaichiRuntimeError("the solver has no factors: call compute() or factorize() before solve()")
        return operands.answer(self._solve, "b", b, self._size, self.dtype)

    def info(self) -> bool:
        """False if the last matrix could not be factored."""
        return not self._failure
