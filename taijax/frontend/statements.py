"""Translates the statements of a kernel or a func."""

from __future__ import annotations

import ast
import copy
from typing import Any

from taijax.errors import Span, TaichiRuntimeError, TaichiSyntaxError, TaichiTypeError
from taijax.frontend import graph, intrinsics, text, typed
from taijax.frontend.builder import Builder
from taijax.frontend.expr import Expr, declare, lower
from taijax.frontend.expressions import OPERATORS, Evaluator
from taijax.frontend.frames import Frame
from taijax.frontend.iteration import Box, grouped, ndrange
from taijax.frontend.matrix import Matrix
from taijax.frontend.source import Source
from taijax.frontend.struct import convert, is_same_type, type_of
from taijax.frontend.variables import assign, copy_to_variables, read, reference
from taijax.ir import nodes as ir
from taijax.ir.analysis import effects
from taijax.ir.sparse import ActiveFor
from taijax.types.compound import resolve
from taijax.types.scalar import defaults, i32, u32

_ATOMIC_ASSIGNMENTS = (ast.Add, ast.Sub, ast.BitAnd, ast.BitOr, ast.BitXor)

Exit = ast.Break | ast.Continue | ast.Return | None
"""The statement that ended a block early at compile time."""


class Translator(Evaluator):
    def __init__(self, builder: Builder, source: Source, caller: Span | None = None) -> None:
        super().__init__(builder, source, caller)
        self.entry_block, self.calling_frame = builder.block, builder.frame
        self.loop: ir.For | ir.While | ast.While | ir.Block | None = None
        """The innermost loop. An unrolled one is known by the block that it is unrolled into."""
        self.result: Any = None

    def run(self) -> Exit:
        """Translate the function's body. What it returns is left in `result`."""
        with self.builder.setting(frame=self.calling_frame):
            return self.block(self.source.statements)

    def block(self, statements: list[ast.stmt]) -> Exit:
        with self.scope():
            for statement in statements:
                with self.at(statement):
                    if not isinstance(statement, ast.While):  # That is marked before each test.
                        self.mark()
                    if early := self.statement(statement):
                        return early
        return None

    def mark(self) -> None:
        builder = self.builder
        if not self.source.is_library:
            where = self.source, builder.span, self.names.maps
            builder.frame = Frame(*where, builder.follow, self.calling_frame, builder.parallel_loop)
            builder.mark()

    def nested(self, statements: list[ast.stmt], into: ir.Block) -> ir.Block:
        with self.builder.setting(block=into):
            self.block(statements)
        return into

    def statement(self, node: ast.stmt) -> Exit:
        match node:
            case ast.Pass():
                pass
            case ast.Expr():
                self.place(node.value)
            case ast.Assign():
                bind = self.define if self.is_call_to(intrinsics.static, node.value) else self.assign
                value = self.value(node.value)
                for target in node.targets:
                    bind(target, value)
            case ast.AnnAssign():
                self.annotated_assignment(node)
            case ast.AugAssign():
                self.augmented_assignment(node)
            case ast.Assert():
                self.assertion(node)
            case ast.If():
                return self.branch(node)
            case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
                raise TaichiSyntaxError("a loop in a kernel cannot have an `else`")
            case ast.For(iter=ast.IfExp() as choice) if self.is_call_to(intrinsics.static, choice.test):
                chosen = copy.copy(node)
                chosen.iter = choice.body if self.value(choice.test) else choice.orelse
                return self.statement(chosen)
            case ast.For() if self.is_call_to(intrinsics.static, node.iter):
                return self.unrolled_loop(node)
            case ast.For():
                self.for_loop(node)
            case ast.While() if self.is_call_to(graph.do_while, node.test):
                self.do_while_loop(node)
            case ast.While():
                self.while_loop(node)
            case ast.Break() | ast.Continue():
                return self.jump(node)
            case ast.Return():
                self.leave(node)
                return node
            case ast.With() if all(isinstance(self.value(i.context_expr), graph.Section) for i in node.items):
                return self.block(node.body)
            case ast.Delete(targets=[ast.Attribute(attr=name), *_]):
                raise TaichiSyntaxError(f"member {name!r} cannot be deleted")
            case _:
                raise TaichiSyntaxError(f"{type(node).__name__} statements are not part of the kernel language")
        return None

    def leave(self, node: ast.Return) -> None:
        if self.builder.block is not self.entry_block:
            raise TaichiSyntaxError(
                "`return` can stand inside a run-time `if` or loop only in a ti.real_func [func.return]"
            )
        self.result = node.value and self.value(node.value)

    # Assignments

    def annotated_assignment(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            raise TaichiSyntaxError("an annotated variable needs a value")
        kind, value = resolve(self.value(node.annotation)), self.value(node.value)
        if isinstance(node.target, ast.Name) and node.target.id not in self.names:
            return self.assign(node.target, convert(value, kind))
        target = self.place(node.target)
        if (declared := type_of(target)) is not None and not is_same_type(declared, kind):
            raise TaichiSyntaxError(f"{ast.unparse(node.target)} has type {declared}, and cannot become {kind}")
        return assign(target, convert(value, kind))

    def augmented_assignment(self, node: ast.AugAssign) -> None:
        target = reference(self.place(node.target))
        if isinstance(node.op, _ATOMIC_ASSIGNMENTS):
            target.atomic(OPERATORS[type(node.op)], self.value(node.value))
        else:
            target.store(self.binary(node.op, read(target), self.value(node.value)))

    # Branches

    def condition(self, node: ast.expr, value: Any) -> ir.Value:
        with self.at(node):
            return typed.condition(lower(value))

    def branch(self, node: ast.If) -> Exit:
        test = self.value(node.test)
        if self.is_call_to(intrinsics.static, node.test):
            return self.block(node.body if test else node.orelse)
        condition = self.condition(node.test, test)
        self.builder.emit(ir.If, condition, self.nested(node.body, []), self.nested(node.orelse, []))
        return None

    def assertion(self, node: ast.Assert) -> None:
        """Outside debug mode it is checked for mistakes, and its test runs only if that changes or prints something."""
        builder = self.builder
        test: ir.Block = []
        failure: ir.Block = []
        with builder.setting(block=test):
            holds = self.condition(node.test, self.value(node.test))
        with builder.setting(block=failure):
            message = self.value(node.msg) if node.msg else ast.unparse(node.test)
            builder.emit(ir.Fail, ("assertion failed: " + text.describe(message)).message())
        done = effects(test)
        if builder.options.debug or done.writes or done.talks:
            builder.block += test
        if builder.options.debug:
            builder.emit(ir.If, holds, [], failure)

    # Loops

    def loop_body(self, loop: ir.For | ir.While | ast.While | ir.Block, body: list[ast.stmt]) -> Exit:
        outer, self.loop = self.loop, loop
        early = self.block(body)
        self.loop = outer
        return early

    def jump(self, node: ast.Break | ast.Continue) -> Exit:
        if isinstance(self.loop, list):
            if self.loop is not self.builder.block:
                raise TaichiSyntaxError("a ti.static loop cannot be left under a run-time `if`")
            return node
        if isinstance(self.loop, ir.While):
            raise TaichiSyntaxError("a do_while loop cannot `break` or `continue`; clear its flag")
        if isinstance(node, ast.Break) and isinstance(self.loop, ActiveFor):
            raise TaichiSyntaxError("a loop over a sparse field cannot `break` [flow.jump]")
        if isinstance(node, ast.Break) and isinstance(self.loop, ir.For) and self.loop.parallel:
            raise TaichiSyntaxError(
                "a parallel loop cannot `break`; put ti.loop_config(serialize=True) before it to run it in order "
                "[flow.jump]"
            )
        self.builder.emit(ir.Break if isinstance(node, ast.Break) else ir.Continue)
        return None

    def unrolled_loop(self, node: ast.For) -> Exit:
        with self.builder.unrolling(self.value(node.iter)) as items:
            for item in items:
                if isinstance(node.target, ast.Name) and isinstance(item, tuple) and self.unrolls_ndrange(node):
                    (item,) = item
                with self.scope():
                    self.define(node.target, item)
                    early = self.loop_body(self.builder.block, node.body)
                if isinstance(early, ast.Break | ast.Return):
                    return early if isinstance(early, ast.Return) else None
        return None

    def unrolls_ndrange(self, node: ast.For) -> bool:
        return isinstance(node.iter, ast.Call) and self.is_call_to(ndrange, node.iter.args[0])

    def while_loop(self, node: ast.While) -> None:
        test: ir.Block = []
        body: ir.Block = []
        with self.builder.setting(block=test), self.scope():
            self.mark()
            condition = self.condition(node.test, self.value(node.test))
        with self.builder.setting(block=body):
            self.loop_body(node, node.body)
        self.builder.emit(ir.While, test, condition, body)

    def do_while_loop(self, node: ast.While) -> None:
        builder = self.builder
        if not builder.is_outermost:
            raise TaichiSyntaxError("a do_while loop cannot stand inside a run-time `if` or another kind of loop")
        trips = declare("trips", lower(0, u32))
        with (
            builder.outermost_loop(lambda: lower((trips == 0) | self.value(node.test))) as loop,
            builder.setting(trip_counts=(*builder.trip_counts, trips)),
        ):
            trips.atomic("add", 1)
            self.loop_body(loop, node.body)

    def for_loop(self, node: ast.For) -> None:
        builder = self.builder
        with self.at(node.iter):
            iterable = self.iterable(node.iter)
            box = iterable.box if isinstance(iterable, grouped) else iterable
            bounds = tuple((_bound(begin), _bound(end)) for begin, end in box._box())
            if not (builder.is_outermost or box._can_be_inner):
                raise TaichiRuntimeError("a loop over a field cannot stand inside a run-time `if` or loop [flow.field]")
        targets = node.target.elts if isinstance(node.target, ast.Tuple | ast.List) else [node.target]
        names = [ast.unparse(target) for target in targets]
        if isinstance(iterable, grouped):
            names = [f"{ast.unparse(node.target)}[{axis}]" for axis in range(len(bounds))]
        elif len(names) != len(bounds):
            raise TaichiSyntaxError(f"this loop has {len(bounds)} indices, but {len(names)} names for them")

        parallel = builder.is_outermost and not builder.serialise_next_loop
        block_dim, builder.next_block_dim = builder.next_block_dim, ir.DEFAULT_BLOCK_DIM
        builder.serialise_next_loop = False
        axes = [ir.Index(i32, name) for name in names]
        order = box.order if isinstance(box, ndrange) and not parallel else range(len(axes))
        header = tuple(axes[a] for a in order), tuple(bounds[a] for a in order)
        loop = ir.For(*header, [], parallel, block_dim=block_dim, span=builder.span)
        if box._node:
            loop = ActiveFor(**vars(loop), node=box._node)
        with self.scope(), builder.setting(block=loop.body, parallel_loop=loop if parallel else builder.parallel_loop):
            indices = [Expr(index) for index in axes]
            if isinstance(iterable, grouped):
                indices = [index.cast(defaults.integer) for index in indices] if isinstance(box, ndrange) else indices
                self.define(node.target, copy_to_variables("index", Matrix(indices)) if indices else ())
            else:
                for target, index in zip(targets, box._targets(indices)):
                    self.define(target, index)
            self.loop_body(loop, node.body)
        builder.block.append(loop)

    def iterable(self, node: ast.expr) -> Box | grouped:
        if isinstance(node, ast.Call) and self.is_call_to(range, node):
            return _Range(*self.items(node.args))
        iterable = self.value(node)
        if not isinstance(iterable, Box | grouped):
            raise TaichiSyntaxError(
                f"a run-time loop cannot go over a {type(iterable).__name__}; unroll it with ti.static(...)"
            )
        return iterable


class _Range(Box):
    _can_be_inner = True

    def __init__(self, *args: Any) -> None:
        if len(args) not in (1, 2):
            raise TaichiSyntaxError(
                "range() takes an end, or a begin and an end, unless it is in ti.static(...) [flow.range]"
            )
        self._bounds = [(args[0] if len(args) == 2 else 0, args[-1])]

    def _box(self) -> list[tuple[Any, Any]]:
        return self._bounds


def _bound(value: Any) -> ir.Value:
    bound = lower(value)
    if bound.type.shape:
        raise TaichiTypeError(f"the bound of a loop must be a scalar, not {bound.type}")
    return typed.cast(bound, i32)
