"""What each op means on arrays. `xp` is `numpy` or `jax.numpy`.

Every op is total: a lane whose operands have no defined result, or that is masked off, gets some value.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from taijax.types.scalar import ScalarType, u1, u8, unsigned

Array: TypeAlias = Any
"""A NumPy array or scalar, or a JAX array or tracer."""

_NUMPY = (np.generic, np.ndarray)
_ON_BOOLEANS = frozenset({"and", "or", "xor", "invert", "eq", "ne", "select", "cast", "bit_cast"})


def is_concrete(array: Array) -> bool:
    return isinstance(array, _NUMPY)


def namespace(*arrays: Array) -> Any:
    for array in arrays:
        if not is_concrete(array):
            return array.__array_namespace__()
    return np


def evaluate(op: str, result: ScalarType, source: ScalarType, *operands: Array) -> Array:
    """Apply `op`, whose first operand has type `source`."""
    xp = namespace(*operands)
    if source is u1 and op not in _ON_BOOLEANS:  # Arithmetic modulo 2.
        if op == "clz":
            return xp.invert(*operands)
        widened = (x.astype(np.uint8) if x.dtype == bool else x for x in operands)
        return (evaluate(op, u8, u8, *widened).astype(np.uint8) & 1).astype(bool)
    if op == "cast":
        return operands[0].astype(result.numpy)
    if op == "bit_cast":
        return operands[0].view(result.numpy)
    if op in ("sin", "cos") and xp is np:  # Its f32 forms are a digit off, which hashes magnify.
        return getattr(np, op)(operands[0].astype(np.float64)).astype(result.numpy)
    if op in _SAME_NAME_AS:
        return getattr(xp, _SAME_NAME_AS[op])(*operands)
    return _WRITTEN_OUT[op](xp, source, *operands)


_SAME_NAME_AS = {
    **{name: name for name in ("abs", "invert", "add", "sqrt", "exp", "log", "floor", "ceil", "pow")},
    **{name: name for name in ("sin", "cos", "tan", "tanh", "acos", "atan2")},
    **{"neg": "negative", "sub": "subtract", "mul": "multiply", "div": "divide", "select": "where"},
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "shl": "left_shift", "shr": "right_shift"},
}


def _opaque(xp: Any, x: Array, operand: Array) -> Array:
    """`operand`, for an op with `x` that must be rounded as written. (If `x` is NaN, so is the result.)

    XLA would multiply by a reciprocal, which makes 49.0 // 49.0 zero, and fuse a product into a
    subtraction, which makes 1.0 % 0.1 negative.
    """
    return operand if xp is np else xp.where(x == x, operand, x)


def _floordiv(xp: Any, dtype: ScalarType, x: Array, y: Array) -> Array:
    return xp.floor(x / _opaque(xp, x, y)) if dtype.is_float else xp.floor_divide(x, y)


def _mod(xp: Any, dtype: ScalarType, x: Array, y: Array) -> Array:
    return x - _opaque(xp, x, y * _floordiv(xp, dtype, x, y)) if dtype.is_float else xp.remainder(x, y)


def _raw_div(xp: Any, dtype: ScalarType, x: Array, y: Array) -> Array:
    return xp.floor_divide(x - xp.fmod(x, y), y)


def _extreme(xp: Any, beats: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
    """A NaN loses. The last select is one instruction, and a constant needs no other."""
    x, y = (y, x) if is_concrete(x) else (x, y)
    y = y if is_concrete(y) and (y == y).all() else xp.where(y == y, y, x)
    return xp.where(beats(x, y), x, y)


def _round(xp: Any, dtype: ScalarType, x: Array) -> Array:
    whole = xp.trunc(x)
    return xp.where(xp.abs(x - whole) >= 0.5, whole + xp.sign(x), whole)


def _powi(xp: Any, dtype: ScalarType, base: Array, exponent: Array) -> Array:
    one = dtype.numpy.type(1)
    known = is_concrete(exponent)
    count = namespace(exponent).abs(exponent).astype(f"u{exponent.dtype.itemsize}")
    product = None
    for bit in range(int(count.max() | 1).bit_length() if known else 8 * count.dtype.itemsize):
        is_set = (count >> bit) & 1 == 1
        times = base if product is None else product * base
        if not (known and is_set.ndim == 0):
            product = xp.where(is_set, times, one if product is None else product)
        elif is_set:
            product = times
        base = base * base
    product = one if product is None else product
    if not dtype.is_float or (known and exponent.min() >= 0):
        return product
    return xp.where(exponent < 0, one / product, product)


def _popcnt(xp: Any, dtype: ScalarType, x: Array) -> Array:
    return xp.bitwise_count(x.astype(unsigned(dtype).numpy)).astype(dtype.numpy)


def _clz(xp: Any, dtype: ScalarType, x: Array) -> Array:
    for step in range(dtype.bits.bit_length() - 1):
        x = x | (x >> (1 << step))  # Sets every bit below the highest one.
    return _popcnt(xp, dtype, ~x)


_WRITTEN_OUT: dict[str, Callable[..., Array]] = {
    "min": lambda xp, dtype, x, y: _extreme(xp, operator.lt, x, y) if dtype.is_float else xp.minimum(x, y),
    "max": lambda xp, dtype, x, y: _extreme(xp, operator.gt, x, y) if dtype.is_float else xp.maximum(x, y),
    "floordiv": _floordiv,
    "mod": _mod,
    "raw_div": _raw_div,
    "raw_mod": lambda xp, dtype, x, y: xp.fmod(x, y),
    "round": _round,
    "asin": lambda xp, dtype, x: xp.where(xp.abs(x) < 2.0**-30, x, xp.asin(x)),  # XLA's halves x, which may underflow.
    "powi": _powi,
    "popcnt": _popcnt,
    "clz": _clz,
    "scale": lambda xp, dtype, x, y: xp.where(x == 0, dtype.numpy.type(0), x * y),
    "detach": lambda xp, dtype, x: x,
    "variation": lambda xp, dtype, x: xp.zeros_like(x),
    "graft": lambda xp, dtype, x, y: x,
}


def identity(op: str, dtype: ScalarType) -> Array:
    """The operand with which an atomic op changes nothing."""
    if dtype.is_float:
        return dtype.numpy.type({"add": -0.0, "mul": 1.0}.get(op, np.nan))
    special = {"mul": 1, "min": dtype.highest, "max": dtype.lowest, "and": dtype.wrap(-1)}
    return dtype.numpy.type(special.get(op, 0))
