"""`ti.types.quant`. Its functions hide Python's `int` and `float`."""

from __future__ import annotations

import builtins
import math
from numbers import Integral, Real

from taijax.errors import TaichiTypeError, TaichiValueError, user_facing
from taijax.types.compound import resolve_scalar
from taijax.types.quantised import QuantFixed, QuantFloat, QuantInt
from taijax.types.scalar import SCALAR_TYPES, ScalarType, defaults, f32, f64

__all__ = ["fixed", "float", "int"]

_INTEGERS = tuple(dtype for dtype in SCALAR_TYPES if dtype.bits > 1 and not dtype.is_float)


def _count(name: str, bits: object, most: builtins.int) -> builtins.int:
    if not (isinstance(bits, Integral) and 1 <= builtins.int(bits) <= most):
        raise TaichiValueError(f"{name} must be an integer from 1 to {most}, not {bits!r}")
    return builtins.int(bits)


def _compute(name: str, given: object, default: ScalarType, allowed: tuple[ScalarType, ...]) -> ScalarType:
    dtype = default if given is None else resolve_scalar(given)
    if dtype not in allowed:
        raise TaichiTypeError(f"quant.{name} needs compute={' or '.join(map(str, allowed))}, not {dtype}")
    return dtype


@user_facing
def int(bits: builtins.int, signed: bool = True, compute: object = None) -> QuantInt:
    """An integer that wraps at `bits` bits."""
    default = defaults.integer if signed else defaults.unsigned
    return QuantInt(_count("bits", bits, 64), bool(signed), _compute("int", compute, default, _INTEGERS))


@user_facing
def fixed(
    bits: builtins.int,
    signed: bool = True,
    max_value: builtins.float = 1.0,
    compute: object = None,
    scale: builtins.float | None = None,
) -> QuantFixed:
    """A multiple of `scale`. Without one, the steps end just below `max_value`."""
    bits, signed = _count("bits", bits, 63), bool(signed)
    name, size = ("max_value", max_value) if scale is None else ("scale", scale)
    if not (isinstance(size, Real) and 0 < builtins.float(size) < math.inf):
        raise TaichiValueError(f"{name} must be a positive number, not {size!r}")
    step = builtins.float(size) / (1 << bits - signed if scale is None else 1)
    return QuantFixed(bits, signed, _compute("fixed", compute, defaults.real, (f32, f64)), step)


@user_facing
def float(exp: builtins.int, frac: builtins.int, signed: bool = True, compute: object = None) -> QuantFloat:
    """A float with `exp` bits of exponent, and `frac` bits for its digits and its sign."""
    exp, frac = _count("exp", exp, 8), _count("frac", frac, 23 + bool(signed))
    return QuantFloat(exp, frac, bool(signed), _compute("float", compute, defaults.real, (f32,)))
