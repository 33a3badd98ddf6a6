"""The slope of each op, on Python numbers. The vectoriser has its own rules, written independently."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from taijax.refinterp.arithmetic import UNTYPED, divide, power

_sqrt, _log, _sin, _cos = (UNTYPED[name] for name in ("sqrt", "log", "sin", "cos"))


def chained(incoming: float, slope: float) -> float:
    """Nothing flows from zero, even through an infinite slope."""
    return incoming * slope if incoming else 0.0


def _winner(first_wins: bool) -> tuple[float | None, float | None]:
    return (1.0, None) if first_wins else (None, 1.0)


def _arcsine(x: float) -> float:
    return divide(1, _sqrt((1 - x) * (1 + x)))


def _angle(y: float, x: float) -> tuple[float, float]:
    length = math.hypot(x, y)
    return divide(divide(x, length), length), divide(divide(-y, length), length)


SLOPES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "neg": lambda result, x: (-1.0,),
    "abs": lambda result, x: (math.copysign(1, x) if abs(x) > 0 else None,),
    "add": lambda result, x, y: (1.0, 1.0),
    "sub": lambda result, x, y: (1.0, -1.0),
    "mul": lambda result, x, y: (y, x),
    "scale": lambda result, x, y: (y, x),
    "div": lambda result, x, y: (divide(1, y), -divide(result, y)),
    "mod": lambda result, x, y: (1.0, round(divide(result - x, y), 0)),
    "min": lambda result, x, y: _winner(x < y or math.isnan(y)),
    "max": lambda result, x, y: _winner(x > y or math.isnan(y)),
    "select": lambda result, condition, x, y: (None, *_winner(condition)),
    "exp": lambda result, x: (result,),
    "log": lambda result, x: (divide(1, x),),
    "sqrt": lambda result, x: (divide(1, 2 * result),),
    "sin": lambda result, x: (_cos(x),),
    "cos": lambda result, x: (-_sin(x),),
    "tan": lambda result, x: (divide(1, _cos(x) ** 2),),
    "tanh": lambda result, x: ((1 - result) * (1 + result),),
    "asin": lambda result, x: (_arcsine(x),),
    "acos": lambda result, x: (-_arcsine(x),),
    "atan2": lambda result, y, x: _angle(y, x),
    "pow": lambda result, x, y: (chained(y, power(x, y - 1)), chained(result, _log(x))),
    "powi": lambda result, x, n: (chained(n, power(x, n - 1)), None),
    "variation": lambda result, x: (1.0,),
    "cast": lambda result, x: (1.0,),
    "bit_cast": lambda result, x: (1.0,),
}
"""From a float result and the operands to a slope for each operand, or `None` where it plays no part."""
