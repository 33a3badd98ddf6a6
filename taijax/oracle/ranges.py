"""Arithmetic on all the results that the spec allows.

A scalar is a Python number where every implementation must get the same, and otherwise a `Range`. Floats are widened
as if by fast math [float.fast-math], so that a sum may be regrouped and a product fused.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from taijax.ir.ops import OPS, Typing
from taijax.refinterp import arithmetic
from taijax.refinterp.arithmetic import UNTYPED
from taijax.types.scalar import ScalarType, u1


class Range(NamedTuple):
    """One of floats with an infinite end also allows a NaN."""

    low: Any
    high: Any


ANY_FLOAT, EITHER = Range(-math.inf, math.inf), Range(0, 1)


def anything(dtype: ScalarType) -> Range:
    return ANY_FLOAT if dtype.is_float else Range(dtype.lowest, dtype.highest)


def ends(x: Any) -> tuple[Any, Any]:
    return x if type(x) is Range else (x, x)


def between(low: Any, high: Any) -> Any:
    return low if low == high or low != low else Range(low, high)


def hull(x: Any, y: Any) -> Any:
    (a, b), (c, d) = ends(x), ends(y)
    return ANY_FLOAT if a != a or c != c else between(min(a, c), max(b, d))


def magnitude(x: Any) -> Any:
    return max(-x.low, x.high) if type(x) is Range else abs(x)


def _may_be_nan(x: Any) -> bool:
    return not math.isfinite(x.high - x.low) if type(x) is Range else bool(x != x)


def _corners(function: Callable[..., Any], *operands: Any) -> tuple[Any, Any]:
    """The extremes of a function that is monotonic in each operand."""
    values = list(itertools.starmap(function, itertools.product(*(x if type(x) is Range else (x,) for x in operands))))
    return (math.nan, math.nan) if any(value != value for value in values) else (min(values), max(values))


def _absolute(x: Any) -> Any:
    low, high = ends(x)
    return between(max(low, -high, 0), max(-low, high))


@cache
def operation(op: str, result: ScalarType, source: ScalarType) -> Callable[..., Any]:
    """As the interpreter's, but an operand may be a `Range`."""
    exact = arithmetic.operation(op, result, source)
    if op == "select":
        return lambda condition, x, y: hull(x, y) if type(condition) is Range else x if condition else y
    if OPS[op].typing is Typing.COMPARE:
        return partial(_compared, op)
    if op in ("cast", "bit_cast"):
        return partial(_converted, op, exact, result)
    if source.is_float:
        return floats(source).operation(op)
    return partial(_on_integers, op, exact, result)


def _compared(op: str, x: Any, y: Any) -> Any:
    if _may_be_nan(x) or _may_be_nan(y):
        return EITHER
    if type(x) is not Range and type(y) is not Range:
        return int(UNTYPED[op](x, y))
    if op in ("eq", "ne"):
        (a, b), (c, d) = ends(x), ends(y)
        return int(op == "ne") if b < c or d < a else EITHER
    return between(*map(int, _corners(UNTYPED[op], x, y)))


def _converted(op: str, exact: Callable[..., Any], result: ScalarType, x: Any) -> Any:
    if type(x) is not Range:
        has_open_bits = op == "bit_cast" and isinstance(x, float) and not abs(x) > 0  # [float.signed-zero]
        return anything(result) if has_open_bits else exact(x)
    if op == "bit_cast" or _may_be_nan(x):
        return anything(result)
    if result is u1:
        return EITHER if x.low <= 0 <= x.high else 1
    if not (result.is_float or result.lowest <= int(x.low) <= int(x.high) <= result.highest):
        return anything(result)
    return between(exact(x.low), exact(x.high))


def _on_integers(op: str, exact: Callable[..., Any], dtype: ScalarType, *operands: Any) -> Any:
    x, y = operands[0], operands[-1]
    if type(x) is not Range and type(y) is not Range:
        is_open = dtype.is_signed and x == dtype.lowest and op == "abs"  # [op.lowest]
        return anything(dtype) if is_open or (dtype is u1 and op not in _DEFINED_ON_BITS) else exact(*operands)
    low, high = ends(y)
    if op in ("add", "sub", "mul", "neg", "min", "max") or (dtype is u1 and op in ("and", "or")):
        low, high = _corners(UNTYPED[op], *operands)
    elif op == "floordiv" and low > 0:
        low, high = _corners(int.__floordiv__, x, y)
    elif op == "shr" and low >= 0 and high < dtype.bits:
        low, high = _corners(int.__rshift__, x, y)
    elif op == "mod" and low > 0:
        low, high = 0, high - 1
    elif op == "and" and low >= 0:
        low = 0
    else:
        return anything(dtype)
    return between(low, high) if dtype.lowest <= low and high <= dtype.highest else anything(dtype)


_DEFINED_ON_BITS = frozenset({"add", "sub", "mul", "min", "max", "and", "or", "xor", "invert"})  # [type.bool]


class Floats:
    """The ops of one float type. Each result is widened by at least twice the error of a rounding."""

    def __init__(self, dtype: ScalarType) -> None:
        info = np.finfo(dtype.numpy)
        self.dtype, self.epsilon, self.tiny, self.largest = dtype, float(info.eps), float(info.tiny), float(info.max)
        fraction_bits = int(info.nmant) // 3
        self.unit, self.ceiling = 2.0**-fraction_bits, 2.0 ** (int(info.nmant) - fraction_bits - 1)

    def operation(self, op: str) -> Callable[..., Any]:
        written_out: Callable[..., Any] | None = getattr(self, f"_{op}", None)
        return written_out or partial(self.monotonic, op)

    def is_short(self, x: Any) -> bool:
        """Sums of numbers with so few digits are exact in any grouping."""
        return type(x) is not Range and abs(x) < self.ceiling and x % self.unit == 0

    def is_accurate(self, x: Any) -> bool:
        return type(x) is not Range or bool(x.high - x.low < math.sqrt(self.epsilon) * max(1, abs(x.high)))

    def widened(self, low: float, high: float, error: float) -> Range:
        error += self.tiny  # [float.subnormal]
        low, high = low - error, high + error
        return Range(low, high) if -self.largest <= low <= high <= self.largest else ANY_FLOAT

    def rounded(self, low: float, high: float, ulps: float) -> Range:
        return self.widened(low, high, ulps * self.epsilon * max(-low, high))

    def _add(self, x: Any, y: Any) -> Any:
        if x == 0 or y == 0:
            return y if x == 0 else x
        a, b = x if type(x) is Range else (x, x)
        c, d = y if type(y) is Range else (y, y)
        if a == b and c == d and self.is_short(a) and self.is_short(c):
            return a + c
        return self.widened(a + c, b + d, self.epsilon * (max(-a, b) + max(-c, d)))

    def _neg(self, x: Any) -> Any:
        return Range(-x.high, -x.low) if type(x) is Range else -x

    def _sub(self, x: Any, y: Any) -> Any:
        return self._add(x, self._neg(y))

    def _mul(self, x: Any, y: Any) -> Any:
        a, b = x if type(x) is Range else (x, x)
        c, d = y if type(y) is Range else (y, y)
        ac, ad, bc, bd = a * c, a * d, b * c, b * d
        if not math.isfinite(ac + bd):
            return ANY_FLOAT
        if x == 1 or y == 1 or x == 0 or y == 0:
            return y if x == 1 else x if y == 1 else 0.0
        if a == b and c == d and ac != 0 and self.is_short(ac) and self.is_short(a) and self.is_short(c):
            return ac
        return self.rounded(min(ac, ad, bc, bd), max(ac, ad, bc, bd), 1)

    _scale = _mul

    def _div(self, x: Any, y: Any) -> Any:
        low, high = ends(y)
        if not (self.tiny <= low <= high < math.inf or -math.inf < low <= high <= -self.tiny):
            return ANY_FLOAT
        if x == 0 or (low == high and abs(math.frexp(low)[0]) == 0.5):
            return self._mul(x, 1 / low)
        return self.rounded(*_corners(UNTYPED["div"], x, y), 3)

    def _floordiv(self, x: Any, y: Any) -> Any:
        return self.monotonic("floor", self._div(x, y))

    def _mod(self, x: Any, y: Any) -> Any:
        return self._sub(x, self._mul(y, self._floordiv(x, y)))

    def _abs(self, x: Any) -> Any:
        return ANY_FLOAT if _may_be_nan(x) else _absolute(x)

    def _powi(self, x: Any, n: Any) -> Any:
        if type(n) is Range or _may_be_nan(x):
            return ANY_FLOAT
        if n < 0:
            return self._div(1.0, self._powi(x, -n))
        if n < 2 or x == 0:
            return x if n else 1.0
        return self.rounded(*_corners(partial(_power, n), x if n % 2 else _absolute(x)), n)

    def _pow(self, x: Any, y: Any) -> Any:
        low, high = ends(x)
        if _may_be_nan(x) or _may_be_nan(y) or (low <= 0 and (type(x) is Range or type(y) is Range)):
            return ANY_FLOAT
        exponent = magnitude(y) * max(abs(math.log(abs(end) or 1)) for end in (low, high))  # It may go by `exp`.
        return self.rounded(*_corners(UNTYPED["pow"], x, y), 2 * OPS["pow"].ulps + exponent)

    def _atan2(self, y: Any, x: Any) -> Any:
        low, high = ends(y)
        return ANY_FLOAT if low <= 0 <= high and ends(x)[0] <= 0 else self.monotonic("atan2", y, x)

    def _tan(self, x: Any) -> Any:
        return self._div(self._sin(x), self._cos(x))

    def _sin(self, x: Any, op: str = "sin") -> Any:
        low, high = ends(x)
        middle = UNTYPED[op]((low + high) / 2)
        return self.widened(middle, middle, min(2, (high - low) / 2) + OPS[op].ulps * self.epsilon)

    def _cos(self, x: Any) -> Any:
        return self._sin(x, "cos")

    def _detach(self, x: Any, *_: Any) -> Any:
        return x

    _graft = _detach

    def _variation(self, x: Any) -> Any:
        return 0.0

    def monotonic(self, op: str, *operands: Any) -> Any:
        if any(map(_may_be_nan, operands)):
            return ANY_FLOAT
        low, high = _corners(UNTYPED[op], *operands)
        if OPS[op].ulps and not (low == high == 0 and operands[0] == 0):
            return self.rounded(low, high, OPS[op].ulps + 3)
        return between(low, high)


def _power(n: int, x: float) -> float:
    return arithmetic.power(x, n)


floats = cache(Floats)
