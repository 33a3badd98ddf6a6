"""Gives taijax's own counterpart of each object of Taichi, or of one of its forks, so that their kernels translate."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import enum
import functools
import inspect
import sys
import typing
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

import taijax as ti
from taijax.errors import NotBuiltError
from taijax.frontend.struct import Struct
from taijax.oracle.decompositions import ORTHOGONAL, as_one_step
from taijax.oracle.sparse_mirror import SparseMirror
from taijax.runtime.memory import Memory
from taijax.runtime.struct_field import StructField
from taijax.types.compound import StructType, tensor

_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "torch", "paddle", "jax", "jaxlib", "taijax"}


def _home(value: Any) -> str:
    """The top-level package that defines a module, a function or a class, or else an object's class."""
    owner = value if isinstance(value, type | FunctionType) else type(value)
    return (value.__name__ if isinstance(value, ModuleType) else owner.__module__ or "").partition(".")[0]


class Mirror:
    """It lasts for one of the other implementation's programs."""

    def __init__(self, module: ModuleType) -> None:
        self.module, self.runtime = module, module.lang.impl.get_runtime()
        self.known: dict[int, tuple[Any, Any]] = {}
        """By `id`, each object with its counterpart."""
        self.arrays: dict[int, Any] = {}
        """The ndarrays of one launch. Programs make many, so they are not kept."""
        for theirs, own in (module.types, ti.types), (module.math, ti.math), (module, ti):
            for name, value in vars(theirs).items():
                if name[0] != "_" and name in vars(own) and not isinstance(value, ModuleType | int | float | str):
                    self.remember(value, vars(own)[name])
        for name in ORTHOGONAL:
            self.remember(getattr(module, name), as_one_step(getattr(ti, name), module.__name__ == "quadrants"))

    @functools.cached_property
    def sparse(self) -> SparseMirror:
        return SparseMirror(self.module, self.shadow)

    def remember(self, theirs: Any, own: Any) -> Any:
        self.known[id(theirs)] = theirs, own
        return own

    def __call__(self, value: Any) -> Any:
        if id(value) in self.known:
            return self.known[id(value)][1]
        if type(value) in (list, tuple):
            return type(value)(map(self, value))
        if type(value) is dict:
            return {key: self(item) for key, item in value.items()}
        if typing.get_origin(value) is tuple:
            return tuple(map(self, typing.get_args(value)))
        if isinstance(value, MethodType):
            return MethodType(self(value.__func__), self(value.__self__))
        if _is_func(value):
            return self.function(value, ti.real_func if value._is_real_function else ti.func)
        if _home(value) == self.module.__name__ and not isinstance(value, ModuleType):
            return contextvars.Context().run(self.of_theirs, value)  # Outside the kernel that is being translated.
        if _home(value) in _LIBRARIES or isinstance(value, enum.Enum | enum.EnumType | int | float | str):
            return value
        if isinstance(value, FunctionType):
            return self.function(value, lambda function: function)
        if dataclasses.is_dataclass(value) and not hasattr(value, "_data_oriented"):
            return self.dataclass(value)
        return self.remember(value, _Proxy(value, self))

    def function(self, theirs: Any, decorate: Callable[[Any], Any]) -> Any:
        """The same code, which sees counterparts of its globals, its closure and its annotations."""
        if id(theirs) in self.known:
            return self(theirs)
        original = inspect.unwrap(theirs)
        if _home(original) == self.module.__name__:
            raise NotBuiltError(f"taijax has no counterpart of {original.__module__}.{original.__name__}")
        cells = [(CellType(), cell) for cell in original.__closure__ or ()]
        names = _Globals(original.__globals__, self)
        own = FunctionType(original.__code__, names, None, self(original.__defaults__), tuple(x for x, _ in cells))
        own.__annotations__ = self(original.__annotations__)
        decorated = self.remember(theirs, decorate(own))
        for cell, source in cells:
            with contextlib.suppress(ValueError):  # Not assigned yet.
                cell.cell_contents = self(source.cell_contents)
        return decorated

    def dataclass(self, value: Any) -> Any:
        members = dataclasses.fields(value)
        if isinstance(value, type):
            own = dataclasses.make_dataclass(value.__name__, [(member.name, self(member.type)) for member in members])
            return self.remember(value, own)
        return self(type(value))(*(self(getattr(value, member.name)) for member in members))

    def of_theirs(self, value: Any) -> Any:
        for kind in type(value).__mro__:
            match kind.__name__:
                case "DataType" | "DataTypeCxx" if value.to_string() in vars(ti):
                    return getattr(ti, value.to_string())
                case "VectorType":
                    return ti.types.vector(value.n, self(value.dtype))
                case "MatrixType":
                    return ti.types.matrix(value.n, value.m, self(value.dtype))
                case "StructType":
                    return self.remember(value, StructType(self(value.members), self(value.methods)))
                case "Template":
                    return ti.template()
                case "RefType":
                    return ti.ref(self(value.tp))
                case "NdarrayType":
                    boundary = "clamp" if int(value.boundary) else "unsafe"
                    return ti.types.ndarray(
                        self(value.dtype), value.ndim, needs_grad=value.needs_grad, boundary=boundary
                    )
                case "Matrix":
                    return ti.Matrix(value.to_list())
                case "Struct":
                    return Struct._of(self(dict(value.entries)), None)
                case "ScalarField" | "MatrixField":
                    return self.field(value)
                case "StructField":
                    members = {key: self.member(value.get_member_field(key), key) for key in value.keys}
                    kind_of = {key: getattr(x, "_struct_type", None) or x.element_type for key, x in members.items()}
                    return self.remember(value, StructField(StructType(kind_of, self(value.struct_methods)), members))
                case "SNode":
                    return self.sparse.snode(value)
                case "Ndarray":
                    return self.ndarray(value)
        raise NotBuiltError(f"taijax has no counterpart of {value!r}")

    def element(self, value: Any) -> Any:
        shape = (value.n, getattr(value, "m", 0))[: getattr(value, "ndim", 0)] if hasattr(value, "n") else ()
        return tensor(shape, self(value.dtype)) if shape else self(value.dtype)

    def member(self, theirs: Any, name: str) -> Any:
        return self(theirs) if id(theirs) in self.known or hasattr(theirs, "field_dict") else self.field(theirs, name)

    def field(self, theirs: Any, name: str = "") -> Any:
        leaf = node = theirs.snode.ptr
        while node := node.parent:
            if node.type.name not in ("dense", "root"):
                if leaf.has_adjoint() or leaf.has_dual():
                    raise NotBuiltError("the derivatives of a sparse field have no counterpart")
                self.sparse.place(own := ti.field(self.element(theirs), name=name), theirs, tuple(leaf.offset))
                return self.remember(theirs, own)
        needs = {"needs_grad": leaf.has_adjoint(), "needs_dual": leaf.has_dual()}
        own = ti.field(self.element(theirs), theirs.shape, name=name, offset=tuple(leaf.offset) or None, **needs)
        for role, memory in own.memory.companions.items():
            self.shadow(memory, getattr(theirs, role).to_numpy)
            self.remember(getattr(theirs, role), getattr(own, role))
        self.shadow(own.memory, theirs.to_numpy)
        return self.remember(theirs, own)

    def ndarray(self, theirs: Any) -> Any:
        if id(theirs) not in self.arrays:
            shape = tuple(theirs.element_shape)
            element = tensor(shape, self(theirs.dtype)) if shape else self(theirs.dtype)
            own = self.arrays[id(theirs)] = ti.ndarray(element, theirs.shape)
            self.shadow(own.memory, theirs.to_numpy)
            own.grad = None if theirs.grad is None else self(theirs.grad)
        return self.arrays[id(theirs)]

    def shadow(self, memory: Memory, contents: Callable[[], Any]) -> None:
        shadow: Any = _Shadow(contents, memory.shape + memory.element.shape, self)
        memory.move(shadow, shadow)

    @contextlib.contextmanager
    def off_the_record(self) -> Iterator[None]:
        """Reading a field launches a kernel, which a Tape must not differentiate."""
        was, self.runtime.grad_replaced = self.runtime.grad_replaced, True
        try:
            yield
        finally:
            self.runtime.grad_replaced = was


def _is_func(value: Any) -> bool:
    members = vars(value) if callable(value) and hasattr(value, "__dict__") else {}
    return any(
        name.startswith("_is_") and name.endswith("_function") and flag is True for name, flag in members.items()
    )


class _Shadow:
    """A storage whose contents are the other implementation's."""

    def __init__(self, contents: Callable[[], Any], shape: tuple[int, ...], mirror: Mirror) -> None:
        self.contents, self.shape, self.mirror = contents, shape, mirror

    def to_numpy(self) -> NDArray[Any]:
        with self.mirror.off_the_record():
            return np.array(self.contents()).reshape(self.shape)


class _Globals(dict[str, Any]):
    def __init__(self, names: dict[str, Any], mirror: Mirror) -> None:
        super().__init__(__name__=names.get("__name__"))
        self.names, self.mirror = names, mirror

    def __missing__(self, name: str) -> Any:
        return self.mirror(self.names[name])

    def __contains__(self, name: object) -> bool:
        return name in self.names


class _Proxy:
    """For a module, or for a class or an object of the user's."""

    def __init__(self, theirs: Any, mirror: Mirror) -> None:
        self.__theirs, self.__mirror = theirs, mirror

    def __getattr__(self, name: str) -> Any:
        theirs, mirror = self.__theirs, self.__mirror
        member = inspect.getattr_static(type(theirs), name, None)
        if isinstance(member, property):
            return mirror(member.fget)(self)
        if isinstance(member, FunctionType) or _is_func(member):
            return MethodType(mirror(member), self)
        return mirror(getattr(theirs, name))

    def __getitem__(self, key: Any) -> Any:
        return self.__getattr__("__getitem__")(key)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__getattr__("__call__")(*args, **kwargs)

    def __len__(self) -> int:
        return len(self.__theirs)

    def __bool__(self) -> bool:
        return bool(self.__theirs)
