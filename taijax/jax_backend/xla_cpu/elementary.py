"""Elementary functions of arrays, without branches. XLA:CPU's own call libm for each element.

Each is within the 4 ulps that `ir/ops.py` allows, for every operand, whether or not products are fused into sums.
A subnormal operand counts as zero, as it does elsewhere in XLA.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction

import jax
import numpy as np
from jax import lax
from numpy.polynomial import Chebyshev, Polynomial

from taijax.jax_backend.lane_ops import Array

_TURNS_PER_RADIAN = Fraction(0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410, 1 << 192)  # 1 / (2 pi)
_PIECE_BITS = 29  # An f32 times this many bits is exact in f64.
_HUGE_EXPONENT = 76  # Four pieces serve for the angles below this power of two, and another four for the rest.
_WIDEST_SQUARE = 0.67  # Of a reduced angle.
_WHOLE = 1.5 * 2**52  # Adding this to a whole f64 leaves that in the low bits.


@functools.cache
def _fit(function: Callable[[Array], Array], low: float, high: float, degree: int) -> list[float]:
    """The coefficients, highest first, of the polynomial that meets `function` at the Chebyshev points."""
    series = Chebyshev.interpolate(function, degree, (low, high))
    return [float(term) for term in series.convert(kind=Polynomial).coef[::-1]]


def _polynomial(x: Array, terms: list[float]) -> Array:
    return functools.reduce(lambda total, term: total * x + term, terms[1:], terms[0])


@functools.cache
def _odd_terms(function: Callable[[Array], Array], widest_square: float, degree: int) -> list[float]:
    return _fit(lambda square: (function(np.sqrt(square)) / np.sqrt(square) - 1) / square, 0, widest_square, degree)


def _odd(function: Callable[[Array], Array], x: Array, square: Array, widest_square: float, degree: int) -> Array:
    """An odd function with a slope of one at zero. The first term is added last, so it is rounded only once."""
    return x + (x * square) * _polynomial(square, _odd_terms(function, widest_square, degree))


def _where(condition: Array, chosen: Array, other: Array, dtype: type = np.float32) -> Array:
    """Of arrays or numbers. `jnp.where` takes several times as long to trace."""
    arms = (lax.full(condition.shape, arm, dtype) if isinstance(arm, int | float) else arm for arm in (chosen, other))
    return lax.select(condition, *arms)


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, f"i{x.dtype.itemsize}")


def _from_bits(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, f"f{bits.dtype.itemsize}")


def _flipped(x: Array, bits: Array) -> Array:
    """Negated where the top one of `bits` is set."""
    return _from_bits(_bits(x) ^ (bits & -(2**31)))


def _nearest(x: Array) -> Array:
    return lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)


@functools.cache
def _pieces(exponent: int) -> list[float]:
    """Four parts of 1 / (2 pi), less the bits that only add whole turns to an f32 of at least `2**exponent`.

    The first gives turns, and the others quarter turns.
    """
    period = Fraction(2) ** (23 - exponent)
    rest, pieces = _TURNS_PER_RADIAN - round(_TURNS_PER_RADIAN / period) * period, []
    for _ in range(3):
        unit = Fraction(2) ** (math.frexp(rest)[1] - _PIECE_BITS)
        pieces.append(round(rest / unit) * unit)
        rest -= pieces[-1]
    return [float(pieces[0]), *(float(4 * piece) for piece in (*pieces[1:], rest))]


def _reduced(x: Array) -> tuple[Array, Array]:
    """`abs(x)` as a count of quarter turns, right in its last two bits, and an angle of up to about half of one.

    All products but the last are exact, so the whole turns cancel without error however large `x` is.
    """
    size = lax.abs(x).astype(np.float64)
    is_huge = _bits(size) >= (1023 + _HUGE_EXPONENT) << 52  # LLVM would compare floats as f32, and widen the mask.
    pairs = zip(_pieces(_HUGE_EXPONENT), _pieces(0))
    turns, high, middle, low = (size * _where(is_huge, *pair, dtype=np.float64) for pair in pairs)
    high += (turns - _nearest(turns)) * 4
    count = _nearest(high + middle)
    angle = (high - count + middle + low) * (math.pi / 2)
    return _bits(count + _WHOLE).astype(np.int32), angle.astype(np.float32)


def _cosine_tail(square: Array) -> Array:
    return (np.cos(np.sqrt(square)) - 1) / square


def _sine(quarters: Array, angle: Array) -> Array:
    square = angle * angle
    sine = _odd(np.sin, angle, square, _WIDEST_SQUARE, 2)
    cosine = 1 + square * _polynomial(square, _fit(_cosine_tail, 0, _WIDEST_SQUARE, 3))
    return _flipped(_where(quarters & 1 == 0, sine, cosine), quarters << 30)


def sin(x: Array) -> Array:
    return _flipped(_sine(*_reduced(x)), _bits(x))


def cos(x: Array) -> Array:
    quarters, angle = _reduced(x)
    return _sine(quarters + 1, angle)


def tan(x: Array) -> Array:
    quarters, angle = _reduced(x)
    tangent = _odd(np.tan, angle, angle * angle, _WIDEST_SQUARE, 6)
    return _flipped(_where(quarters & 1 == 0, tangent, -1 / tangent), _bits(x))


def _arcsine(x: Array) -> tuple[Array, Array]:
    """Whether `abs(x)` is over a half; and if so half of its arccosine, or else its arcsine."""
    size = lax.abs(x)
    is_steep = size > 0.5
    square = _where(is_steep, (1 - size) * 0.5, size * size)
    return is_steep, _odd(np.arcsin, _where(is_steep, lax.sqrt(square), size), square, 0.25, 4)


def asin(x: Array) -> Array:
    is_steep, angle = _arcsine(x)
    return _flipped(_where(is_steep, math.pi / 2 - 2 * angle, angle), _bits(x))


def acos(x: Array) -> Array:
    is_steep, angle = _arcsine(x)
    signed = _flipped(angle, _bits(x))
    return _where(is_steep, _where(x < 0, math.pi, 0) + 2 * signed, math.pi / 2 - signed)


def atan2(y: Array, x: Array) -> Array:
    rise, run = lax.abs(y), lax.abs(x)
    is_steep = rise > run
    slope = _where(is_steep, run, rise) / _where(is_steep, rise, run)
    angle = _odd(np.arctan, slope, slope * slope, 1, 8)
    angle = _where(rise == run, _where(run == 0, 0, math.pi / 4), angle)  # Both may be zero, or infinite.
    angle = _where(is_steep, math.pi / 2 - angle, angle)
    return _flipped(_where(_bits(x) < 0, math.pi - angle, angle), _bits(y))


def _split(x: Array) -> tuple[Array, Array]:
    """A whole number and a small ratio, both f64, such that `log(x) = whole * log(2) + 2 * atanh(ratio)`.

    Where the logarithm is not finite, it is `whole`.
    """
    limits = np.finfo(x.dtype)
    root_half = np.array(math.sqrt(0.5), x.dtype).view(f"i{x.dtype.itemsize}").item()
    exponent = (_bits(x) - root_half) >> limits.nmant
    mantissa = _from_bits(_bits(x) - (exponent << limits.nmant)).astype(np.float64)
    whole = _where(x < math.inf, exponent.astype(np.int32).astype(x.dtype), x)
    whole = _where(x < limits.tiny, -math.inf, whole, x.dtype)
    return whole.astype(np.float64), (mantissa - 1) / (mantissa + 1)


def wide_log(x: Array) -> Array:
    whole, ratio = _split(x)
    square = ratio * ratio
    tail = _polynomial(square, [2 / k for k in range(21, 1, -2)])  # Taylor's series: a fit in f64 is too rough.
    return _where(x < 0, math.nan, whole * math.log(2) + (ratio + ratio + ratio * square * tail), np.float64)


def _log2_series(square: Array) -> Array:
    return np.arctanh(np.sqrt(square)) / np.sqrt(square) * (2 / math.log(2))


def _log2(size: Array) -> Array:
    """Of an f32, in f64, to about 30 bits."""
    whole, ratio = _split(size)
    return whole + ratio * _polynomial(ratio * ratio, _fit(_log2_series, 0, 0.0295, 3))


def _exp2(wide: Array) -> Array:
    """Of an f64, to about 28 bits before it is rounded to f32."""
    wide = _where(lax.abs(wide) > 200, _where(wide > 0, 200, -200, np.float64), wide)
    whole = _nearest(wide)
    scale = _from_bits(_bits(whole + (_WHOLE + 1023)) << 52)
    return (_polynomial(wide - whole, _fit(np.exp2, -0.5, 0.5, 6)) * scale).astype(np.float32)


def power(x: Array, y: Array) -> Array:
    """The spare bits of f64 make it exact wherever the true result is an f32, as in `10.0 ** 2.0`."""
    size = lax.abs(x)
    result = _exp2(y.astype(np.float64) * _log2(size))
    is_whole, half = lax.floor(y) == y, y * 0.5
    result = _where(is_whole & (lax.floor(half) != half), _flipped(result, _bits(x)), result)
    result = _where(~is_whole & (x < 0) & (size < math.inf), math.nan, result)
    return _where((y == 0) | (x == 1) | ((size == 1) & (lax.abs(y) == math.inf)), 1, result)


FUNCTIONS: dict[tuple[str, str], Callable[..., Array]] = {
    **{(function.__name__, "float32"): jax.jit(function) for function in (sin, cos, tan, asin, acos, atan2)},
    ("pow", "float32"): jax.jit(power),
    ("log", "float64"): jax.jit(wide_log),
}
"""By primitive and type, for operands of one shape. With `jit`, many calls are traced and lowered only once."""

PLAIN_EXPONENTS = (-1, 0.5, 1, 2)
"""The constants for which the compilers turn `pow` into something cheaper still."""
