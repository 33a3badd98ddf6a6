"""What fields and ndarrays of scalars, vectors and matrices share: access from Python scope."""

from __future__ import annotations

import contextlib
import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import (
    OutOfBounds,
    TaichiCompilationError,
    TaichiError,
    TaichiRuntimeError,
    TaichiRuntimeTypeError,
    TaichiSyntaxError,
    TaichiValueError,
    callers_line,
    user_facing,
)
from taijax.frontend.builder import in_kernel
from taijax.frontend.expr import subscripts
from taijax.frontend.matrix import host_array
from taijax.ir.nodes import Scalar
from taijax.limits import MOST_AXES, MOST_SCALARS
from taijax.refinterp.backend import ArrayStorage
from taijax.runtime import foreign, program
from taijax.runtime.backend import DeviceResident
from taijax.runtime.conversion import Convertible
from taijax.runtime.copying import copy_whole
from taijax.runtime.element_view import view_of
from taijax.runtime.memory import Memory, Session
from taijax.runtime.splitting import Split, allocate
from taijax.runtime.values import as_components, as_scalar
from taijax.types.compound import Type

_WORTH_A_LAUNCH = 1 << 16  # elements


class _NotIterable(TaichiRuntimeTypeError, NotImplementedError):
    pass


class _NoPlaceInKernel(TaichiRuntimeError, TaichiCompilationError):
    pass


def refuse_iteration(self: object) -> Any:
    raise _NotIterable("only a kernel's run-time `for` goes over a field; in Python use to_numpy()")


def _require_python_scope(method: str) -> None:
    if in_kernel():
        raise TaichiSyntaxError(f"{method}() cannot be called in a kernel; index the field instead")


class Container(Convertible):
    _name = "an ndarray"
    _memory: Memory | None = None
    _split: Split = None
    _shape: tuple[int, ...]
    _offset: tuple[int, ...]
    _why_no_memory = "this field has no place yet: give it a shape, or use ti.root...place()"

    def __init__(self, element: Type) -> None:
        self.element_type, self.dtype, self.element_shape = element, element.dtype, element.shape
        self.ndim, (self.n, self.m) = len(element.shape), (*element.shape, 1, 1)[:2]
        self.layout: tuple[int, ...] | None = None
        """The order of axes that `ti.tensor` was asked for. It is only for programs to read."""
        self._program, self._origin = program.current(), callers_line()

    def _allocate(self, shape: tuple[int, ...], offset: tuple[int, ...]) -> None:
        if min(shape, default=1) < 1 or math.prod(shape) * self.element_type.size > MOST_SCALARS:
            raise TaichiValueError(f"shape {shape} must be positive, and hold fewer than 2**31 scalars")
        if len(shape) > MOST_AXES:
            raise TaichiValueError(f"a field or an ndarray has at most {MOST_AXES} axes, not {len(shape)}")
        if not all(-MOST_SCALARS <= start <= MOST_SCALARS - extent for start, extent in zip(offset, shape)):
            raise TaichiValueError(f"offset {offset} gives indices that do not fit in i32")
        storage = allocate(self._program.backend, shape, self.element_type, self._split)
        self._memory = Memory(self._name, self.element_type, shape, storage, storage, offset, origin=self._origin)
        self._shape, self._offset = shape, offset

    @property
    def memory(self) -> Memory:
        if (memory := self._memory) is None:
            raise (_NoPlaceInKernel if in_kernel() else TaichiRuntimeError)(self._why_no_memory)
        if not self._program.is_running:
            raise TaichiRuntimeError("this was created before the last ti.init() or ti.reset()")
        return memory

    def _require_usable(self) -> None:
        _ = self.memory

    @property
    def shape(self) -> tuple[int, ...]:
        self._require_usable()
        return self._shape

    # The containers that hold its derivatives, whose roles are "grad" and "dual"

    def _placed_roles(self) -> list[str]:
        return list(self._memory.companions) if self._memory else []

    def _adopt(self, role: str, companion: Container) -> None:
        self.memory.companions[role], companion.memory.is_companion = companion.memory, True

    def _place_companion(self, role: str) -> None:
        raise NotImplementedError

    def has_grad(self) -> bool:
        return "grad" in self._placed_roles()

    def has_dual(self) -> bool:
        return "dual" in self._placed_roles()

    def _contents(self) -> NDArray[Any]:
        return self._reader().storage(self.memory).to_numpy()

    def _reader(self) -> Session:
        session = self._program.session
        if not session.is_tracing and foreign.is_staging():
            program.import_with_jax("taijax.tracing.guard").guard_capture(self.memory)
        return session

    def _overwrite(self, method: str, contents: Any) -> None:
        self._program.session.overwrite(self.memory, operator.methodcaller(method, contents))

    # Elements

    def _position(self, key: Any) -> tuple[int, ...]:
        """The index in storage."""
        _, shape, offset = self.memory, self._shape, self._offset
        keys = key if type(key) is tuple else () if key is None else (key,)
        if len(keys) == len(shape):  # Most keys are their own positions.
            axis = 0
            for at in keys:
                if type(at) is not int or not 0 <= at < shape[axis] or offset[axis]:
                    break
                axis += 1  # `enumerate` takes as long as the rest.
            else:
                return keys
        try:
            keys = tuple(subscripts(tuple(key) if isinstance(key, (list, np.ndarray)) else key))
            position = tuple(map(operator.sub, map(operator.index, keys), offset))
        except TypeError:
            hint = "pass a traced one to a kernel" if self._program.session.is_tracing else "slice to_numpy()"
            raise TaichiRuntimeTypeError(f"an index must be an integer, not {key!r}; {hint}") from None
        if len(keys) != len(shape) or min((0, *position)) < 0 or any(map(operator.ge, position, shape)):
            raise OutOfBounds(f"index {keys} is outside shape {shape}")
        return position

    def _in_kernel(self, key: Any) -> Any:
        raise NotImplementedError

    def _read(self, position: tuple[int, ...], component: int) -> Scalar:
        self._program.backend.check()
        value: Scalar = self._reader().read(self.memory, position, component)
        return int(value) if value.__class__ is bool else value

    def _write(self, position: tuple[int, ...], component: int, value: Any) -> None:
        self._program.session.write(self.memory, position, component, as_scalar(value, self.dtype), value)

    def __getitem__(self, key: Any) -> Any:
        try:
            if in_kernel():
                return self._in_kernel(key)
            position = self._position(key)
            return view_of(self, position) if self.ndim else self._read(position, 0)
        except TaichiError as error:
            error.hide_frames()
            raise

    def __setitem__(self, key: Any, value: Any) -> None:
        try:
            position = self._position(key)
            if not self.ndim:
                return self._write(position, 0, value)
            session, memory = self._program.session, self.memory
            for component, scalar in enumerate(as_components(value, self.element_type)):
                session.write(memory, position, component, scalar)
        except TaichiError as error:
            error.hide_frames()
            raise

    def _checked(self, value: Any) -> Any:
        """A copy of a value that an element can take."""
        if not self.ndim:
            return as_scalar(value, self.dtype)
        return np.array(as_components(value, self.element_type), object).reshape(self.element_type.shape)

    __iter__ = refuse_iteration

    # All elements at once

    @user_facing
    def to_numpy(self, dtype: Any = None, keep_dims: bool = False, *, copy: bool | None = True) -> NDArray[Any]:
        """With the element's shape after the field's.

        With `copy=False` the array is the field's memory from then on, and the JAX backend treats it as an argument.
        """
        _require_python_scope("to_numpy")
        self._program.backend.check()
        wanted = self.dtype.numpy if dtype is None else np.dtype(getattr(dtype, "numpy", dtype))
        if copy is False and wanted != self.dtype.numpy:
            raise TaichiValueError(f"an array of {wanted} cannot share the memory of one of {self.dtype}")
        array = self._shared() if copy is False else self._contents()
        element_shape = (self.n, self.m) if keep_dims and self.ndim else self.element_shape
        return array.reshape(self._shape + element_shape).astype(wanted, copy=False)

    def _shared(self) -> NDArray[Any]:
        memory = self.memory
        if self._program.session.is_tracing:
            raise TaichiRuntimeError("a field's memory cannot be shared inside a ti.functional function")
        if not isinstance(memory.for_launch, np.ndarray):
            storage = ArrayStorage(memory.shape, self.element_type)
            storage.from_numpy(memory.storage.to_numpy())
            memory.move(storage, storage.array)
        shared: NDArray[Any] = memory.for_launch
        return shared

    def to_dlpack(self, versioned: bool = False) -> Any:
        """A capsule that shares memory as `to_numpy(copy=False)` does."""
        return self.to_numpy(copy=False).__dlpack__(max_version=(1, 0) if versioned else None)

    @user_facing
    def to_jax(self) -> Any:
        """A copy, which nothing changes later."""
        _require_python_scope("to_jax")
        self._program.backend.check()
        jax, storage = program.import_with_jax("jax"), self._reader().storage(self.memory)
        with jax.enable_x64(True):
            return storage.to_jax() if isinstance(storage, DeviceResident) else jax.numpy.array(storage.to_numpy())

    def _require_shape(self, array: Any) -> tuple[int, ...]:
        shape, given = self.shape + self.element_shape, tuple(array.shape)
        if given != shape and not (self.ndim == 1 and given in ((*shape, 1), (*self.shape, 1, self.n))):
            raise TaichiValueError(f"an array of shape {shape} is needed here, not {given}")
        if array.dtype.kind not in "biuf":
            raise TaichiValueError(f"an array of numbers is needed here, not of {array.dtype}")
        return shape

    def _fitted(self, given: Any) -> NDArray[Any]:
        array = foreign.on_host(given)
        shape = self._require_shape(array)
        if array.dtype != self.dtype.numpy:
            with np.errstate(all="ignore"):
                array = array.astype(self.dtype.numpy)
        return array.reshape(shape)

    @user_facing
    def from_numpy(self, arr: Any) -> None:
        _require_python_scope("from_numpy")
        if foreign.is_traced(arr):
            return self.from_jax(arr)
        return self._overwrite("from_numpy", self._fitted(arr))

    @user_facing
    def from_jax(self, arr: Any) -> None:
        """Copy in an array, which is never changed."""
        _require_python_scope("from_jax")
        jax, is_tracing = program.import_with_jax("jax"), self._program.session.is_tracing
        foreign.admit(arr)
        if not (isinstance(arr, jax.Array) and (is_tracing or isinstance(self.memory.storage, DeviceResident))):
            return self.from_numpy(arr)
        # Only if it is needed, since x64 would widen a Python float that a tracer stands for.
        is_x64 = not is_tracing or jax.enable_x64.value or 64 in (self.dtype.bits, 8 * arr.dtype.itemsize)
        with jax.enable_x64(is_x64):
            with contextlib.nullcontext() if is_tracing else jax.ensure_compile_time_eval():
                fitted = arr.reshape(self._require_shape(arr)).astype(self.dtype.numpy)
            return self._overwrite("from_jax", fitted)

    def _checked_array(self, arr: Any) -> Any:
        """An array that `from_numpy` and `from_jax` will not refuse."""
        if not foreign.is_jax(arr):
            return self._fitted(arr)
        foreign.admit(arr)
        self._require_shape(arr)
        return arr

    @user_facing
    def fill(self, val: Any) -> None:
        _require_python_scope("fill")
        self._overwrite("fill", self._filler(val))

    def _filler(self, val: Any) -> Any:
        """One element."""
        if is_traced := foreign.is_traced(value := val):
            foreign.admit(val)
        else:
            value = host_array(val, self.dtype).astype(self.dtype.numpy)
        if value.shape not in ((), self.element_shape):
            raise TaichiValueError(f"elements of type {self.element_type} cannot be filled with {val!r}")
        if is_traced:
            return value.__array_namespace__().broadcast_to(value, self.element_shape)
        return np.full(self.element_shape, value) if self.ndim else value

    @user_facing
    def copy_from(self, other: Container) -> None:
        if not isinstance(other, Container):
            raise TaichiRuntimeTypeError(f"copy_from takes a field or an ndarray, not {type(other).__name__}")
        can_launch = self._memory and other._memory and other is not self and other.element_shape == self.element_shape
        if not (can_launch and other.shape == self.shape and self._copy_by_launch(other)):
            self.from_numpy(other.to_jax() if self._program.session.is_tracing else other.to_numpy())

    def _copy_by_launch(self, other: Container) -> bool:
        """Whether it did. Derivatives follow a launch."""
        is_large = self._program.config.backend == "jax" and math.prod(self.shape) >= _WORTH_A_LAUNCH
        if pays := bool(self._program.session.name or (is_large and other.dtype is self.dtype)):
            copy_whole(self._program, other._dense().memory, self.memory)
        return pays

    def _dense(self) -> Container:
        """Itself, or a copy if its memory is not simply its elements."""
        return self

    def _unwrap(self) -> Container:
        """Quadrants' manual gives this as the way from a `Tensor` to its field or ndarray."""
        return self

    # Copies and pickles have memory of their own. A subclass's `__reduce__` says how to make it.

    def __getstate__(self) -> Any:
        return self.to_numpy(), self.layout, {role: getattr(self, role).to_numpy() for role in self._placed_roles()}

    def __setstate__(self, state: Any) -> None:
        contents, self.layout, companions = state
        self.from_numpy(contents)
        for role, derivatives in companions.items():
            self._place_companion(role)
            getattr(self, role).from_numpy(derivatives)

    def __str__(self) -> str:
        return repr(self) if in_kernel() or self._memory is None else str(self.to_numpy())

    def __repr__(self) -> str:
        shape = f", shape {self._shape}" if self._memory else ""
        return f"<{type(self).__name__} of {self.element_type}{shape}>"
