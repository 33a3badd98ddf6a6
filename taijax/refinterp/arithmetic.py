"""What each op means, on Python numbers. The op `name` follows the spec's rule `op.name`.

An op is computed in Python's unbounded integers or in doubles, and `fit` then wraps or rounds the
result to its type. A double has more than twice the digits of an f32, so for the basic operations
rounding twice gives the correctly rounded result.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from taijax.ir.nodes import Scalar
from taijax.refinterp.mistakes import Undefined, written
from taijax.types.scalar import SCALAR_TYPES, ScalarType, f64, u1

_FORMATS = {dtype: struct.Struct(dtype.numpy.char) for dtype in SCALAR_TYPES}


def evaluate(op: str, result: ScalarType, source: ScalarType, *operands: Scalar) -> Scalar:
    """Apply `op`, whose first operand has type `source`."""
    return operation(op, result, source)(*operands)


@cache
def operation(op: str, result: ScalarType, source: ScalarType) -> Callable[..., Scalar]:
    """`op` as a function of its operands, of which the first has type `source`."""
    if op == "cast":
        return lambda x: cast(x, source, result)
    if op == "bit_cast":
        return lambda x: _FORMATS[result].unpack(_FORMATS[source].pack(x))[0]
    exact = partial(TYPED[op], source) if op in TYPED else UNTYPED[op]
    return lambda *operands: fit(exact(*operands), result)


def fit(value: Any, dtype: ScalarType) -> Scalar:
    """Wrap an integer, or round a float to nearest even."""
    if not dtype.is_float:
        return dtype.wrap(value)
    if dtype is f64:
        return float(value)
    narrow = _FORMATS[dtype]
    try:
        rounded: float = narrow.unpack(narrow.pack(value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)
    return rounded


def cast(value: Scalar, source: ScalarType, target: ScalarType) -> Scalar:
    if target is u1:
        return int(value != 0)
    if source.is_float and not target.is_float:
        if not (math.isfinite(value) and target.lowest <= int(value) <= target.highest):
            raise Undefined("op.cast-range", f"{written([value], source)} does not fit in {target}")
        return int(value)
    if isinstance(value, int) and target.is_float and target is not f64:
        return fit(_round_to_odd(value), target)
    return fit(value, target)


def _round_to_odd(integer: int) -> float:
    """A double that rounds to a narrower float just as `integer` would, however many digits it has."""
    excess = max(0, integer.bit_length() - 53)
    kept, lost = divmod(abs(integer), 1 << excess)
    return math.copysign((kept | (lost != 0)) << excess, integer)


# Floats. Python raises where IEEE 754 gives an infinity or a NaN.


def _ieee(function: Callable[[float], float]) -> Callable[[float], float]:
    def total(x: float) -> float:
        try:
            return function(x)
        except ValueError:
            return math.nan
        except OverflowError:
            return math.inf

    return total


def divide(x: float, y: float) -> float:
    return x / y if y != 0 else x * math.copysign(math.inf, y)


def power(x: float, y: float) -> float:
    try:
        return math.pow(x, y)
    except (OverflowError, ValueError):
        if x < 0 and y % 1 != 0:
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf


def _to_whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


floor = _to_whole(math.floor)


def _nearest_magnitude(x: float) -> int:
    fraction, whole = math.modf(abs(x))
    return int(whole) + (fraction >= 0.5)


# Ops that depend on their operands' type.


def _divisor(x: Scalar, y: Scalar) -> Scalar:
    if y == 0:
        raise Undefined("op.zero-divisor", f"integer division by zero, with dividend {x}")
    return y


def floordiv(dtype: ScalarType, x: Scalar, y: Scalar) -> Scalar:
    return floor(fit(divide(x, y), dtype)) if dtype.is_float else x // _divisor(x, y)


def mod(dtype: ScalarType, x: Scalar, y: Scalar) -> Scalar:
    return x - fit(y * floordiv(dtype, x, y), dtype)


def raw_div(x: Scalar, y: Scalar) -> Scalar:
    quotient = abs(x) // abs(_divisor(x, y))
    return quotient if (x < 0) == (y < 0) else -quotient


def _shift_count(dtype: ScalarType, count: int) -> int:
    if not 0 <= count < dtype.bits:
        raise Undefined("op.shift-range", f"a value of type {dtype} cannot be shifted by {count}")
    return count


def powi(dtype: ScalarType, base: Scalar, exponent: int) -> Scalar:
    """Square and multiply from the lowest bit up, rounding at each step."""
    if exponent < 0:
        if not dtype.is_float:
            raise Undefined("op.negative-power", f"an integer cannot be raised to the negative power {exponent}")
        return divide(1.0, powi(dtype, base, -exponent))
    product: Scalar = 1
    while exponent:
        if exponent & 1:
            product = fit(product * base, dtype)
        base, exponent = fit(base * base, dtype), exponent >> 1
    return product


def _bits(dtype: ScalarType, x: int) -> int:
    return x & (1 << dtype.bits) - 1


TYPED: dict[str, Callable[..., Scalar]] = {
    "floordiv": floordiv,
    "mod": mod,
    "powi": powi,
    "shl": lambda dtype, x, count: x << _shift_count(dtype, count),
    "shr": lambda dtype, x, count: x >> _shift_count(dtype, count),
    "popcnt": lambda dtype, x: _bits(dtype, x).bit_count(),
    "clz": lambda dtype, x: dtype.bits - _bits(dtype, x).bit_length(),
}

UNTYPED: dict[str, Callable[..., Scalar]] = {
    **{name: getattr(operator, name) for name in ("neg", "abs", "add", "sub", "mul", "xor")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: _ieee(getattr(math, name)) for name in ("sqrt", "exp", "sin", "cos", "tan", "asin", "acos")},
    "invert": lambda x: ~int(x),  # A u1 read from an array is a `bool`.
    "and": operator.and_,
    "or": operator.or_,
    "div": divide,
    "raw_div": raw_div,
    "raw_mod": lambda x, y: x - y * raw_div(x, y),
    "pow": power,
    "log": _ieee(lambda x: math.log(x) if x != 0 else -math.inf),
    "tanh": math.tanh,
    "atan2": math.atan2,
    "floor": floor,
    "ceil": _to_whole(math.ceil),
    "round": _to_whole(_nearest_magnitude),  # Halves go away from zero.
    "min": lambda x, y: x if x < y or y != y else y,  # A NaN is ignored.
    "max": lambda x, y: x if x > y or y != y else y,
    "select": lambda condition, x, y: x if condition else y,
    "scale": lambda x, y: x * y if x != 0 else 0.0,
    "detach": lambda x: x,
    "variation": lambda x: 0.0,
    "graft": lambda x, y: x,
}
