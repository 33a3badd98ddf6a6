"""Sparse SNodes and those under them."""

from __future__ import annotations

import operator
from typing import Any

from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.frontend.expr import subscripts
from taijax.ir.sparse import Grid, Kind, Node
from taijax.limits import MOST_SCALARS
from taijax.runtime import program
from taijax.runtime.snode import SNode
from taijax.sparse.field import SparseField
from taijax.sparse.functions import List
from taijax.sparse.housing import Housing
from taijax.sparse.kernels import deactivate_each


class SparseSNode(SNode):
    _own: Node
    _housing: Housing

    def __init__(self, parent: SNode, extents: dict[int, int], kind: Kind) -> None:
        super().__init__(parent, extents)
        if max(self.shape) > MOST_SCALARS:
            raise TaichiValueError(f"shape {self.shape} gives indices that do not fit in i32")
        self._program, self._placed, self._is_sealed = program.current(), list[Any](), False
        self._above = above = parent if isinstance(parent, SparseSNode) else None
        self._top: SparseSNode = above._top if above else self
        outer = above._own if above else Node("dense", _grid(parent), None)
        self._own = Node(kind, _grid(self), outer)
        self._housing = Housing(self._own, above._housing if above else None, self._program)
        outer.children.append(self._own)
        self._program.sparse_snodes[self] = None

    def _sparse_path(self) -> list[SparseSNode]:
        return [snode for snode in self._path() if isinstance(snode, SparseSNode)]

    @property
    def _node(self) -> Node:  # type: ignore[override]
        self._seal()
        return self._own

    def _seal(self) -> None:
        """Whoever uses a node counts on knowing all that is under it."""
        if not (self._program.is_running and self in self._program.sparse_snodes):
            raise TaichiRuntimeError("this SNode has been destroyed, or was created before the last ti.init()")
        self._top._is_sealed = True

    def _require_open(self) -> None:
        super()._require_open()
        self._require_unsealed()

    def _require_unsealed(self) -> None:
        if self._top._is_sealed:
            raise TaichiRuntimeError("nothing can be added under a sparse SNode once it has been used")

    def _child(self, extents: dict[int, int]) -> SNode:
        self._require_open()
        return SparseSNode(self, self._extents | extents, "dense")

    def _took(self, field: Any) -> None:
        self._placed += [field] * getattr(field, "_is_primal", True)

    def _sparse_nodes(self) -> list[Node]:
        return self._own.path()

    def _house(self, field: Any, offset: tuple[int, ...]) -> None:
        self._require_unsealed()
        array = self._housing.contents(field._name, field.element_type)
        self._own.fields.append(array)
        SparseField.adopt(field, self, array, offset)

    @user_facing
    def reserve(self, blocks: int) -> None:
        """Make room for this many more active cells of a pointer, or chunks of a dynamic node's lists.

        Only a `ti.functional` function needs that: elsewhere memory grows by itself.
        """
        if self._program.session.is_tracing:
            raise TaichiRuntimeError("reserve() must be called before the ti.functional function, not inside it")
        self._housing.pools.make_room(self._housing.for_each_pool(operator.index(blocks)))

    def _free(self) -> None:
        del self._program.sparse_snodes[self]
        self._housing.free()

    def _deactivate_under(self, ancestor: SNode) -> None:
        """Its share of the ancestor's `deactivate_all`. A pointer or a list empties all that is under it."""
        between = [snode for snode in self._sparse_path()[1:] if ancestor in snode._path()]
        if self._node.state and not any(snode._own.kind in ("pointer", "dynamic") for snode in between):
            deactivate_each(self, self._parent if self._own.kind == "dynamic" else self)

    def _list(self, field: Any, key: Any) -> List | None:
        """For the SNode of a field: `field[key]`, if that leaves out the index of a dynamic node just above."""
        index = subscripts(tuple(key) if isinstance(key, list) else key)
        if not (self._above and (node := self._above._node).kind == "dynamic" and len(index) < len(self.shape)):
            return None
        starts = [start for k, (start, _) in enumerate(field._box()) if k != node.axis]
        return List(field, [at - start if start else at for at, start in zip(index, starts)])

    def __repr__(self) -> str:
        return f"<{self._own.kind} SNode of shape {self.shape}>"


def _grid(snode: SNode) -> Grid:
    return Grid(tuple(sorted(snode._extents)), snode.shape)
