"""`ti.linalg`: sparse matrices, and solvers for linear systems. SciPy is imported when it is first needed."""

from taijax.linalg.matrixfree_cg import LinearOperator, MatrixFreeBICGSTAB, MatrixFreeCG
from taijax.linalg.sparse_cg import SparseCG
from taijax.linalg.sparse_matrix import SparseMatrix, SparseMatrixBuilder
from taijax.linalg.sparse_solver import SparseSolver

# fmt: off
__all__ = [
    "LinearOperator", "MatrixFreeBICGSTAB", "MatrixFreeCG", "SparseCG", "SparseMatrix", "SparseMatrixBuilder",
    "SparseSolver",
]
