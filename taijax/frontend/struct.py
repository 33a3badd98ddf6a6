"""Structs. In a kernel a struct is a Python object whose members are run-time values or references."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from taijax.errors import TaichiSyntaxError, TaichiTypeError, user_facing
from taijax.frontend import typed
from taijax.frontend.builder import at_run_time
from taijax.frontend.expr import NUMBERS, Expr, lower
from taijax.frontend.matrix import Matrix, cast
from taijax.frontend.source import annotations_of
from taijax.types.base import construct
from taijax.types.compound import StructType, Type


class Struct:
    _members: dict[str, Any]
    _struct_type: StructType | None

    def __init__(self, members: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        given = {**(members or {}), **named}
        vars(self).update(_members={name: _as_member(x) for name, x in given.items()}, _struct_type=None)

    @staticmethod
    def _of(members: dict[str, Any], kind: StructType | None) -> Struct:
        struct = object.__new__(Struct)
        vars(struct).update(_members=members, _struct_type=kind)
        return struct

    def _map(self, function: Callable[[str, Any], Any]) -> Struct:
        return Struct._of({name: function(name, x) for name, x in self._values().items()}, self._struct_type)

    def _values(self) -> dict[str, Any]:
        return {name: self[name] for name in self._members}

    def __getitem__(self, name: str) -> Any:
        return self._members[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._members:
            raise self._no_member(name)
        kind = self._struct_type
        self._members[name] = convert(value, kind.members[name]) if kind else _as_member(value)

    def __getattr__(self, name: str) -> Any:
        if "_members" not in vars(self):  # Being copied or unpickled.
            raise AttributeError(name)
        if name in self._members:
            return self[name]
        methods = self._struct_type.methods if self._struct_type else {}
        if name in methods:
            return methods[name].__get__(self, type(self))
        if name in ("entries", "keys", "items", "methods"):  # Not properties, which would hide members so named.
            values = self._values()
            return {"entries": values, "keys": list(values), "items": values.items(), "methods": methods}[name]
        raise self._no_member(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def _no_member(self, name: str) -> AttributeError:
        return AttributeError(f"the struct has no member {name!r}; it has {', '.join(self._members)}")

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Any:
        return iter(self._values().values())

    def to_dict(self) -> dict[str, Any]:
        def plain(x: Any) -> Any:
            return x.to_dict() if isinstance(x, Struct) else x.to_list() if isinstance(x, Matrix) else x

        return {name: plain(member) for name, member in self._values().items()}

    def __repr__(self) -> str:
        return str(self.to_dict())

    @staticmethod
    def field(members: Mapping[str, Any], shape: Any = None, **options: Any) -> Any:
        return StructType(members, options.pop("methods", None)).field(shape, **options)


def _as_member(value: Any) -> Any:
    if isinstance(value, dict):
        return Struct(value)
    return Matrix(value) if isinstance(value, list | tuple) else value


def members_for(names: Mapping[str, Any], value: Any) -> dict[str, Any]:
    """The members of `value`, which must be a struct or a dict with just these names."""
    members = value._values() if isinstance(value, Struct) else value
    if not isinstance(members, dict) or members.keys() != names.keys():
        given = f"members {', '.join(members)}" if isinstance(members, dict) else repr(value)
        raise TaichiTypeError(f"a struct with members {', '.join(names)} is needed here, not {given}")
    return members


def convert(value: Any, kind: Type | StructType) -> Any:
    """A copy of the value with the given type. For a struct, a bare number or tensor is its first member."""
    if isinstance(kind, StructType):
        if isinstance(value, (*NUMBERS, Expr)):
            return kind(value)
        members = members_for(kind.members, value)
        return Struct._of({name: convert(members[name], t) for name, t in kind.members.items()}, kind)
    if at_run_time():
        return Expr(typed.convert(lower(value), kind))
    return kind(value) if kind.shape else cast(value, kind)


@construct.register(StructType)
def _struct(kind: StructType, /, *args: Any, **named: Any) -> Struct:
    """Members that are left out are zero."""
    if len(args) > len(kind.members):
        raise TaichiSyntaxError(f"{kind} has {len(kind.members)} members, but {len(args)} were given")
    given = dict(zip(kind.members, args))
    for name in named:
        if name in given or name not in kind.members:
            raise TaichiSyntaxError(f"member {name!r} is {'given twice' if name in given else f'not in {kind}'}")
    given |= named
    return Struct._of({name: convert(given.get(name, 0), t) for name, t in kind.members.items()}, kind)


@user_facing
def dataclass(cls: type) -> StructType:
    """Make a struct type from a class: its annotations are the members, its functions the methods."""
    members = annotations_of(cls)
    if defaulted := [name for name in members if hasattr(cls, name)]:
        raise TaichiSyntaxError(f"member {defaulted[0]!r} of a ti.dataclass cannot have a default value")
    methods = {
        name: method
        for name in dir(cls)
        if not name.startswith("__") and hasattr(method := inspect.getattr_static(cls, name), "__get__")
    }
    return StructType(members, methods)
