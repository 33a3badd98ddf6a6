"""The rules of well-formed IR, which the backends rely on."""

from __future__ import annotations

from typing import NamedTuple

from taijax.errors import TaichiSyntaxError
from taijax.ir import nodes as ir
from taijax.ir import simt
from taijax.ir.analysis import defined, mentioned, operands
from taijax.ir.ops import ATOMIC_OPS, OPS
from taijax.types.scalar import i32, u1


class MalformedIR(Exception):
    """A bug in whatever built the IR, never in the user's program."""


def verify(kernel: ir.Kernel) -> None:
    verifier = _Verifier({*kernel.arguments, *kernel.buffers})
    for statement in kernel.body:
        verifier.statement(statement, _Position(outermost=True))
    if not all(verifier.sees(value) and not value.type.shape for value in kernel.results):
        raise MalformedIR(f"{kernel.name} returns something that is not a scalar in scope")


class _Position(NamedTuple):
    outermost: bool = False
    loop: ir.For | ir.While | None = None
    """The one that a jump would leave."""
    routines: tuple[str, ...] = ()
    is_parallel: bool = False

    def inside(self, loop: ir.For | ir.While | None) -> _Position:
        return _Position(False, loop, self.routines, self.is_parallel or (isinstance(loop, ir.For) and loop.parallel))

    def admits(self, statement: ir.Statement) -> bool:
        match statement:
            case ir.For(parallel=True) | ir.While(outermost=True):
                return self.outermost
            case ir.Break():
                return self.loop is not None and not (isinstance(self.loop, ir.For) and self.loop.parallel)
            case ir.Continue():
                return self.loop is not None
            case ir.Return():
                return bool(self.routines)
            case ir.Recurse():
                return statement.name in self.routines
            case simt.Cooperation():
                return self.is_parallel
        return True


class _Verifier:
    def __init__(self, visible: set[object]) -> None:
        self.visible = visible

    def sees(self, name: object) -> bool:
        return isinstance(name, ir.Const) or name in self.visible

    def block(self, block: ir.Block, position: _Position, then_uses: ir.While | None = None) -> None:
        for statement in block:
            self.statement(statement, position)
        if then_uses:
            self.check_scope(then_uses)
        self.visible -= {name for s in block for name in defined(s)}

    def check_scope(self, statement: ir.Statement) -> None:
        if not all(map(self.sees, mentioned(statement))):  # Users can smuggle one out, in a Python list.
            raise TaichiSyntaxError("this uses a value outside the block that computed it", statement.span)

    def statement(self, statement: ir.Statement, position: _Position) -> None:
        if not isinstance(statement, ir.While):
            self.check_scope(statement)
        if not _well_typed(statement) or not position.admits(statement):
            raise MalformedIR(statement.span.explain(f"malformed {type(statement).__name__}"))
        match statement:
            case ir.Instruction() | ir.Declare() | simt.Share():
                self.visible.update(defined(statement))
            case ir.If():
                self.block(statement.then, position.inside(position.loop))
                self.block(statement.otherwise, position.inside(position.loop))
            case ir.While():
                self.block(statement.test, position.inside(None), then_uses=statement)
                self.block(statement.body, position if statement.outermost else position.inside(statement))
            case ir.For():
                self.visible.update(statement.indices)
                self.block(statement.body, position.inside(statement))
                self.visible.difference_update(statement.indices)
            case ir.Routine():
                self.block(
                    statement.body, position.inside(None)._replace(routines=(*position.routines, statement.name))
                )


def _are_indices(values: tuple[ir.Value, ...], count: int) -> bool:
    return len(values) == count and all(value.type is i32 for value in values)


def _addresses(place: ir.Place) -> bool:
    rank = len(place.root.offset) if isinstance(place.root, ir.Buffer) else 0
    depth = len(place.root.type.shape) if place.component else 0
    return _are_indices(place.index, rank) and _are_indices(place.component, depth)


def _well_typed(s: ir.Statement) -> bool:
    match s:
        case ir.Apply():
            fits = all(value.type.shape in ((), s.type.shape) for value in s.operands)
            return fits and OPS[s.op].accepts([value.type.dtype for value in s.operands], s.type.dtype)
        case ir.Compose():
            return [value.type for value in s.components] == [s.type.dtype] * s.type.size
        case ir.Extract():
            return s.type is s.tensor.type.dtype and _are_indices(s.component, len(s.tensor.type.shape))
        case ir.MatMul():
            (*rows, inner), (other, *columns) = s.left.type.shape, s.right.type.shape
            same = s.left.type.dtype is s.right.type.dtype is s.type.dtype
            return same and inner == other and s.type.shape == (*rows, *columns)
        case ir.Extent():
            return s.type is i32 and s.axis < len(s.buffer.offset)
        case ir.Load():
            return _addresses(s.place) and s.type == s.place.type
        case ir.Atomic():
            allowed = s.op in ATOMIC_OPS and ATOMIC_OPS[s.op].admits(s.type.dtype)
            if s.expected:
                allowed = s.op == "exchange" and s.expected.type == s.type and not s.type.dtype.is_float
            return allowed and _addresses(s.place) and s.type == s.place.type == s.operand.type
        case ir.Store():
            return _addresses(s.place) and s.value.type == s.place.type
        case ir.Declare():
            return s.value.type == s.var.type
        case ir.If() | ir.While():
            return s.condition.type is u1
        case ir.For():
            return _are_indices(operands(s), 2 * len(s.indices))
        case simt.Collective():
            return s.operands[0].type is s.type is s.type.dtype and all(x.type is i32 for x in s.operands[1:])
        case ir.Print() | ir.Fail():
            return not any(value.type.shape for value in s.message.values)
    return True
