"""Numbers, tensors and structs on their way between Python and a kernel or a field."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from taijax.errors import TaichiRuntimeTypeError, TaichiValueError
from taijax.frontend.expr import NUMBERS, flatten
from taijax.frontend.matrix import Matrix, host_array
from taijax.frontend.struct import Struct
from taijax.ir.nodes import Scalar
from taijax.runtime import foreign
from taijax.runtime.program import import_with_jax
from taijax.types.annotations import Result
from taijax.types.compound import StructType, Type
from taijax.types.scalar import ScalarType

_PYTHON_NUMBERS = frozenset({int, float})


def as_shape(shape: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise TaichiValueError(f"a shape or an offset is made of integers, not {shape!r}") from None


def as_scalar(value: Any, dtype: ScalarType) -> Scalar:
    """A Python value as an element or an argument takes it. Integers wrap."""
    if dtype.is_float and isinstance(value, NUMBERS):
        return dtype.round(value)
    if type(value) is int and dtype.lowest <= value <= dtype.highest and dtype.bits > 1:
        return value
    if isinstance(value, (int, np.integer, np.bool_)):
        return bool(value) if dtype.bits == 1 else dtype.wrap(int(value))
    if foreign.is_traced(value):
        foreign.admit(value)
        if not value.shape and (dtype.is_float or value.dtype.kind != "f"):
            return cast(Scalar, value)  # Only a trace gets to see it.
    elif getattr(value, "shape", None) == () and hasattr(value, "item") and isinstance(value.item(), int | float):
        if not isinstance(value, NUMBERS):  # An array of no dimensions, of any library.
            return as_scalar(value.item(), dtype)
    raise TaichiRuntimeTypeError(f"a value of type {dtype} is needed here, not {value!r}")


def as_components(value: Any, element: Type) -> list[Scalar]:
    shape: tuple[int, ...]
    if type(value) is list and _PYTHON_NUMBERS.issuperset(map(type, value)):
        shape, scalars = (len(value),), value
    else:
        shape, scalars = (value.shape, list(value.ravel())) if foreign.is_jax(value) else flatten(value)
    if shape != element.shape and shape != (*element.shape, 1):
        raise TaichiRuntimeTypeError(f"a value of type {element} is needed here, not one of shape {shape}")
    dtype = element.dtype
    return [as_scalar(scalar, dtype) for scalar in scalars]


def scalars_of(value: Any, kind: Type | StructType) -> list[Scalar]:
    if isinstance(kind, ScalarType):
        scalar = as_scalar(value, kind)
        if not kind.is_signed and not foreign.is_traced(value) and value < 0:
            raise TaichiRuntimeTypeError(f"a value of type {kind} is needed here, not {value}")
        return [scalar]
    if not isinstance(kind, StructType):
        return as_components(value, kind)
    if not isinstance(value, Struct) or list(value._members) != list(kind.members):
        raise TaichiRuntimeTypeError(f"a value of type {kind} is needed here, not {value!r}")
    scalars: list[Scalar] = []
    for name, member in kind.members.items():
        try:
            scalars += scalars_of(value._get(name), member)
        except TaichiRuntimeTypeError as error:
            raise error.about(f"member {name!r}") from None
    return scalars


def result_from(scalars: Iterator[Scalar], kind: Result, sequence: type = list) -> Any:
    if kind is None:
        return None
    if isinstance(kind, tuple):
        return sequence(result_from(scalars, member, sequence) for member in kind)
    if isinstance(kind, StructType):
        return Struct._of({name: result_from(scalars, member) for name, member in kind.members.items()}, kind)
    if isinstance(kind, ScalarType):
        scalar = next(scalars)
        return int(scalar) if isinstance(scalar, bool) else scalar
    components: list[Any] = [next(scalars) for _ in range(kind.size)]
    if foreign.is_jax(components[0]):
        jax = import_with_jax("jax")
        with jax.enable_x64(True):
            return jax.numpy.stack(components).reshape(kind.shape)
    return Matrix._of(host_array(components, kind.dtype).reshape(kind.shape), kind.dtype)
