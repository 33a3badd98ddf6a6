"""Checks on the sizes, types and vectors that a program gives to `ti.linalg`."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from taijax.errors import TaichiRuntimeTypeError, TaichiValueError
from taijax.limits import MOST_SCALARS
from taijax.linalg.compressed import Array
from taijax.runtime import foreign
from taijax.runtime.container import Container
from taijax.runtime.inputs import is_array
from taijax.runtime.ndarray import Ndarray, ndarray
from taijax.runtime.options import one_of
from taijax.types.compound import resolve
from taijax.types.scalar import ScalarType, f32, f64


class DimensionMismatch(TaichiValueError, AssertionError):
    """Operands whose sizes do not fit each other."""


def float_type(dtype: object) -> ScalarType:
    kind: ScalarType = one_of("dtype", resolve(dtype), (f32, f64))
    return kind


def count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or not 0 <= int(value) <= MOST_SCALARS:
        raise TaichiValueError(f"{name} must be an integer from 0 to 2**31 - 1, not {value!r}")
    return int(value)


def vector(name: str, given: Any, length: int, dtype: ScalarType) -> Array:
    """The scalars of a field or an ndarray in order, or of another library's row or column. It may be a view."""
    if isinstance(given, Container):
        array = given.to_numpy()
    elif is_array(given):
        array = foreign.on_host(given)
    else:
        raise TaichiRuntimeTypeError(f"{name} must be a field, an ndarray or a NumPy array, not {type(given).__name__}")
    if array.size != length or not (isinstance(given, Container) or length in array.shape):
        raise DimensionMismatch(f"dimension mismatch: {name} must be a vector of {length}, not of shape {array.shape}")
    if array.dtype.kind not in "biuf":
        raise TaichiValueError(f"{name} must hold real numbers, not {array.dtype}")
    return np.ascontiguousarray(array.reshape(-1), dtype.numpy)


def answer(function: Callable[[Array], Array], name: str, given: Any, length: int, dtype: ScalarType) -> Any:
    """The function of a vector: as an ndarray for an ndarray, and otherwise as a NumPy array."""
    values = function(vector(name, given, length, dtype))
    if not isinstance(given, Ndarray):
        return values
    result = ndarray(given.dtype if given.dtype.is_float else dtype, len(values))
    result.from_numpy(values)
    return result
