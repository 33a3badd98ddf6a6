"""The elements of a mesh: all those of a kind, one of them in a kernel, and its neighbours."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from taijax.errors import TaichiIndexError, TaichiSyntaxError, TaichiTypeError, blaming, user_facing
from taijax.frontend import typed
from taijax.frontend.arrays import guarded
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, lower, subscripts
from taijax.frontend.iteration import Box
from taijax.frontend.variables import choose
from taijax.ir import nodes as ir
from taijax.mesh.tables import NOWHERE, Table
from taijax.mesh.topology import KINDS, Kind, Topology, arity
from taijax.runtime.container import refuse_iteration
from taijax.runtime.creation import Layout, field
from taijax.types.scalar import i32


class _NoSuchAttribute(TaichiTypeError, AttributeError):
    pass


class Elements(Box):
    """Such as `mesh.verts`. Each attribute that is placed on it is a field, indexed by `id`."""

    _can_be_inner = True

    def __init__(self, kind: Kind, topology: Topology, siblings: Mapping[Kind, Elements]) -> None:
        self._kind, self._topology, self._siblings = kind, topology, siblings
        self._fields: dict[str, Any] = {}
        self._tables: dict[Kind, Table] = {}

    @user_facing
    def place(
        self, members: Mapping[str, Any], reorder: bool = False, needs_grad: bool = False, layout: Layout = Layout.SOA
    ) -> None:
        """Give each element these attributes, as in `{"x": ti.math.vec3}`. `reorder` and `layout` change no result."""
        self._require_some()
        created = {}
        for name, dtype in checked_members(members).items():
            with blaming(f"attribute {name!r}"):
                if name in self._fields:
                    raise TaichiSyntaxError(f"the {self._kind.plural} already have it [mesh.attribute]")
                created[name] = field(dtype, len(self), name=f"{self._kind.plural}.{name}", needs_grad=needs_grad)
        self._fields |= created

    @property
    def keys(self) -> list[str]:
        return list(self._fields)

    @user_facing
    def get_member_field(self, key: str) -> Any:
        if key not in self._fields:
            placed = ", ".join(self._fields) or "none; see place()"
            raise _NoSuchAttribute(f"the {self._kind.plural} have no attribute {key!r}; they have {placed}")
        return self._fields[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # As when it is being copied.
            raise AttributeError(name)
        return self.get_member_field(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):  # Kernels would not see it through an element.
            raise _NoSuchAttribute(f"{self._kind.plural}.{name} cannot be set; use place(), and then fill its field")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return self._topology.count(self._kind)

    def __getitem__(self, key: Any) -> Element:
        current(f"mesh.{self._kind.plural}[...]")
        return _picked(self, f"the mesh's {self._kind.plural}", key, len(self), lambda position: position)

    __iter__ = refuse_iteration

    def __repr__(self) -> str:
        return f"<{len(self)} {self._kind.plural} of a mesh>"

    def _require_some(self) -> None:
        if not len(self):
            raise TaichiTypeError(f"a mesh of {self._topology.top.plural} has no {self._kind.plural}")

    def _box(self) -> list[tuple[Any, Any]]:
        return [(0, len(self))]

    def _targets(self, indices: list[Expr]) -> list[Any]:
        return [Element(self, indices[0])]

    def _table(self, target: Kind) -> Table:
        if target not in self._tables:
            name, relation = f"{self._kind.plural}.{target.plural}", self._topology.relation(self._kind, target)
            self._tables[target] = Table(name, relation, arity(self._kind, target))
        return self._tables[target]


def checked_members(members: Any) -> Mapping[str, Any]:
    if not isinstance(members, Mapping):
        raise TaichiTypeError(f"place() takes a dict of names and types, such as {{'mass': float}}, not {members!r}")
    for name in members:
        if not isinstance(name, str) or name in ("id", *KINDS) or name.startswith("_") or name in vars(Elements):
            raise TaichiSyntaxError(f"{name!r} cannot be the name of an attribute [mesh.attribute]")
    return members


class Element:
    """One vertex, edge, face or cell in a kernel. Its attributes are references into their fields."""

    def __init__(self, elements: Elements, index: Expr, doubt: str = "") -> None:
        self._elements, self._index = elements, index
        self._doubt = doubt
        """The mistake that it is to use this element, if its index turns out to be `NOWHERE`."""

    @property
    def id(self) -> Expr:
        if self._doubt:  # Only now, since a program may name `e.faces[1]` first and test `e.faces.size` afterwards.
            guarded(self._index != NOWHERE, lambda: None, self._doubt, is_read=True)
        return self._index

    def __getattr__(self, name: str) -> Any:
        if name in KINDS:
            return Neighbours(self, self._elements._siblings[KINDS[name]])
        return self._elements.get_member_field(name)[self.id]

    def __eq__(self, other: object) -> Any:
        if not (isinstance(other, Element) and other._elements is self._elements):
            raise TaichiTypeError(f"{self!r} can be compared only with another of the same mesh; use its .id")
        return self.id == other.id

    def __ne__(self, other: object) -> Any:
        return (self == other) == 0

    def __bool__(self) -> bool:
        raise TaichiTypeError(f"{self!r} is neither true nor false; test the .size of its relation")

    def __repr__(self) -> str:
        return f"<{self._elements._kind.noun}>"


class Neighbours(Box):
    """Such as `v.edges`."""

    _can_be_inner = True

    def __init__(self, owner: Element, elements: Elements) -> None:
        elements._require_some()
        self._owner, self._elements = owner, elements
        self._table = owner._elements._table(elements._kind)
        self._name = f"the {owner._elements._kind.noun}'s {elements._kind.plural}"

    @property
    def size(self) -> Any:
        """A Python number if these are parts of the element, and otherwise a run-time value."""
        return self._table.size(self._owner.id)

    def __len__(self) -> int:
        if not isinstance(size := self.size, int):
            raise TaichiTypeError(f"the number of {self._name} is known only at run time; use .size or a plain `for`")
        return size

    def __iter__(self) -> Iterator[Element]:
        return iter([self[position] for position in range(len(self))])

    def __getitem__(self, key: Any) -> Element:
        return _picked(self._elements, self._name, key, self.size, self._at)

    def __repr__(self) -> str:
        return f"<{self._name}>"

    def _at(self, position: Expr) -> Expr:
        return self._table.neighbour(self._owner._index, position)

    def _box(self) -> list[tuple[Any, Any]]:
        return [(0, self.size)]

    def _targets(self, indices: list[Expr]) -> list[Any]:
        return [Element(self._elements, self._at(indices[0]))]


def _picked(elements: Elements, name: str, key: Any, size: Any, index_at: Callable[[Expr], Expr]) -> Element:
    """The element at a position in a list of them."""
    if len(keys := subscripts(key)) != 1 or isinstance(keys[0], slice):
        raise TaichiIndexError(f"{name} take one integer index [mem.index]")
    position = Expr(typed.index(lower(keys[0])))
    is_constant = isinstance(position.value, ir.Const)
    mistake = f"index {position.constant()} is outside {name}" if is_constant else f"an index is outside {name}"
    if is_constant and isinstance(size, int):
        if 0 <= position.constant() < size:
            return Element(elements, index_at(position))
        current().emit(ir.Fault, "mem.bounds", f"{mistake}, of which there are {size}")
        return Element(elements, i32(NOWHERE))
    is_inside = (position >= 0) & (position < size)
    return Element(elements, choose(lower(is_inside), lambda: index_at(position), lambda: i32(NOWHERE)), mistake)


def mesh_patch_idx() -> Expr:
    """A mesh is one patch here."""
    current("ti.mesh_patch_idx()")
    return Expr(lower(0, i32))
