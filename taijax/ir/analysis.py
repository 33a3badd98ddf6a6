"""Questions about the structure of the IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from taijax.ir import external, simt
from taijax.ir import nodes as ir
from taijax.ir.sparse import Structural


def blocks(statement: ir.Statement) -> tuple[ir.Block, ...]:
    match statement:
        case ir.If():
            return statement.then, statement.otherwise
        case ir.While():
            return statement.test, statement.body
        case ir.For() | ir.Routine():
            return (statement.body,)
    return ()


def walk(block: Iterable[ir.Statement]) -> Iterator[ir.Statement]:
    """Every statement of a block, nested ones included, in source order."""
    pending = list(block)[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        for inner in reversed(blocks(statement)):
            pending += reversed(inner)


def outermost(block: ir.Block) -> Iterator[ir.Statement]:
    """The statements of a kernel that stand where a parallel loop may."""
    for statement in block:
        yield statement
        if isinstance(statement, ir.While) and statement.outermost:
            yield from outermost(statement.body)


def parallel_loops(block: ir.Block) -> list[ir.For]:
    return [s for s in outermost(block) if isinstance(s, ir.For) and s.parallel]


def cooperates(statement: ir.Statement) -> bool:
    return any(isinstance(s, simt.Cooperation) for s in walk([statement]))


def operands(statement: ir.Statement) -> tuple[ir.Value, ...]:
    """The values that a statement uses itself."""
    match statement:
        case ir.Apply(operands=values) | ir.Compose(components=values) | Structural(index=values):
            return values
        case simt.Collective() | simt.Meet() | simt.Fence() | external.Call() | external.Output():
            return statement.operands
        case ir.Extract(tensor=tensor, component=component):
            return tensor, *component
        case ir.MatMul(left=left, right=right):
            return left, right
        case ir.Load(place=place):
            return *place.index, *place.component
        case ir.Atomic(place=place, operand=value, expected=ir.Value() as expected):
            return *place.index, *place.component, value, expected
        case ir.Store(place=place, value=value) | ir.Atomic(place=place, operand=value):
            return *place.index, *place.component, value
        case ir.Declare(value=value) | ir.If(condition=value) | ir.While(condition=value):
            return (value,)
        case ir.For(bounds=bounds):
            return tuple(bound for pair in bounds for bound in pair)
        case ir.Print(message=message) | ir.Fail(message=message):
            return message.values
    return ()


def defined(statement: ir.Statement) -> tuple[ir.Value | ir.Root, ...]:
    """The values, locals and shared arrays that a statement brings into being itself."""
    match statement:
        case ir.Instruction():
            return (statement,)
        case ir.Declare():
            return (statement.var,)
        case simt.Share():
            return (statement.array,)
        case ir.For():
            return statement.indices
    return ()


def mentioned(statement: ir.Statement) -> tuple[ir.Value | ir.Root, ...]:
    """The values, locals and buffers that a statement uses itself."""
    match statement:
        case ir.Load() | ir.Store() | ir.Atomic():
            return statement.place.root, *operands(statement)
        case ir.Extent():
            return (statement.buffer,)
    return operands(statement)


def accesses(block: Iterable[ir.Statement]) -> Iterator[ir.Access]:
    return (s for s in walk(block) if isinstance(s, ir.Access))


def used_values(kernel: ir.Kernel) -> set[ir.Value]:
    return {*kernel.results, *(value for statement in walk(kernel.body) for value in operands(statement))}


def jumps_out(block: ir.Block) -> bool:
    """Whether a `break` or `continue` in the block belongs to a loop around it."""
    return any(
        isinstance(statement, ir.Break | ir.Continue)
        or (isinstance(statement, ir.If) and any(map(jumps_out, blocks(statement))))
        for statement in block
    )


@dataclass(frozen=True)
class Effects:
    """What running a block can do to the world around it."""

    writes: tuple[ir.Root, ...]
    """The buffers and outer locals that it may change, in source order."""
    jumps: bool
    loops: bool
    talks: bool
    """It may print or fail an assertion."""
    calls_out: bool
    """It calls an external function."""
    weight: int
    """Scalar operations and memory accesses in its text."""


def effects(block: ir.Block) -> Effects:
    statements = list(walk(block))
    declared = {name for s in statements if isinstance(s, ir.Declare | simt.Share) for name in defined(s)}
    written = (s.place.root for s in statements if isinstance(s, ir.Store | ir.Atomic))
    changes = (s.node.state for s in statements if isinstance(s, Structural) and s.op not in ("is_active", "length"))
    return Effects(
        writes=tuple(
            root for root in dict.fromkeys([*written, *(x.buffer for x in changes if x)]) if root not in declared
        ),
        jumps=jumps_out(block),
        loops=any(isinstance(statement, ir.For | ir.While) for statement in statements),
        talks=any(isinstance(statement, ir.Print | ir.Fail) for statement in statements),
        calls_out=any(isinstance(statement, external.Call) for statement in statements),
        weight=sum(map(weight, statements)),
    )


def weight(statement: ir.Statement) -> int:
    match statement:
        case ir.Apply():
            return statement.type.size
        case ir.MatMul():
            return 2 * statement.type.size * statement.right.type.shape[0]
        case ir.Load() | ir.Store() | ir.Atomic() if isinstance(statement.place.root, ir.Buffer):
            return 2 * statement.place.type.size
    return 0
