"""What operators cannot spell, for a kernel's values and for NumPy's and JAX's arrays alike."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from taijax.frontend import intrinsics
from taijax.frontend.expr import Expr, lower
from taijax.runtime import foreign, program
from taijax.types.scalar import ScalarType, from_numpy, u32, u64

Number: TypeAlias = Any
"""An `Expr`, or a scalar or an array of NumPy or JAX."""


def holder(bits: int) -> ScalarType:
    """The type in which so many bits are worked on."""
    return u32 if bits <= 32 else u64


def ones(bits: int) -> int:
    return (1 << bits) - 1


def like(x: Number, value: float) -> Number:
    """A constant of the type of `x`. An integer wraps."""
    dtype = x.dtype if isinstance(x, Expr) else from_numpy(x.dtype)
    value = value if dtype.is_float else dtype.wrap(int(value))
    return Expr(lower(value, dtype)) if isinstance(x, Expr) else dtype.numpy.type(value)


def cast(x: Number, dtype: ScalarType) -> Number:
    return x.cast(dtype) if isinstance(x, Expr) else x.astype(dtype.numpy, copy=False)


def bit_cast(x: Number, dtype: ScalarType) -> Number:
    return intrinsics.bit_cast(x, dtype) if isinstance(x, Expr) else x.view(dtype.numpy)


def select(condition: Number, then: Number, otherwise: Number) -> Number:
    """An arm may be a Python integer."""
    if isinstance(condition, Expr):
        return intrinsics.select(condition, then, otherwise)
    return library(condition, then, otherwise).where(condition, then, otherwise)


def minimum(x: Number, y: Number) -> Number:
    return intrinsics.min(x, y) if isinstance(x, Expr) else library(x, y).minimum(x, y)


def maximum(x: Number, y: Number) -> Number:
    return intrinsics.max(x, y) if isinstance(x, Expr) else library(x, y).maximum(x, y)


def nearest(x: Number) -> Number:
    """Halves go away from zero, as `ti.round` takes them in a kernel."""
    if isinstance(x, Expr):
        return intrinsics.round(x)
    xp = library(x)
    return select(abs(xp.fmod(x, 1)) == 0.5, xp.trunc(x) + xp.sign(x), xp.rint(x))


def library(*arrays: Number) -> Any:
    return program.import_with_jax("jax.numpy") if any(map(foreign.is_jax, arrays)) else np


@contextlib.contextmanager
def on_host(needs_jax: bool) -> Iterator[None]:
    """Arrays then behave as a kernel's values do: they wrap quietly, and may have 64 bits."""
    wide = program.import_with_jax("jax").enable_x64(True) if needs_jax else contextlib.nullcontext()
    with wide, np.errstate(all="ignore"):
        yield
