"""Structs. In a kernel a struct is a Python object whose members are run-time values or references."""

from __future__ import annotations

import ast
import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from taijax.errors import TaichiSyntaxError, TaichiTypeError, user_facing
from taijax.frontend import typed
from taijax.frontend.builder import at_run_time
from taijax.frontend.expr import NUMBERS, Expr, lower
from taijax.frontend.matrix import Matrix, cast
from taijax.frontend.operand import Operand
from taijax.frontend.source import annotations_of, definition_of
from taijax.types.annotations import ArgPackType
from taijax.types.base import construct, convert_to
from taijax.types.compound import StructType, Type, checked_names, naming_member
from taijax.types.scalar import ScalarType

_METHODS = "__struct_methods"


class NoSuchMember(TaichiTypeError, AttributeError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])  # A `KeyError` would show its `repr`.


def no_such_member(name: object, members: Mapping[str, Any]) -> NoSuchMember:
    return NoSuchMember(f"there is no member {name!r}; the struct has {', '.join(members)}")


class Struct:
    _members: dict[str, Any]
    _struct_type: StructType | None
    _methods: dict[str, Any]

    @user_facing
    def __init__(self, members: Mapping[str, Any] | None = None, /, *others: Any, **named: Any) -> None:
        if others or not isinstance(members, Mapping | None):
            raise TaichiSyntaxError("the members of a struct need names: give a dict or keyword arguments")
        if repeated := [name for name in members or () if name in named]:
            raise TaichiSyntaxError(f"member {repeated[0]!r} is given twice")
        given = {**(members or {}), **named}
        methods = given.pop(_METHODS, {})
        converted = {name: _as_member(x) for name, x in checked_names(given).items()}
        vars(self).update(_members=converted, _struct_type=None, _methods=methods)

    @staticmethod
    def _of(members: dict[str, Any], kind: StructType | None) -> Struct:
        struct = object.__new__(Struct)
        vars(struct).update(_members=members, _struct_type=kind, _methods=kind.methods if kind else {})
        return struct

    def _map(self, function: Callable[[str, Any], Any]) -> Struct:
        mapped = Struct._of({name: function(name, x) for name, x in self._values().items()}, self._struct_type)
        vars(mapped)["_methods"] = self._methods
        return mapped

    def _values(self) -> dict[str, Any]:
        return {name: self._get(name) for name in self._members}

    def _get(self, name: str) -> Any:
        return self._members[name]

    def _set(self, name: str, value: Any) -> None:
        kind = self._struct_type
        self._members[name] = convert(value, kind.members[name]) if kind else _as_member(value)

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str) or name not in self._members:
            raise no_such_member(name, self._members)
        return self._get(name)

    @user_facing
    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._members:
            raise no_such_member(name, self._members)
        with naming_member(name):
            self._set(name, value)

    def __getattribute__(self, name: str) -> Any:
        """A member may have the name of a method, such as `keys` or `field`."""
        if name[0] != "_" and name in self._members:
            return self._get(name)
        return object.__getattribute__(self, name)

    def __getattr__(self, name: str) -> Any:
        if "_members" not in vars(self):  # Being copied or unpickled.
            raise AttributeError(name)
        if name in self._methods:
            return self._methods[name].__get__(self, type(self))
        return self[name]

    __setattr__ = __setitem__

    @user_facing
    def __delitem__(self, name: str) -> NoReturn:
        raise TaichiTypeError(f"member {name!r} cannot be deleted")

    __delattr__ = __delitem__

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Any:
        return iter(self._values().values())

    @property
    def entries(self) -> dict[str, Any]:
        return self._values()

    @property
    def keys(self) -> list[str]:
        return list(self._members)

    @property
    def items(self) -> Any:
        return self._values().items()

    @property
    def methods(self) -> dict[str, Any]:
        return self._methods

    def to_dict(self, include_methods: bool = False, include_ndim: bool = False) -> dict[str, Any]:
        """With `include_methods`, `ti.Struct(...)` of the result has the methods too. Lists show their own `ndim`."""

        def plain(x: Any) -> Any:
            if isinstance(x, Struct):
                return Struct.to_dict(x, include_methods)
            return x.to_list() if isinstance(x, Matrix) else x

        members = {name: plain(member) for name, member in self._values().items()}
        return members | {_METHODS: self._methods} if include_methods else members

    def __repr__(self) -> str:
        return str(Struct.to_dict(self))

    def _conforms_to(self, kind: StructType) -> bool:
        """For `isinstance`. A struct without a type needs only members of the right shape and kind of number."""
        if self._struct_type:
            return is_same_type(self._struct_type, kind)
        return list(self._members) == list(kind.members) and all(map(_could_be, self, kind.members.values()))

    @staticmethod
    @user_facing
    def field(members: Mapping[str, Any], shape: Any = None, **options: Any) -> Any:
        return StructType(members, options.pop("methods", None)).field(shape, **options)


class ArgPack(Struct):
    """Several arguments of a kernel as one. Unlike a struct's, its members may be arrays and fields."""


def _as_member(value: Any) -> Any:
    if isinstance(value, dict):
        return Struct(value)
    return Matrix(value) if isinstance(value, list | tuple) else value


def _could_be(value: Any, kind: Any) -> bool:
    if isinstance(kind, StructType):
        return isinstance(value, Struct) and value._conforms_to(kind)
    if isinstance(value, Operand) and value.ndim:
        return bool(value.get_shape() == kind.shape)
    is_float = value.dtype.is_float if isinstance(value, Expr) else not hasattr(value, "__index__")
    return isinstance(value, (Expr, *NUMBERS)) and isinstance(kind, ScalarType) and is_float == kind.is_float


def type_of(value: Any) -> Type | StructType | None:
    """Of a run-time value, or a struct of them."""
    if isinstance(value, Struct):
        members = {name: type_of(member) for name, member in value._values().items()}
        return None if None in members.values() else StructType(members)
    return value.type if isinstance(value, Expr) else None


def is_same_type(a: Type | StructType, b: Type | StructType) -> bool:
    """Methods do not count."""
    if isinstance(a, StructType) and isinstance(b, StructType):
        return list(a.members) == list(b.members) and all(map(is_same_type, a.members.values(), b.members.values()))
    return a == b


def members_for(names: Mapping[str, Any], value: Any) -> dict[str, Any]:
    """The members of `value`, which must be a struct or a dict with just these names."""
    members = value._values() if isinstance(value, Struct) else value
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        members = {name: value[name] for name in value.dtype.names}
    wanted = f"a struct with members {', '.join(names)} is needed here"
    if not isinstance(members, Mapping):
        raise TaichiTypeError(f"{wanted}, not {value!r}")
    if members.keys() != names.keys():
        missing = [f"{name!r} is missing" for name in names if name not in members]
        extra = [f"{name!r} is not one of them" for name in members if name not in names]
        raise TaichiTypeError(f"{wanted}, but {' and '.join(missing + extra)}")
    return dict(members)


def convert(value: Any, kind: Type | StructType) -> Any:
    """A copy of the value with the given type. For a struct, a bare number or tensor is its first member."""
    if isinstance(kind, StructType):
        return kind(value) if isinstance(value, (*NUMBERS, Expr)) else _converted_struct(kind, value)
    if at_run_time():
        return Expr(typed.convert(lower(value), kind))
    if not kind.shape and not isinstance(value, NUMBERS) and getattr(value, "ndim", None) != 0:
        raise TaichiTypeError(f"a value of type {kind} is needed here, not {value!r}")
    return kind(value) if kind.shape else cast(value, kind)


@convert_to.register(StructType)
def _converted_struct(kind: StructType, value: Any) -> Struct:
    given, members = members_for(kind.members, value), {}
    for name, member in kind.members.items():
        with naming_member(name):
            members[name] = convert(given[name], member)
    return Struct._of(members, kind)


def _by_name(names: Mapping[str, Any], args: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    if len(args) > len(names):
        raise TaichiSyntaxError(f"{len(args)} values were given for the members {', '.join(names)}")
    given = dict(zip(names, args))
    for name in named:
        if name in given:
            raise TaichiSyntaxError(f"member {name!r} is given twice")
        if name not in names:
            raise TaichiSyntaxError(no_such_member(name, names).cause)
    return given | named


@construct.register(StructType)
def _struct(kind: StructType, /, *args: Any, **named: Any) -> Struct:
    """Members that are left out are zero."""
    return _converted_struct(kind, dict.fromkeys(kind.members, 0) | _by_name(kind.members, args, named))


@construct.register(ArgPackType)
def _argpack(kind: ArgPackType, /, *args: Any, **named: Any) -> ArgPack:
    return ArgPack(members_for(kind.members, _by_name(kind.members, args, named)))


@user_facing
def dataclass(cls: type) -> StructType:
    """Make a struct type from a class: its annotations are the members, its functions the methods."""
    members = annotations_of(cls)()
    if defaulted := [name for name in members if hasattr(cls, name)]:
        raise TaichiSyntaxError(f"member {defaulted[0]!r} of a ti.dataclass cannot have a default value")
    written = Counter(ast.unparse(s.target) for s in definition_of(cls) if isinstance(s, ast.AnnAssign))
    if repeated := [name for name, count in written.items() if count > 1]:
        raise TaichiSyntaxError(f"member {repeated[0]!r} of {cls.__name__} is declared twice")
    methods = {
        name: method
        for name in dir(cls)
        if not name.startswith("__") and hasattr(method := inspect.getattr_static(cls, name), "__get__")
    }
    return StructType(members, methods)
