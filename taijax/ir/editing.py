"""Writing new IR, and copying IR with changes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.ir.ops import OPS, Typing
from taijax.types.compound import Type
from taijax.types.scalar import ScalarType, i32, u1

S = TypeVar("S", bound=ir.Statement)

NOWHERE = Span("<taijax>", 0, "generated code", "", 0, 0)


def _value(operand: ir.Value | int) -> ir.Value:
    return operand if isinstance(operand, ir.Value) else ir.Const(u1 if isinstance(operand, bool) else i32, operand)


def place_at(root: ir.Root, coordinates: Sequence[ir.Value | int] = ()) -> ir.Place:
    """The coordinates are a buffer's index, followed by a component if there is one."""
    values, rank = tuple(map(_value, coordinates)), len(root.offset) if isinstance(root, ir.Buffer) else 0
    return ir.Place(root, values[:rank], values[rank:])


class Writer:
    """Appends to `block`. A Python integer stands for an i32, and a `bool` for a u1."""

    def __init__(self, span: Span = NOWHERE) -> None:
        self.span = span
        self.block: ir.Block = []

    def add(self, statement: S) -> S:
        self.block.append(statement)
        return statement

    def emit(self, node: Callable[..., S], *parts: Any) -> S:
        return self.add(node(*parts, span=self.span))

    @contextmanager
    def into(self, block: ir.Block) -> Iterator[ir.Block]:
        outer, self.block = self.block, block
        yield block
        self.block = outer

    @contextmanager
    def when(self, condition: ir.Value) -> Iterator[None]:
        with self.into(self.emit(ir.If, condition, [], []).then):
            yield

    @contextmanager
    def over(self, *extents: ir.Value | int, parallel: bool = False) -> Iterator[tuple[ir.Index, ...]]:
        """A loop from zero along each axis."""
        indices = tuple(ir.Index(i32, "k") for _ in extents)
        bounds = tuple((_value(0), _value(extent)) for extent in extents)
        with self.into(self.emit(ir.For, indices, bounds, [], parallel).body if extents else self.block):
            yield indices

    def apply(self, op: str, *operands: ir.Value | int) -> ir.Value:
        values = tuple(map(_value, operands))
        typing = OPS[op].typing
        return self.emit(ir.Apply, u1 if typing is Typing.COMPARE else values[typing is Typing.SELECT].type, op, values)

    def cast(self, value: ir.Value, dtype: ScalarType) -> ir.Value:
        return value if value.type is dtype else self.emit(ir.Apply, dtype, "cast", (value,))

    constant = staticmethod(_value)

    def zero(self, kind: Type) -> ir.Value:
        scalar = ir.Const(kind.dtype, 0)
        return self.emit(ir.Compose, kind, (scalar,) * kind.size) if kind.shape else scalar

    def declare(self, name: str, initial: ir.Value | int) -> ir.Var:
        value = _value(initial)
        return self.emit(ir.Declare, ir.Var(name, value.type), value).var

    def load(self, root: ir.Root, *coordinates: ir.Value | int) -> ir.Value:
        place = place_at(root, coordinates)
        return self.emit(ir.Load, place.type, place)

    def store(self, root: ir.Root, value: ir.Value | int, *coordinates: ir.Value | int) -> None:
        self.emit(ir.Store, place_at(root, coordinates), _value(value))

    def step(self, var: ir.Var, by: int) -> ir.Value:
        """Gives the new value."""
        total = self.apply("add", self.load(var), by)
        self.store(var, total)
        return total


class Rewriter(Writer):
    """Copies IR. A subclass overrides `statement`, and notes in `names` what stands for a value or a root."""

    def __init__(self) -> None:
        super().__init__()
        self.names: dict[Any, Any] = {}

    def kernel(self, kernel: ir.Kernel, **changes: Any) -> ir.Kernel:
        """The kernel's other forms do not follow, so they are dropped."""
        body = self.rewritten(kernel.body)
        return replace(
            kernel, body=body, results=self.renamed(kernel.results), original=None, annotated=None, **changes
        )

    def rewritten(self, block: ir.Block) -> ir.Block:
        with self.into([]) as copy:
            self.statements(block)
        return copy

    def statements(self, block: ir.Block) -> None:
        for s in block:
            self.span = s.span
            self.statement(s)

    def statement(self, s: ir.Statement) -> None:
        self.copy(s)

    def copy(self, s: S, **changes: Any) -> S:
        duplicate: S = self.add(self._rebuilt(s, **changes))
        if isinstance(s, ir.Instruction):
            self.names[s] = duplicate
        return duplicate

    def name(self, original: Any) -> Any:
        return self.names.get(original, original)

    def renamed(self, part: Any) -> Any:
        """Any part of a statement, as its copy has it."""
        match part:
            case ir.Value() | ir.Var() | ir.Buffer():
                return self.name(part)
            case ir.Place() | ir.Bits() | ir.Message():
                return self._rebuilt(part)
            case tuple() if not isinstance(part, Span):
                return tuple(map(self.renamed, part))
            case list():
                return self.rewritten(part)
        return part

    def _rebuilt(self, node: Any, **changes: Any) -> Any:
        return type(node)(**{key: self.renamed(x) for key, x in vars(node).items() if key not in changes}, **changes)


def with_blocks(statement: S, change: Callable[[ir.Block], ir.Block]) -> S:
    inner: dict[str, Any] = {name: change(part) for name, part in vars(statement).items() if isinstance(part, list)}
    return replace(statement, **inner) if inner else statement


def only(kept: Container[Any], block: ir.Block) -> ir.Block:
    return [with_blocks(s, lambda inner: only(kept, inner)) for s in block if s in kept]


def substituted(block: ir.Block, values: dict[ir.Value, ir.Value]) -> ir.Block:
    """A copy that uses other values. The copies of its instructions are added to `values`."""
    rewriter = Rewriter()
    rewriter.names = values
    return rewriter.rewritten(block)
