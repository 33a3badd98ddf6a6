"""What a kernel can do with a sparse SNode. An index is the node's own: it starts at zero, and counts its cells."""

from __future__ import annotations

from typing import Any

from taijax.errors import TaichiIndexError, TaichiTypeError, user_facing
from taijax.frontend import typed
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, lower, subscripts
from taijax.frontend.variables import assign
from taijax.ir import nodes as ir
from taijax.ir.sparse import Node, Structural
from taijax.runtime import program
from taijax.types.scalar import i32, u1


def _node(snode: Any, function: str, is_list: bool = False) -> Node:
    current(function)
    node = getattr(snode, "_node", None)
    if not (isinstance(node, Node) and node.state and (node.kind == "dynamic" or not is_list)):
        wanted = "dynamic" if is_list else "pointer, bitmasked or dynamic"
        raise TaichiTypeError(f"{function} takes a {wanted} SNode, such as x.parent(), not {snode!r} [sparse.query]")
    return node


def _structural(op: Any, node: Node, indices: Any) -> Structural:
    """As in Taichi, the index of a cell may stand for that of its list."""
    assert node.state
    index = subscripts(tuple(indices) if isinstance(indices, list) else indices)
    rank = len((node.grid if op in ("is_active", "activate") else node.state.grid).axes)
    if rank < len(index) == len(node.grid.axes):
        del index[node.axis]
    if len(index) != rank:
        raise TaichiIndexError(f"this takes {rank} indices, not {len(index)} [mem.index]")
    return current().emit(Structural, i32, op, node, tuple(typed.index(lower(at)) for at in index))


def is_active(node: Any, indices: Any) -> Expr:
    """A `u1`."""
    return Expr(_structural("is_active", _node(node, "ti.is_active"), indices)).cast(u1)


def activate(node: Any, indices: Any) -> None:
    """Activate a cell, and those that hold it."""
    _structural("activate", _node(node, "ti.activate"), indices)


def deactivate(node: Any, indices: Any) -> None:
    """Deactivate a cell, or empty a list. What was in it becomes zero, unless the node is bitmasked."""
    _structural("deactivate", _node(node, "ti.deactivate"), indices)


def length(node: Any, indices: Any) -> Expr:
    return Expr(_structural("length", _node(node, "ti.length", is_list=True), indices))


def append(node: Any, indices: Any, val: Any) -> Expr:
    """Add a value to the end of a list, in one step, and give the length that it had."""
    _node(node, "ti.append", is_list=True)
    if len(node._placed) != 1:
        raise TaichiTypeError(f"ti.append needs one field under the SNode, not {len(node._placed)}; use x[i].append()")
    return List(node._placed[0], indices).append(val)


class List:
    """One list of a field that is placed under a dynamic SNode: `x[i]`, with one index left out."""

    def __init__(self, field: Any, indices: Any) -> None:
        self.field, self.snode, self.indices = field, field.snode.parent(), indices

    def append(self, val: Any) -> Expr:
        node = _node(self.snode, "append()", is_list=True)
        slot = _structural("extend", node, self.indices)
        index = zip((*slot.index[: node.axis], slot, *slot.index[node.axis :]), self.field._box())
        builder = current()
        with builder.setting(block=builder.emit(ir.If, lower(Expr(slot) < node.capacity), [], []).then):
            assign(self.field[tuple(Expr(at) + start if start else Expr(at) for at, (start, _) in index)], val)
        return Expr(slot)

    def length(self) -> Expr:
        return length(self.snode, self.indices)

    def deactivate(self) -> None:
        deactivate(self.snode, self.indices)

    def __repr__(self) -> str:
        return "a list of a dynamic SNode"


@user_facing
def deactivate_all_snodes() -> None:
    for builder in dict.fromkeys(list(snode._path())[-1] for snode in program.current().sparse_snodes):
        builder.deactivate_all()
