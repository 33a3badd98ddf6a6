"""Derivatives for the decompositions, whose own arithmetic has none that is right at repeated values.

A matrix's *variation* is zero, but has the matrix's derivative. In the computed basis it is added to the diagonal,
and two sweeps of infinitely small rotations turn it away again. That is exact up to third derivatives.

Values that are nearer than a `Gap` are first moved apart, so the derivatives are those at a matrix that near.
Where the whole computation is smooth, the large terms that this gives cancel. They need f64 to do so, and `graft` has
the rest of the kernel's derivative taken in that type.
"""

import itertools
from typing import Any

from taijax.frontend import intrinsics
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr
from taijax.frontend.matrix import Matrix
from taijax.frontend.operand import apply
from taijax.ir import nodes as ir
from taijax.stdlib.jacobi import columns, turn
from taijax.types.scalar import f64

_GAP = 2.0**-26  # Of a matrix whose entries are near one. The error of moving that far equals that of rounding.


def detach(x: Any) -> Any:
    return apply("detach", x)


def graft(value: Any, carrier: Any) -> Any:
    return Expr(current().emit(ir.Apply, value.type, "graft", (value.value, carrier.value)))


def _moved_apart(ascending: list[Any]) -> list[Any]:
    gap = Expr(ir.Gap(f64, _GAP))
    return list(itertools.accumulate((x.cast(f64) for x in ascending), lambda low, x: intrinsics.max(x, low + gap)))


def _followed(A: Any, u: list[Any], values: list[Any], v: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    """From the columns and the values of `detach(A) = U S V^T` to those of `A`. If `u is v`, it is symmetric."""
    is_symmetric, span = u is v, range(A.n)
    u, v = ([column.cast(f64) for column in basis] for basis in (u, v))
    half = f64(0.5)
    diagonal = Matrix([[values[i] if i == j else f64(0.0) for j in span] for i in span])
    M = diagonal + Matrix.rows(u) @ apply("variation", A).cast(f64) @ Matrix.cols(v)
    for p, q in 2 * list(itertools.combinations(span, 2)):
        together = (M[p, q] + M[q, p]) / (M[p, p] - M[q, q]) * half
        opposed = 0 if is_symmetric else (M[q, p] - M[p, q]) / (M[p, p] + M[q, q]) * half
        for basis, angle in (v, together - opposed), (u, together + opposed):
            parts = columns(M)
            for items in parts, basis:
                turn(items, p, q, 1 - angle * angle * half, -angle)
            M = Matrix.rows(parts)
    return u, [M[k, k] for k in span], v


def differentiable_svd(A: Any, U: Any, S: Any, V: Any) -> tuple[Any, Any, Any]:
    """`U, S, V` are those of `detach(A)`."""
    span = range(A.n)
    sizes = _moved_apart([abs(S[k, k]) for k in reversed(span)])[::-1]
    u, s, v = _followed(A, columns(U), [intrinsics.select(S[k, k] < 0, -x, x) for k, x in enumerate(sizes)], columns(V))
    diagonal = Matrix([[graft(S[i, i], s[i]) if i == j else S[i, j] for j in span] for i in span])
    return graft(U, Matrix.cols(u)), diagonal, graft(V, Matrix.cols(v))


def differentiable_eigen(A: Any, values: list[Any], vectors: list[Any]) -> tuple[list[Any], list[Any]]:
    """The values, which ascend, and the vectors are those of `detach(A)`."""
    _, w, v = _followed(A, vectors, _moved_apart(values), vectors)
    return list(map(graft, values, w)), list(map(graft, vectors, v))
