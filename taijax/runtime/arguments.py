"""How values cross between Python and a kernel."""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from taijax.errors import TaichiRuntimeTypeError, TaichiValueError, not_built
from taijax.frontend.functions import Result
from taijax.frontend.matrix import Matrix, host_array
from taijax.frontend.struct import Struct
from taijax.ir.nodes import Scalar
from taijax.runtime.container import as_components, as_scalar
from taijax.runtime.ndarray import Ndarray
from taijax.types.annotations import NdarrayType
from taijax.types.compound import StructType, Type, resolve, shaped
from taijax.types.scalar import ScalarType, from_numpy, i32


class _Identity:
    """Stands for an object in a key, even one that cannot be hashed, and keeps its `id` from being reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def template_key(value: Any, watched: list[object]) -> Hashable:
    """Equal for the arguments that may share compiled code. It lasts as long as the objects put in `watched`."""
    if isinstance(value, int | float | str | np.generic):
        return type(value).__name__, repr(value)
    if isinstance(value, tuple | list):
        return type(value), *(template_key(item, watched) for item in value)
    if isinstance(value, Matrix):
        return Matrix, template_key(value.to_list(), watched)
    if isinstance(value, Ndarray | np.ndarray):
        raise TaichiRuntimeTypeError("an array is passed as ti.types.ndarray(), not as ti.template()")
    try:
        weakref.ref(value)
    except TypeError:
        return _Identity(value)
    watched.append(value)
    return id(value)


def array_type(value: Any, annotation: NdarrayType) -> tuple[Type, int]:
    """The element type and the rank of an array argument."""
    wanted = None if annotation.dtype is None else resolve(annotation.dtype)
    if isinstance(value, Ndarray):
        element, rank = value.element_type, len(value.shape)
    elif isinstance(value, np.ndarray):
        element_rank = len(getattr(wanted, "shape", ()) or annotation.element_shape or ()) or annotation.element_dim
        rank = value.ndim - (element_rank or 0)
        if rank < 0 or value.size > i32.highest:
            raise TaichiValueError(f"an array of shape {value.shape} has too few dimensions, or too many elements")
        element = shaped(value.shape[rank:], from_numpy(value.dtype))
    elif hasattr(type(value), "__dlpack__"):
        not_built(f"passing a {type(value).__module__.partition('.')[0]} array to a kernel")
    else:
        raise TaichiRuntimeTypeError(f"an ndarray or a NumPy array is needed here, not {type(value).__name__}")
    if wanted not in (None, element) and not (wanted is element.dtype and isinstance(value, Ndarray)):
        raise TaichiValueError(f"an array of {wanted} is needed here, not of {element}")
    if annotation.ndim not in (None, rank):
        raise TaichiValueError(f"an array of {annotation.ndim} dimensions is needed here, not {rank}")
    return element, rank


def position_among(arrays: list[Any], array: Any) -> int:
    """Adds the array, unless it or another view of just the same elements is there."""
    for position, other in enumerate(arrays):
        if other is array or (_may_overlap(array, other) and array.__array_interface__ == other.__array_interface__):
            return position
    arrays.append(array)
    return len(arrays) - 1


def _may_overlap(a: Any, b: Any) -> bool:
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.may_share_memory(a, b)


def require_writable(array: Any, arrays: list[Any], kernel: str) -> None:
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        raise TaichiValueError(f"{kernel} writes to a NumPy array that is read-only")
    if any(other is not array and _may_overlap(array, other) and np.shares_memory(array, other) for other in arrays):
        raise TaichiValueError(f"{kernel} writes to a NumPy array that partly overlaps another; pass a copy of one")


def scalars_of(value: Any, kind: Type | StructType) -> list[Scalar]:
    if isinstance(kind, ScalarType):
        scalar = as_scalar(value, kind)
        if not kind.is_signed and value < 0:
            raise TaichiRuntimeTypeError(f"a value of type {kind} is needed here, not {value}")
        return [scalar]
    if not isinstance(kind, StructType):
        return as_components(value, kind)
    if not isinstance(value, Struct) or list(value._members) != list(kind.members):
        raise TaichiRuntimeTypeError(f"a value of type {kind} is needed here, not {value!r}")
    return [scalar for name, member in kind.members.items() for scalar in scalars_of(value[name], member)]


def result_from(scalars: Iterator[Scalar], kind: Result) -> Any:
    if kind is None:
        return None
    if isinstance(kind, tuple):
        return [result_from(scalars, member) for member in kind]
    if isinstance(kind, StructType):
        return Struct._of({name: result_from(scalars, member) for name, member in kind.members.items()}, kind)
    if isinstance(kind, ScalarType):
        return next(scalars) if kind.is_float else int(next(scalars))
    components = [next(scalars) for _ in range(math.prod(kind.shape))]
    return Matrix._of(host_array(components, kind.dtype).reshape(kind.shape), kind.dtype)
