"""Reading, declaring and assigning whatever a name can stand for: tensors, structs, and lists of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from taijax.errors import TaichiSyntaxError, TaichiTypeError
from taijax.frontend import typed
from taijax.frontend.builder import current
from taijax.frontend.expr import NUMBERS, Expr, Reference, declare, lower
from taijax.frontend.iteration import Box
from taijax.frontend.operand import Operand
from taijax.frontend.struct import Struct, members_for
from taijax.ir import nodes as ir
from taijax.types.compound import naming_member, shaped


def _map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Containers in which nothing changes keep their identity."""
    if isinstance(value, Struct):
        return value._map(lambda _, member: _map_leaves(function, member))
    if type(value) not in (list, tuple, dict):
        return function(value)
    old = list(value.values()) if isinstance(value, dict) else value
    new = [_map_leaves(function, item) for item in old]
    if all(a is b for a, b in zip(old, new)):
        return value
    return dict(zip(value, new)) if isinstance(value, dict) else type(value)(new)


def read(value: Any) -> Any:
    """The value as it is now, whatever is stored later."""
    return _map_leaves(lambda leaf: Expr(leaf.value) if isinstance(leaf, Reference) else leaf, value)


def copy_to_variables(name: str, value: Any) -> Any:
    """Give each number and tensor in the value a new local. Other Python objects stay as they are."""

    def copy(leaf: Any) -> Any:
        is_number = isinstance(leaf, NUMBERS) or (isinstance(leaf, np.ndarray) and not leaf.shape)
        return declare(name, lower(leaf)) if is_number or isinstance(leaf, Operand) else leaf

    return _map_leaves(copy, value)


def assign(target: Any, value: Any) -> None:
    if isinstance(target, Struct):
        members = members_for(target._members, value)
        for name, member in target._members.items():
            with naming_member(name):
                assign(member, members[name])
    elif isinstance(target, list | tuple):
        for item, part in zip(target, unpack(value, len(target))):
            assign(item, part)
    else:
        reference(target).store(value)


def reference(target: Any) -> Expr:
    if isinstance(target, Struct):
        raise TaichiTypeError("structs have no arithmetic; update a member")
    if isinstance(target, Box):
        raise TaichiSyntaxError("a field or an ndarray is changed through an index: x[i], or x[None] if it has no axes")
    if not isinstance(target, Expr):
        raise TaichiSyntaxError(
            f"a kernel cannot change this {type(target).__name__}, which is a compile-time value; "
            "keep data that changes in a local variable or a field"
        )
    return target


def unpack(value: Any, count: int) -> list[Any]:
    if isinstance(value, (*NUMBERS, Struct)) or (isinstance(value, Operand) and value.ndim != 1):
        raise TaichiSyntaxError("only a tuple, a list or a vector can be unpacked")
    items = list(value)
    if len(items) != count:
        raise TaichiSyntaxError(f"{len(items)} values cannot be unpacked into {count} targets")
    return items


def choose(condition: ir.Value, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
    """`first() if condition else second()`, of which only the chosen one runs."""
    builder = current()
    arms: tuple[ir.Block, ir.Block] = [], []
    with builder.setting(block=arms[0]):
        a = first()
    with builder.setting(block=arms[1]):
        b = second()

    def merge(a: Any, b: Any) -> Any:
        if isinstance(a, Struct):
            return a._map(lambda name, member: merge(member, members_for(a._members, b)[name]))
        if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
            return tuple(map(merge, a, b))
        values = []
        for arm, value in zip(arms, (a, b)):
            with builder.setting(block=arm):
                values.append(lower(value))
        if len({value.type.shape for value in values} - {()}) > 1:
            raise TaichiTypeError(f"the alternatives have different shapes: {values[0].type} and {values[1].type}")
        kind = shaped(max(value.type.shape for value in values), typed.common_dtype(values))
        ready = next((k for k in (1, 0) if not arms[k]), None)  # As in `a and b`: it needs no branch.
        result = declare("chosen", typed.convert(lower(0) if ready is None else values[ready], kind))
        for k in {0, 1} - {ready}:
            with builder.setting(block=arms[k]):
                result.store(Expr(values[k]))
        return result

    result = None if a is None and b is None else merge(a, b)
    builder.emit(ir.If, condition, *arms)
    return read(result)
