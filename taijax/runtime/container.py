"""What fields and ndarrays of scalars, vectors and matrices share: access from Python scope."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import (
    TaichiAssertionError,
    TaichiRuntimeError,
    TaichiRuntimeTypeError,
    TaichiSyntaxError,
    TaichiValueError,
    missing_names,
    user_facing,
)
from taijax.frontend.builder import in_kernel
from taijax.frontend.expr import NUMBERS, flatten, subscripts
from taijax.frontend.matrix import Matrix, host_array
from taijax.ir.nodes import Scalar
from taijax.runtime import program
from taijax.runtime.backend import Storage
from taijax.types.compound import Type
from taijax.types.scalar import ScalarType, i32

_missing = missing_names(
    "field", ["grad", "dual", "get_scalar_field", "get_type", "from_jax", "to_jax", "from_torch", "to_torch"]
)


class OutOfBounds(TaichiAssertionError, IndexError):
    """An index from Python scope that is outside a field."""


def _require_python_scope(method: str) -> None:
    if in_kernel():
        raise TaichiSyntaxError(f"{method}() cannot be called in a kernel; index the field instead")


def as_shape(shape: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


def as_scalar(value: Any, dtype: ScalarType) -> Scalar:
    """A Python value as an element or an argument takes it. Integers wrap."""
    if dtype.is_float and isinstance(value, NUMBERS):
        return dtype.round(value)
    if not isinstance(value, (int, np.integer, np.bool_)):
        raise TaichiRuntimeTypeError(f"a value of type {dtype} is needed here, not {value!r}")
    return bool(value) if dtype.bits == 1 else dtype.wrap(int(value))


def as_components(value: Any, element: Type) -> list[Scalar]:
    shape, scalars = flatten(value)
    if shape not in (element.shape, (*element.shape, 1)):
        raise TaichiRuntimeTypeError(f"a value of type {element} is needed here, not one of shape {shape}")
    return [as_scalar(scalar, element.dtype) for scalar in scalars]


class Container:
    def __init__(self, element: Type) -> None:
        self.element_type, self.dtype = element, element.dtype
        self.ndim, (self.n, self.m) = len(element.shape), (*element.shape, 1, 1)[:2]
        self._program = program.current()
        self._storage: Storage | None = None
        self._shape: tuple[int, ...] = ()
        self._offset: tuple[int, ...] = ()

    def _allocate(self, shape: tuple[int, ...], offset: tuple[int, ...]) -> Storage:
        if min(shape, default=0) < 0 or math.prod(shape) * self.element_type.size > i32.highest:
            raise TaichiValueError(f"shape {shape} must not be negative, nor hold 2**31 scalars or more")
        self._shape, self._offset = shape, offset
        self._storage = self._program.backend.allocate(shape, self.element_type)
        return self._storage

    def _require_usable(self) -> None:
        if self._storage is None:
            raise TaichiRuntimeError("this field has no place yet: give it a shape, or use ti.root...place()")
        if not self._program.is_running:
            raise TaichiRuntimeError("this was created before the last ti.init() or ti.reset()")

    @property
    def storage(self) -> Storage:
        self._require_usable()
        assert self._storage
        return self._storage

    @property
    def shape(self) -> tuple[int, ...]:
        self._require_usable()
        return self._shape

    def _position(self, key: Any) -> tuple[int, ...]:
        """The index in storage."""
        if type(key) is int and len(self._shape) == 1 and 0 <= key - self._offset[0] < self._shape[0]:
            return (key - self._offset[0],)
        try:
            keys = subscripts(tuple(key) if isinstance(key, list | np.ndarray) else key)
            position = tuple(map(operator.sub, map(operator.index, keys), self._offset))
        except TypeError:
            raise TaichiRuntimeTypeError(f"an index must be an integer, not {key!r}; slice to_numpy()") from None
        if (
            len(keys) != len(self._shape)
            or min(position, default=0) < 0
            or any(map(operator.ge, position, self._shape))
        ):
            raise OutOfBounds(f"index {tuple(keys)} is outside shape {self.shape}")
        return position

    def _in_kernel(self, key: Any) -> Any:
        raise NotImplementedError

    def _read(self, position: tuple[int, ...], component: int) -> Scalar:
        self._program.backend.check()
        value = self.storage.read(position, component)
        return int(value) if value.__class__ is bool else value

    @user_facing
    def __getitem__(self, key: Any) -> Any:
        if in_kernel():
            return self._in_kernel(key)
        position = self._position(key)
        return ElementView.of(self, position) if self.ndim else self._read(position, 0)

    @user_facing
    def __setitem__(self, key: Any, value: Any) -> None:
        storage, position = self.storage, self._position(key)
        if not self.ndim:
            return storage.write(position, 0, as_scalar(value, self.dtype))
        for component, scalar in enumerate(as_components(value, self.element_type)):
            storage.write(position, component, scalar)
        return None

    def _checked(self, value: Any) -> Any:
        """A copy of a value that an element can take."""
        if not self.ndim:
            return as_scalar(value, self.dtype)
        return np.array(as_components(value, self.element_type), object).reshape(self.element_type.shape)

    def __getattr__(self, name: str) -> Any:
        return _missing(name)

    def __iter__(self) -> Any:
        raise TaichiRuntimeTypeError("only a kernel's run-time `for` goes over a field; in Python use to_numpy()")

    @user_facing
    def to_numpy(self, dtype: Any = None, keep_dims: bool = False) -> NDArray[Any]:
        """A copy, with the element's shape after the field's."""
        _require_python_scope("to_numpy")
        self._program.backend.check()
        array = self.storage.to_numpy()
        if self.ndim:
            array = array.reshape(self.shape + ((self.n, self.m) if keep_dims else self.element_type.shape))
        return array if dtype is None else array.astype(getattr(dtype, "numpy", dtype))

    def _fitted(self, given: Any) -> NDArray[Any]:
        array, shape = np.asarray(given), self.shape + self.element_type.shape
        if array.shape != shape and not (self.ndim == 1 and array.shape == (*shape, 1)):
            raise TaichiValueError(f"an array of shape {shape} is needed here, not {array.shape}")
        if array.dtype.kind not in "biuf":
            raise TaichiValueError(f"an array of numbers is needed here, not of {array.dtype}")
        with np.errstate(all="ignore"):
            return array.astype(self.dtype.numpy, copy=False).reshape(shape)

    @user_facing
    def from_numpy(self, arr: NDArray[Any]) -> None:
        _require_python_scope("from_numpy")
        self.storage.from_numpy(self._fitted(arr))

    @user_facing
    def fill(self, val: Any) -> None:
        self.from_numpy(np.broadcast_to(self._filler(val), self.shape + self.element_type.shape))

    def _filler(self, val: Any) -> NDArray[Any]:
        value = host_array(val, self.dtype)
        if value.shape not in ((), self.element_type.shape):
            raise TaichiValueError(f"elements of type {self.element_type} cannot be filled with {val!r}")
        return value.astype(self.dtype.numpy)

    @user_facing
    def copy_from(self, other: Container) -> None:
        if not isinstance(other, Container):
            raise TaichiRuntimeTypeError(f"copy_from takes a field or an ndarray, not {type(other).__name__}")
        self.from_numpy(other.to_numpy())

    def __str__(self) -> str:
        return repr(self) if in_kernel() or self._storage is None else str(self.to_numpy())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.element_type}, shape {self._shape}>"


class ElementView(Matrix):
    """`x[i]` of a vector or matrix field. It reads and writes the field itself."""

    _container: Container
    _at: tuple[int, ...]

    @staticmethod
    def of(container: Container, position: tuple[int, ...]) -> ElementView:
        view = object.__new__(ElementView)
        vars(view).update(_container=container, _at=position)
        return view

    def get_shape(self) -> tuple[int, ...]:
        return self._container.element_type.shape

    def _numbers(self, key: Any) -> Any:
        element = self._container.element_type
        if type(key) is int and len(element.shape) == 1:
            if not -element.size <= key < element.size:
                raise OutOfBounds(f"component {key} is outside a value of type {element}")
            return key % element.size
        return np.arange(element.size).reshape(element.shape)[self._key(key)]

    def _scalars(self, components: Sequence[int]) -> list[Scalar]:
        return [self._container._read(self._at, component) for component in components]

    @property
    def entries(self) -> NDArray[Any]:
        element = self._container.element_type
        return host_array(self._scalars(range(element.size)), element.dtype).reshape(element.shape)

    @user_facing
    def __getitem__(self, key: Any) -> Any:
        return self._scalars([self._numbers(key)])[0] if type(key) is int else super().__getitem__(key)

    @user_facing
    def __setitem__(self, key: Any, value: Any) -> None:
        components, container = self._numbers(key), self._container
        if type(components) is int:
            return container.storage.write(self._at, components, as_scalar(value, container.dtype))
        values = np.broadcast_to(np.array(value), np.shape(components)).ravel().tolist()
        scalars = [as_scalar(scalar, container.dtype) for scalar in values]
        for component, scalar in zip(np.ravel(components).tolist(), scalars):
            container.storage.write(self._at, component, scalar)
        return None
