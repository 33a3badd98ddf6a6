"""Replacements for primitives that XLA:CPU does not vectorise."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.xla_cpu.graph import Step

_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410  # 2**192 / (2 pi)
_PIECE_BITS = 29  # An f32 times this many bits is exact in f64.
_PIECES = [
    math.ldexp(_TURNS_PER_RADIAN >> 192 - end & (1 << _PIECE_BITS) - 1, -end) for end in range(29, 146, _PIECE_BITS)
]
_REST = math.ldexp(_TURNS_PER_RADIAN & (1 << 192 - 145) - 1, -192)
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 7)]


def _fraction(x: Array) -> Array:
    return x - lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)


def _sine(x: Array, is_cosine: bool) -> Array:
    """XLA calls libm for each element. This finds the angle in turns exactly, however large it is,
    folds it into a quarter turn either side of zero, and sums the Taylor series there."""
    wide = x.astype(np.float64)
    turns = _fraction(_fraction(wide * _PIECES[0]) + _fraction(wide * _PIECES[1]))
    for piece in _PIECES[2:]:
        turns += _fraction(wide * piece)
    turns = _fraction(turns + wide * _REST)
    size = jnp.abs(turns)
    folded = 0.25 - size if is_cosine else jnp.where(size > 0.25, jnp.copysign(0.5, turns) - turns, turns)
    angle = (folded * math.tau).astype(np.float32)
    square = angle * angle
    series = functools.reduce(lambda total, term: total * square + term, reversed(_SINE))
    sine = angle + angle * (square * series)
    return sine if is_cosine else jnp.where(x == 0, x, sine)  # Keeps the sign of zero.


def _quotient(x: Array, y: Array) -> Array:
    """Processors divide floats many at a time, but not integers. In f64 the whole part comes out exact."""
    divisor = jnp.where(x == 0, 1, y)  # XLA would multiply by the inexact reciprocal of a uniform one.
    return jnp.where(y == -1, -x, (x.astype(np.float64) / divisor.astype(np.float64)).astype(np.int32))


def _any(mask: Array) -> Array:
    """Eight lanes at a time."""
    words = lax.bitcast_convert_type(mask.astype(np.uint8).reshape(-1, 8), np.uint64)
    return lax.reduce_or(words, (0,)) != 0


def blended(selected: Array, zero: Array) -> Array:
    """The result of a select, disguised. When one is stored over its own operand LLVM makes a masked
    store of it, which on AMD's processors takes several times as long as a blend and a plain store."""
    return selected if selected.size == 1 else disguised(selected, zero)


def disguised(array: Array, zero: Array) -> Array:
    """The same bits, but the compilers cannot tell where they came from."""
    if array.dtype.itemsize < 4:
        return array
    bits = np.dtype(f"u{array.dtype.itemsize}")
    return lax.bitcast_convert_type(lax.bitcast_convert_type(array, bits) ^ zero.astype(bits), array.dtype)


def replacement(step: Step) -> Callable[..., Array] | None:
    if not step.inputs or step.inputs[-1].aval.size * step.inputs[0].aval.size <= 1:
        return None
    name, first = step.name, step.inputs[0].aval
    if name in ("sin", "cos") and first.dtype == np.float32:
        return functools.partial(_sine, is_cosine=name == "cos")
    if name in ("div", "rem") and first.dtype == np.int32 and not step.inputs[1].is_literal:
        return _quotient if name == "div" else lambda x, y: x - y * _quotient(x, y)
    if name == "reduce_or" and first.dtype == bool and first.ndim == 1 and first.size % 8 == 0 and first.size <= 256:
        return _any
    return None
