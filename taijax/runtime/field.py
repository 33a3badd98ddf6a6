"""Fields: arrays that kernels use by name."""

from __future__ import annotations

from enum import Enum
from typing import Any

from taijax.errors import TaichiRuntimeError, TaichiSyntaxError, not_built, user_facing
from taijax.frontend import builder
from taijax.frontend.expr import element
from taijax.frontend.functions import Func
from taijax.frontend.iteration import Box, grouped
from taijax.frontend.struct import Struct, members_for
from taijax.ir import nodes as ir
from taijax.runtime.container import Container, as_shape
from taijax.runtime.snode import SNode, root
from taijax.types.base import DataType, make_field
from taijax.types.compound import StructType, Type, resolve


class Layout(Enum):
    """Accepted for Taichi's sake. The backend chooses the layout, which changes no result."""

    AOS, SOA = range(2)


class Field(Box):
    snode: SNode

    def parent(self, n: int = 1) -> SNode | None:
        return self.snode.parent(n)

    def _place(self, snode: SNode, offset: tuple[int, ...]) -> None:
        raise NotImplementedError


@Func
def _fill(field: Any, value: Any) -> None:
    for index in grouped(field):
        field[index] = value


class _DenseField(Container, Field):
    def __init__(self, element: Type, name: str) -> None:
        super().__init__(element)
        self._name = name or "field"

    def _place(self, snode: SNode, offset: tuple[int, ...]) -> None:
        if self._storage:
            raise TaichiRuntimeError("this field already has a place")
        self.snode, self._buffer = snode, ir.Buffer(self._name, self.element_type, offset)
        self._program.storage[self._buffer] = self._allocate(snode.shape, offset)

    @property
    def bounds(self) -> list[tuple[Any, Any]]:
        return [(start, start + extent) for start, extent in zip(self._offset, self.shape)]

    def _in_kernel(self, key: Any) -> Any:
        self._require_usable()
        return element(self._buffer, key)

    def fill(self, val: Any) -> None:
        (_fill if builder.in_kernel() else Container.fill)(self, val)


class ScalarField(_DenseField):
    pass


class MatrixField(_DenseField):
    pass


class StructField(Field):
    """One field for each member."""

    def __init__(self, kind: StructType, name: str) -> None:
        self._type = kind
        self._members = {
            key: _unplaced(member, f"{name}.{key}" if name else key) for key, member in kind.members.items()
        }

    def _place(self, snode: SNode, offset: tuple[int, ...]) -> None:
        for member in self._members.values():
            member._place(snode, offset)

    def __getattr__(self, name: str) -> Any:
        members = vars(self).get("_members", {})
        if name in members:
            return members[name]
        if name in ("shape", "snode"):
            return getattr(next(iter(members.values())), name)
        raise AttributeError(f"the struct field has no member {name!r}; it has {', '.join(members)}")

    @property
    def bounds(self) -> list[tuple[Any, Any]]:
        return list(next(iter(self._members.values())).bounds)

    @property
    def keys(self) -> list[str]:
        return list(self._members)

    def get_member_field(self, key: str) -> Any:
        return self._members[key]

    @user_facing
    def __getitem__(self, key: Any) -> Struct:
        if builder.in_kernel():
            return Struct._of({name: member[key] for name, member in self._members.items()}, self._type)
        return _StructView(self, key)

    def _leaves(self, value: Any) -> list[tuple[Any, Any]]:
        """Each field of numbers, with its part of a struct or of a dict."""
        parts = members_for(self._members, value)
        return [
            leaf
            for name, member in self._members.items()
            for leaf in (member._leaves(parts[name]) if isinstance(member, StructField) else [(member, parts[name])])
        ]

    @user_facing
    def __setitem__(self, key: Any, value: Any) -> None:
        # All parts are checked and read before any is stored.
        parts = [(leaf, leaf._checked(part)) for leaf, part in self._leaves(value)]
        for leaf, part in parts:
            leaf[key] = part

    __iter__ = Container.__iter__

    def fill(self, val: Any) -> None:
        for member in self._members.values():
            member.fill(val)

    def to_numpy(self) -> dict[str, Any]:
        return {name: member.to_numpy() for name, member in self._members.items()}

    @user_facing
    def from_numpy(self, array_dict: dict[str, Any]) -> None:
        for leaf, array in [(leaf, leaf._fitted(array)) for leaf, array in self._leaves(array_dict)]:
            leaf.from_numpy(array)

    def copy_from(self, other: StructField) -> None:
        self.from_numpy(other.to_numpy())

    def __repr__(self) -> str:
        return f"<StructField of {self._type}>"


class _StructView(Struct):
    """`x[i]` of a struct field. It reads and writes the field itself."""

    def __init__(self, field: StructField, key: Any) -> None:
        key = tuple(key) if hasattr(key, "to_list") else key  # A vector may be changed later.
        vars(self).update(_members=field._members, _struct_type=field._type, _key=key)

    def __getitem__(self, name: str) -> Any:
        return self._members[name][self._key]

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._members:
            raise self._no_member(name)
        self._members[name][self._key] = value


def _unplaced(kind: Type | StructType, name: str) -> Any:
    if isinstance(kind, StructType):
        return StructField(kind, name)
    return (MatrixField if kind.shape else ScalarField)(kind, name)


@make_field.register(DataType)
@user_facing
def field(
    dtype: object,
    shape: Any = None,
    order: str | None = None,
    name: str = "",
    offset: Any = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
) -> Any:
    """A field of zeros. Without a shape it must be placed under `ti.root` before it is used."""
    if builder.in_kernel():
        raise TaichiSyntaxError("a field cannot be created inside a kernel")
    if needs_grad or needs_dual:
        not_built("automatic differentiation (needs_grad, needs_dual)")
    created = _unplaced(resolve(dtype), name)
    if shape is None:
        if offset is not None or order is not None:
            raise TaichiSyntaxError("a field without a shape cannot have an offset or an order")
        return created
    sizes = as_shape(shape)
    if offset is not None and len(as_shape(offset)) != len(sizes):
        raise TaichiSyntaxError(f"offset {offset} does not match shape {sizes}")
    if order is not None and sorted(order) != [chr(ord("i") + axis) for axis in range(len(sizes))]:
        raise TaichiSyntaxError(f"order {order!r} must name each of the {len(sizes)} axes once, from i")
    root.dense(range(len(sizes)), sizes).place(created, offset=offset)
    return created
