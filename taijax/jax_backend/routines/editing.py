"""Writing new IR, and copying IR with changes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, TypeVar

from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.ir.ops import OPS, Typing
from taijax.types.compound import Type
from taijax.types.scalar import i32, u1

S = TypeVar("S", bound=ir.Statement)


def _value(operand: ir.Value | int) -> ir.Value:
    return operand if isinstance(operand, ir.Value) else ir.Const(u1 if isinstance(operand, bool) else i32, operand)


class Writer:
    """Appends to `block`. A Python integer stands for an i32, and a `bool` for a u1."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.block: ir.Block = []

    def emit(self, node: Callable[..., S], *parts: Any) -> S:
        statement = node(*parts, span=self.span)
        self.block.append(statement)
        return statement

    def apply(self, op: str, *operands: ir.Value | int) -> ir.Value:
        values = tuple(map(_value, operands))
        return self.emit(ir.Apply, u1 if OPS[op].typing is Typing.COMPARE else values[-1].type, op, values)

    def zero(self, kind: Type) -> ir.Value:
        scalar = ir.Const(kind.dtype, 0)
        return self.emit(ir.Compose, kind, (scalar,) * kind.size) if kind.shape else scalar

    def declare(self, name: str, initial: ir.Value | int) -> ir.Var:
        value = _value(initial)
        return self.emit(ir.Declare, ir.Var(name, value.type), value).var

    def load(self, var: ir.Var, *component: ir.Value | int) -> ir.Value:
        place = ir.Place(var, (), tuple(map(_value, component)))
        return self.emit(ir.Load, place.type, place)

    def store(self, var: ir.Var, value: ir.Value | int, *component: ir.Value | int) -> None:
        self.emit(ir.Store, ir.Place(var, (), tuple(map(_value, component))), _value(value))

    def add(self, var: ir.Var, step: int) -> ir.Value:
        """Gives the new value."""
        total = self.apply("add", self.load(var), step)
        self.store(var, total)
        return total


def with_blocks(statement: S, change: Callable[[ir.Block], ir.Block]) -> S:
    inner: dict[str, Any] = {name: change(part) for name, part in vars(statement).items() if isinstance(part, list)}
    return replace(statement, **inner) if inner else statement


def substituted(block: ir.Block, values: dict[ir.Value, ir.Value]) -> ir.Block:
    """A copy that uses other values. The copies of its instructions are added to `values`."""

    def rebuilt(node: Any) -> Any:
        return replace(node, **{part.name: copy(getattr(node, part.name)) for part in fields(node)})

    def copy(part: Any) -> Any:
        match part:
            case ir.Value():
                return values.get(part, part)
            case ir.Place() | ir.Message():
                return rebuilt(part)
            case tuple() if not isinstance(part, Span):
                return tuple(map(copy, part))
            case list():
                return substituted(part, values)
        return part

    copies: ir.Block = []
    for statement in block:
        copies.append(duplicate := rebuilt(statement))
        if isinstance(statement, ir.Instruction):
            values[statement] = duplicate
    return copies
