"""Small systems of linear equations."""

import math
from typing import Any

from taijax.errors import TaichiTypeError
from taijax.frontend.expr import Expr, lower
from taijax.frontend.functions import Func
from taijax.frontend.intrinsics import select
from taijax.frontend.matrix import Vector
from taijax.frontend.scaling import reciprocal_size
from taijax.stdlib.jacobi import square_matrix
from taijax.types.scalar import promote


def solve(A: Any, b: Any, dt: object = None) -> Any:
    """The vector `x` with `A @ x = b`, for up to 6 unknowns, by elimination with partial pivoting.

    A pivot of zero gives NaN, and fails an assertion in debug mode. Rounding may hide it and give huge values instead.
    """
    A, b = square_matrix("ti.solve", A, range(1, 7), dt), Expr(lower(b))
    if b.get_shape() not in ((A.n,), (A.n, 1)):
        raise TaichiTypeError(f"ti.solve needs a vector of {A.n} components for this matrix, not {b.type}")
    dtype = promote(A.dtype, b.dtype) if dt is None else A.dtype
    equations = []
    for row, right in zip(A.cast(dtype), b.cast(dtype)._components()):
        factor = reciprocal_size(row)  # Pivots are chosen by size, so rows must be comparable.
        equations.append([entry * factor for entry in (*row, right)])
    x, is_singular = _eliminate(equations)
    _check(is_singular)
    return select(is_singular, Expr(lower(math.nan, dtype)), Vector(x))


def _eliminate(equations: list[list[Any]]) -> tuple[list[Any], Any]:
    """The unknowns, and whether a pivot was zero. An equation is its coefficients and then its right side."""
    if not equations:
        return [], False
    top, *rest = equations
    for i, row in enumerate(rest):
        swap = abs(row[0]) > abs(top[0])
        top, rest[i] = ([select(swap, x, y) for x, y in zip(*pair)] for pair in ((row, top), (top, row)))
    is_zero = top[0] == 0
    pivot, remainder = select(is_zero, 1, top[0]), top[-1]
    multiples = [row[0] / pivot for row in rest]
    known, is_singular = _eliminate([[x - k * y for x, y in zip(row[1:], top[1:])] for row, k in zip(rest, multiples)])
    for coefficient, value in zip(top[1:], known):
        remainder = remainder - coefficient * value
    return [remainder / pivot, *known], is_singular | is_zero


@Func
def _check(is_singular: Any) -> None:
    assert not is_singular, "the matrix given to ti.solve is singular"
