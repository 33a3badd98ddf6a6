"""What the arguments of one call come to: a key for the compiled code, scalars and arrays."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Hashable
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


def is_array(value: object) -> bool:
    return isinstance(value, Ndarray | np.ndarray) or foreign.is_foreign(value)


def borrowed(value: Any) -> Memory:
    foreign.admit(value)
    array = value if foreign.is_traced(value) else foreign.on_host(value)
    return Memory("an array", from_numpy(array.dtype), array.shape, None, array, lender=value)


class Inputs:
    __slots__ = ("buffers", "constant", "copies", "key", "memories", "positions", "scalars", "templates", "watched")

    def __init__(self) -> None:
        self.key: list[object] = []
        self.watched: list[object] = []
        """The objects whose `id`s are in the key."""
        self.templates: list[Any] = []
        self.scalars: list[ir.Scalar] = []
        self.memories: list[Memory] = []
        self.positions: dict[int, int] = {}
        """In `memories`, by the `id` of the argument."""
        self.copies: dict[int, Any] = {}
        """The arguments that cannot be viewed, by the position of their copy."""
        self.buffers: dict[tuple[int, Type], ir.Buffer] = {}
        """By position and element type, while the kernel is being translated."""
        self.constant: set[int] = set()
        """The positions that are passed with `needs_grad=False`, likewise."""

    def copy(self) -> Inputs:
        other = Inputs()
        for name in self.__slots__:
            setattr(other, name, getattr(self, name).copy())
        return other

    def position(self, value: Any) -> int:
        """Of an array argument, which is added unless it or another view of just the same elements is there."""
        if (position := self.positions.get(id(value))) is not None:
            return position
        if isinstance(value, Ndarray):
            memory = value.memory
        elif is_array(value):
            memory = borrowed(value)
        else:
            raise TaichiRuntimeTypeError(
                f"an ndarray or an array of another library is needed, not {type(value).__name__}"
            )
        position = len(self.memories)
        if isinstance(array := memory.for_launch, np.ndarray):
            position = next((k for k, m in enumerate(self.memories) if _is_same_view(array, m.for_launch)), position)
            if foreign.is_foreign(value) and not foreign.can_be_viewed(value):
                self.copies[position] = value
        if position == len(self.memories):
            self.memories.append(memory)
        self.positions[id(value)] = position
        return position

    def identify(self, value: Any) -> Hashable:
        """Equal for the template arguments that may share compiled code."""
        if isinstance(value, int | float | str | np.generic):
            return type(value).__name__, repr(value)
        if isinstance(value, tuple | list):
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
        self.watched.append(value)
        return id(value)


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


def require_writable(array: NDArray[Any], arrays: list[Any], kernel: str) -> None:
    if not array.flags.writeable:
        raise TaichiValueError(f"{kernel} writes to an array that is read-only, as JAX's are; use a ti.ndarray")
    if not array.flags.forc and _overlaps_itself(array):
        raise TaichiValueError(f"{kernel} writes to an array whose elements share memory; pass a copy")
    if any(other is not array and _may_overlap(array, other) and np.shares_memory(array, other) for other in arrays):
        raise TaichiValueError(f"{kernel} writes to an array that partly overlaps another; pass a copy of one")
