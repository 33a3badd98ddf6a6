"""Powers of two that bring floats near one. Multiplying by them rounds nothing.

These take Python floats or run-time scalars.
"""

import math
from typing import Any

import numpy as np

from taijax.frontend.expr import Expr, lower
from taijax.frontend.intrinsics import bit_cast, select
from taijax.frontend.operand import apply, fold
from taijax.types.scalar import f16, f32, f64, i16, i32, i64

WORDS = {f16: i16, f32: i32, f64: i64}


def format_of(x: Any) -> Any:
    return np.finfo(x.dtype.numpy if isinstance(x, Expr) else float)


def constant(value: Any, like: Any) -> Any:
    """A float of the type of `like`. A bare literal would be rounded to the default type first."""
    return Expr(lower(float(value), like.dtype)) if isinstance(like, Expr) else float(value)


def exponent(values: list[Any]) -> Any:
    """The binary exponent of the largest value, held to where `2 ** e` and `2 ** -e` are both normal numbers."""
    info = format_of(values[0])
    bias = info.maxexp - 1
    if isinstance(values[0], Expr):
        word = WORDS[values[0].dtype]
        mask = Expr(lower(word.highest, word))
        biased = fold("max", (bit_cast(value, word) & mask for value in values)) >> info.nmant
    else:
        largest = max(map(abs, values))
        biased = math.frexp(largest)[1] - 1 + bias if largest >= info.tiny else 0
    return select(biased == 0, 0, apply("min", biased - bias, bias - 1))


def power_of_two(e: Any, like: Any) -> Any:
    if not isinstance(e, Expr):
        return 2.0**e
    info = format_of(like)
    return bit_cast((e + (info.maxexp - 1)).cast(WORDS[like.dtype]) << info.nmant, like.dtype)


def reciprocal_size(values: list[Any]) -> Any:
    """The factor that brings the largest value near one."""
    return power_of_two(-exponent(values), values[0])
