"""Fields of structs, which are one field for each member."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from taijax.errors import TaichiRuntimeTypeError, user_facing
from taijax.frontend import builder
from taijax.frontend.struct import Struct, members_for, no_such_member
from taijax.ir import nodes as ir
from taijax.ir.sparse import Node
from taijax.runtime.container import refuse_iteration
from taijax.runtime.field import Field, PlacedField
from taijax.runtime.snode import SNode
from taijax.types.compound import StructType, naming_member


def _as_source(leaf: PlacedField, source: Any) -> PlacedField:
    if not isinstance(source, PlacedField):
        raise TaichiRuntimeTypeError("a struct cannot be copied to a number, a vector or a matrix")
    leaf._require_shape(np.broadcast_to(0, source.shape + source.element_shape))
    return source


class StructField(Field):
    def __init__(self, kind: StructType, members: dict[str, Any]) -> None:
        self._struct_type, self._members = kind, members
        self._companions: dict[str, StructField] = {}
        self._attributes = dict(members)

    def __getattribute__(self, name: str) -> Any:
        """A member may have the name of a method, such as `parent` or `shape`."""
        if name[0] != "_" and name in self._members:
            return self._attributes[name]
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """As in Taichi, `f.a = g` gives the name `f.a` another meaning, and leaves `f[i].a` as it was."""
        (self._attributes if name in vars(self).get("_attributes", ()) else vars(self))[name] = value

    def __getattr__(self, name: str) -> Any:
        if "_members" not in vars(self):  # Being copied.
            raise AttributeError(name)
        return self._attributes.get(name) or StructField.get_member_field(self, name)

    def _first(self) -> PlacedField:
        member: PlacedField | StructField = next(iter(self._members.values()))
        return member._first() if isinstance(member, StructField) else member

    @property
    def shape(self) -> tuple[int, ...]:
        return self._first().shape

    @property
    def snode(self) -> SNode:
        return self._first().snode

    def _place(self, snode: SNode, offset: tuple[int, ...]) -> None:
        for member in self._members.values():
            member._place(snode, offset)

    @property
    def _node(self) -> Node | None:  # type: ignore[override]
        return self._first()._node

    def _box(self) -> list[tuple[Any, Any]]:
        return self._first()._box()

    def _buffers(self) -> dict[str, ir.Buffer]:
        return {f".{name}{rest}": x for name, member in self._members.items() for rest, x in member._buffers().items()}

    @property
    def keys(self) -> list[str]:
        return list(self._members)

    @property
    def field_dict(self) -> dict[str, Any]:
        return self._members

    @user_facing
    def get_member_field(self, key: str) -> Any:
        if key not in self._members:
            raise no_such_member(key, self._members)
        return self._members[key]

    # The fields that hold its derivatives

    def _companion(self, role: str) -> StructField:
        if role not in self._companions:
            members = {name: member._companion(role) for name, member in self._members.items()}
            self._companions[role] = StructField(self._struct_type, members)
        return self._companions[role]

    def _place_companion(self, role: str) -> None:
        for member in self._members.values():
            member._place_companion(role)

    def _promise_companion(self, role: str) -> None:
        for member in self._members.values():
            member._promise_companion(role)

    @property
    def grad(self) -> StructField:
        return self._companion("grad")

    @property
    def dual(self) -> StructField:
        return self._companion("dual")

    # Contents. Every part of a new value is checked and read before any is stored.

    def _leaves(self, value: Any, check: Callable[[PlacedField, Any], Any]) -> list[tuple[PlacedField, Any]]:
        """Each field of numbers, with its checked part of a struct or of a dict."""
        leaves: list[tuple[PlacedField, Any]] = []
        for name, part in members_for(self._members, value).items():
            member = self._members[name]
            with naming_member(name):
                leaves += (
                    member._leaves(part, check) if isinstance(member, StructField) else [(member, check(member, part))]
                )
        return leaves

    def _map(self, function: Callable[[PlacedField], Any]) -> dict[str, Any]:
        return {k: x._map(function) if isinstance(x, StructField) else function(x) for k, x in self._members.items()}

    @user_facing
    def __getitem__(self, key: Any) -> Any:
        if builder.in_kernel():
            if (whole_list := self._first().snode._list(self, key)) is not None:
                return whole_list
            return Struct._of({name: member[key] for name, member in self._members.items()}, self._struct_type)
        self._first()._position(key)
        return _StructView(self, key)

    @user_facing
    def __setitem__(self, key: Any, value: Any) -> None:
        for leaf, part in self._leaves(value, PlacedField._checked):
            leaf[key] = part

    __iter__ = refuse_iteration

    @user_facing
    def fill(self, val: Any) -> None:
        """With a number for every scalar, or with a struct or a dict."""
        value = val if isinstance(val, Struct | dict) else self._map(lambda _: val)
        if builder.in_kernel():
            for leaf, part in self._leaves(value, lambda _, part: part):
                leaf.fill(part)
        else:
            for leaf, element in self._leaves(value, PlacedField._filler):
                leaf._overwrite("fill", element)

    def to_numpy(self, *, keep_dims: bool = False, copy: bool | None = True) -> dict[str, Any]:
        return self._map(lambda leaf: leaf.to_numpy(keep_dims=keep_dims, copy=copy))

    def to_jax(self) -> dict[str, Any]:
        return self._map(PlacedField.to_jax)

    @user_facing
    def from_numpy(self, array_dict: dict[str, Any]) -> None:
        for leaf, array in self._leaves(array_dict, PlacedField._checked_array):
            leaf.from_numpy(array)

    @user_facing
    def from_jax(self, array_dict: dict[str, Any]) -> None:
        for leaf, array in self._leaves(array_dict, PlacedField._checked_array):
            leaf.from_jax(array)

    @user_facing
    def copy_from(self, other: StructField) -> None:
        if not isinstance(other, StructField):
            raise TaichiRuntimeTypeError(f"copy_from takes a field of structs, not {type(other).__name__}")
        for leaf, source in self._leaves(other._map(lambda part: part), _as_source):
            leaf.copy_from(source)

    def __str__(self) -> str:
        return repr(self) if builder.in_kernel() or not self._first()._memory else str(StructField.to_numpy(self))

    def __repr__(self) -> str:
        return f"<StructField of {self._struct_type}>"


class _StructView(Struct):
    """`x[i]` of a struct field. It reads and writes the field itself."""

    def __init__(self, field: StructField, key: Any) -> None:
        key = tuple(key) if hasattr(key, "__len__") else key  # A vector or a list may be changed later.
        vars(self).update(vars(Struct._of(field._members, field._struct_type)), _element_key=key)

    def _get(self, name: str) -> Any:
        return self._members[name][self._element_key]

    def _set(self, name: str, value: Any) -> None:
        self._members[name][self._element_key] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return Struct._of, (self._values(), self._struct_type)
