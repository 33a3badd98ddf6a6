"""Replacements for primitives that XLA:CPU does not vectorise."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.xla_cpu import elementary
from taijax.jax_backend.xla_cpu.graph import Step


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
    if name == "pow" and step.inputs[1].is_literal and step.inputs[1].constant in elementary.PLAIN_EXPONENTS:
        return None
    if function := elementary.FUNCTIONS.get((name, first.dtype.name)):
        return lambda *operands: function(*jnp.broadcast_arrays(*operands))
    if name in ("div", "rem") and first.dtype == np.int32 and not step.inputs[1].is_literal:
        return _quotient if name == "div" else lambda x, y: x - y * _quotient(x, y)
    if name == "reduce_or" and first.dtype == bool and first.ndim == 1 and first.size % 8 == 0 and first.size <= 256:
        return _any
    return None
