"""What the decompositions share: scaling, and rotations in a plane.

They have no branches, so every lane does the same work, and they scale the matrix first, so that tiny
and huge entries are as accurate as ordinary ones. Each root and division has a guard ahead of it rather than
a select after it, which would still leave a NaN in the gradient.
"""

from typing import Any

from taijax.errors import TaichiTypeError
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, lower
from taijax.frontend.intrinsics import one, select, sqrt
from taijax.frontend.scaling import constant, exponent, format_of, power_of_two, reciprocal_size
from taijax.types.compound import resolve_scalar
from taijax.types.scalar import f32, promote


def square_matrix(function: str, A: Any, sizes: range, dt: object) -> Any:
    """The checked argument, in the type to compute with: `dt` or else its own, and no narrower than `f32`."""
    current(function)
    A = Expr(lower(A))
    if A.get_shape() not in [(n, n) for n in sizes]:
        allowed = " to ".join(f"{n}x{n}" for n in sorted({sizes[0], sizes[-1]}))
        raise TaichiTypeError(f"{function} needs a square matrix, {allowed}, not {A.type}")
    return A.cast(promote(resolve_scalar(dt or (A.dtype if A.dtype.is_float else float)), f32))


def scaled(A: Any) -> tuple[Any, Any]:
    """`unit, size` with `A = unit * size` exactly, and the largest entry of `unit` near one."""
    e = exponent(A._components())
    return A * power_of_two(-e, A), power_of_two(e, A)


def limits(x: Any) -> tuple[Any, Any]:
    """The epsilon of the type of `x`, and a size below which a sum of squares may have lost terms to underflow."""
    info = format_of(x)
    return constant(info.eps, x), constant(info.tiny / info.eps, x)


def direction(x: Any, y: Any) -> tuple[Any, Any]:
    """The cosine and sine of the angle of (x, y), which is zero for the origin."""
    factor = reciprocal_size([x, y])
    x, y = x * factor, y * factor
    square = x * x + y * y
    is_null = square == 0
    inverse = one(square) / sqrt(select(is_null, 1, square))
    return select(is_null, 1, x * inverse), y * inverse


def jacobi_rotation(a: Any, b: Any, d: Any) -> tuple[Any, Any, Any]:
    """Cosine, sine and tangent of the smallest rotation that makes [[a, b], [b, d]] diagonal."""
    eps, underflow = limits(b)
    gap = a - d
    square = gap * gap + 4 * b * b
    # Rounding noise beside equal values would ask for a turn of 45 degrees, and add noise of its own.
    is_noise = square <= 4 * eps * eps * abs(a * d) + underflow
    reach = abs(gap) + sqrt(select(is_noise, 1, square))
    tangent = select(is_noise, 0, select(gap > 0, -2 * b, 2 * b)) / reach
    cosine = one(a) / sqrt(1 + tangent * tangent)
    return cosine, tangent * cosine, tangent


def turn(items: list[Any], p: int, q: int, c: Any, s: Any) -> None:
    items[p], items[q] = c * items[p] - s * items[q], s * items[p] + c * items[q]


def columns(M: Any) -> list[Any]:
    return [M[:, k] for k in range(M.m)]
