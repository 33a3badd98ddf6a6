"""What the arguments of one call come to: a key for the compiled code, scalars and arrays."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiRuntimeTypeError, TaichiValueError
from taijax.frontend.matrix import Matrix
from taijax.ir import nodes as ir
from taijax.runtime import foreign
from taijax.runtime.memory import Memory
from taijax.runtime.ndarray import Ndarray
from taijax.types.compound import TensorType, Type
from taijax.types.scalar import from_numpy

_KNOWN_BY_ID: dict[int, weakref.ref[type]] = {}
"""The classes whose objects have been found to be identified by their `id`, by their own."""


def is_array(value: object) -> bool:
    return isinstance(value, (Ndarray, np.ndarray)) or foreign.is_foreign(value)


def borrowed(value: Any) -> Memory:
    array = value
    if type(value) is not np.ndarray:
        foreign.admit(value)
        array = value if foreign.is_traced(value) else foreign.on_host(value)
    return Memory("an array", from_numpy(array.dtype), array.shape, None, array, lender=value)


class Inputs:
    __slots__ = ("buffers", "constant", "copies", "key", "memories", "scalars", "templates", "watched")

    buffers: dict[tuple[int, Type], ir.Buffer]
    """By position and element type. It is there only while the kernel is being translated."""
    constant: set[int]
    """The positions that are passed with `needs_grad=False`, likewise."""

    def __init__(self) -> None:
        self.key: list[object] = []
        self.scalars: list[ir.Scalar] = []
        # The rest are tuples, which cost nothing while they are empty.
        self.templates: tuple[Any, ...] = ()
        self.watched: tuple[object, ...] = ()
        """The objects whose `id`s are in the key."""
        self.memories: tuple[Memory, ...] = ()
        self.copies: tuple[tuple[int, Any], ...] = ()
        """The arguments that cannot be viewed, each after the position of its copy."""

    def copy(self) -> Inputs:
        other = Inputs()
        other.key += self.key
        other.scalars += self.scalars
        other.templates, other.watched = self.templates, self.watched
        other.memories, other.copies = self.memories, self.copies
        return other

    def position(self, value: Any) -> int:
        """Of an array argument, which is added unless it or another view of just the same elements is there."""
        if isinstance(value, Ndarray):
            memory = value.memory
            if memory in self.memories:
                return self.memories.index(memory)
        elif is_array(value):
            for position, other in enumerate(self.memories):
                if other.lender is value:
                    return position
            memory = borrowed(value)
        else:
            raise TaichiRuntimeTypeError(
                f"an ndarray or an array of another library is needed, not {type(value).__name__}"
            )
        if isinstance(array := memory.for_launch, np.ndarray):
            for position, other in enumerate(self.memories):
                if _is_same_view(array, other.for_launch):
                    return position
            if foreign.is_foreign(value) and not foreign.can_be_viewed(value):
                self.copies += ((len(self.memories), value),)
        self.memories += (memory,)
        return len(self.memories) - 1

    def identify(self, value: Any) -> Hashable:
        """Equal for the template arguments that may share compiled code."""
        if id(type(value)) in _KNOWN_BY_ID:
            self.watched += (value,)
            return id(value)
        if isinstance(value, (int, float, str, np.generic)):
            return type(value).__name__, repr(value)
        if isinstance(value, (tuple, list)):
            return type(value), *map(self.identify, value)
        if hasattr(type(value), "__func__"):  # A bound method, which is made anew at each mention.
            return value.__func__, self.identify(value.__self__)
        if isinstance(value, range | TensorType):
            return repr(value)
        if isinstance(value, Matrix):
            return Matrix, self.identify(value.to_list())
        if is_array(value):
            raise TaichiRuntimeTypeError("an array is passed as ti.types.ndarray(), not as ti.template()")
        try:
            weakref.ref(value)
        except TypeError:
            return _Identity(value)
        number = id(type(value))
        _KNOWN_BY_ID[number] = weakref.ref(type(value), functools.partial(_KNOWN_BY_ID.pop, number))
        return self.identify(value)


class _Identity:
    """Stands for an object in a key, even one that cannot be hashed, and keeps its `id` from being reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _may_overlap(a: NDArray[Any], b: Any) -> bool:
    return isinstance(b, np.ndarray) and np.may_share_memory(a, b)


_ELEMENTS = operator.attrgetter("ctypes.data", "dtype", "shape", "strides")


def _is_same_view(a: NDArray[Any], b: Any) -> bool:
    return _may_overlap(a, b) and _ELEMENTS(a) == _ELEMENTS(b)


def _overlaps_itself(array: NDArray[Any]) -> bool:
    span = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape)):
        if extent > 1 and stride < span:
            return True
        span += stride * (extent - 1)
    return False


def require_writable(array: NDArray[Any], arrays: Sequence[Any], kernel: str) -> None:
    flags = array.flags
    if not flags.writeable:
        raise TaichiValueError(f"{kernel} writes to an array that is read-only, as JAX's are; use a ti.ndarray")
    if not flags.forc and _overlaps_itself(array):
        raise TaichiValueError(f"{kernel} writes to an array whose elements share memory; pass a copy")
    for other in arrays:
        if other is not array and _may_overlap(array, other) and np.shares_memory(array, other):
            raise TaichiValueError(f"{kernel} writes to an array that partly overlaps another; pass a copy of one")
