"""Runs the IR as the frontend made it, one element at a time."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from taijax.errors import TaichiAssertionError, UndefinedBehaviour
from taijax.ir import nodes as ir
from taijax.ir.analysis import defined, walk
from taijax.limits import deeper_stack, too_deep
from taijax.refinterp.arithmetic import Undefined, evaluate

Components: TypeAlias = list[Any]
"""A value: its scalars, row by row. It is never changed in place."""

Jump: TypeAlias = ir.Break | ir.Continue | ir.Return | None

_FRAMES_PER_CALL = 2000  # Of Python's own, for the blocks and loops between one call and the next.


@deeper_stack()
def run(kernel: ir.Kernel, arguments: Sequence[ir.Scalar], arrays: Sequence[NDArray[Any]]) -> list[ir.Scalar]:
    """Launch a kernel. Each array has its buffer's shape followed by the element's, and is changed in place."""
    return Interpreter(dict(zip(kernel.buffers, arrays))).launch(kernel, arguments)


class Interpreter:
    evaluate = staticmethod(evaluate)

    def __init__(self, arrays: dict[ir.Buffer, NDArray[Any]]) -> None:
        self.arrays = arrays
        self.values: dict[ir.Value | ir.Var, Components] = {}
        self.loops: list[ir.For] = []
        self.routines: dict[str, ir.Routine] = {}
        self.owned: dict[ir.Routine, list[ir.Value | ir.Var]] = {}
        self.depth = 0

    def launch(self, kernel: ir.Kernel, arguments: Sequence[ir.Scalar]) -> list[ir.Scalar]:
        self.values.update((name, [value]) for name, value in zip(kernel.arguments, arguments))
        self.block(kernel.body)
        return self.scalars(kernel.results)

    def value(self, value: ir.Value) -> Components:
        return [value.value] if isinstance(value, ir.Const) else self.values[value]

    def spread(self, value: ir.Value, size: int) -> Components:
        """A scalar goes with every component."""
        return self.value(value) * (size // value.type.size)

    def scalars(self, values: Sequence[ir.Value]) -> Components:
        return [self.value(value)[0] for value in values]

    # Statements

    def block(self, block: ir.Block) -> Jump:
        """Run statements until one jumps."""
        for statement in block:
            try:
                if isinstance(statement, ir.Instruction):
                    self.values[statement] = self.compute(statement)
                elif jump := self.execute(statement):
                    return jump
            except Undefined as undefined:
                raise UndefinedBehaviour(f"{undefined}{self.iteration()}", statement.span) from None
        return None

    def execute(self, s: ir.Statement) -> Jump:
        match s:
            case ir.Declare():
                self.values[s.var] = self.spread(s.value, s.var.type.size)
            case ir.Store():
                self.store(s.place, self.value(s.value))
            case ir.If():
                return self.block(s.then if self.value(s.condition)[0] else s.otherwise)
            case ir.While():
                while self.holds(s):
                    if isinstance(jump := self.block(s.body), ir.Break | ir.Return):
                        return _beyond_loop(jump)
            case ir.For():
                self.loops.append(s)
                jump = self.iterate(s)
                self.loops.pop()
                return jump
            case ir.Break() | ir.Continue() | ir.Return():
                return s
            case ir.Routine():
                self.routines[s.name] = s
                self.block(s.body)
            case ir.Recurse():
                self.recurse(self.routines[s.name], s.limit)
            case ir.Fault():
                raise Undefined(s.cause)
            case ir.Print() | ir.Fail():
                self.say(s)
        return None

    def holds(self, loop: ir.While) -> bool:
        self.block(loop.test)
        return bool(self.value(loop.condition)[0])

    def iterate(self, loop: ir.For) -> Jump:
        """Index order is one of the orders that a parallel loop allows."""
        for point in _points([range(*self.scalars(pair)) for pair in loop.bounds]):
            self.values.update((index, [at]) for index, at in zip(loop.indices, point))
            if isinstance(jump := self.block(loop.body), ir.Break | ir.Return):
                return _beyond_loop(jump)
        return None

    def recurse(self, routine: ir.Routine, limit: int) -> None:
        if self.depth == limit:
            raise Undefined(too_deep(limit))
        if routine not in self.owned:
            self.owned[routine] = [name for s in walk(routine.body) for name in defined(s)]
        frame = {name: self.values[name] for name in self.owned[routine] if name in self.values}
        routines, self.depth = dict(self.routines), self.depth + 1
        with deeper_stack(_FRAMES_PER_CALL):
            self.block(routine.body)
        self.values.update(frame)
        self.routines, self.depth = routines, self.depth - 1

    def say(self, s: ir.Print | ir.Fail) -> None:
        text = s.message.text(self.scalars(s.message.values))
        if isinstance(s, ir.Fail):
            raise TaichiAssertionError(text, s.span)
        sys.stdout.write(text)

    def iteration(self) -> str:
        indices = [f"{index.name} = {self.values[index][0]}" for loop in self.loops for index in loop.indices]
        return f", in iteration {', '.join(dict.fromkeys(indices))}" if indices else ""

    # Instructions

    def compute(self, s: ir.Instruction) -> Components:
        match s:
            case ir.Apply():
                columns = [self.spread(x, s.type.size) for x in s.operands]
                source = s.operands[0].type.dtype
                return [self.evaluate(s.op, s.type.dtype, source, *row) for row in zip(*columns)]
            case ir.Load():
                return self.load(s.place)
            case ir.Atomic():
                old = self.load(s.place)
                self.store(s.place, self.updated(s, old, self.value(s.operand)))
                return old
            case ir.Compose():
                return self.scalars(s.components)
            case ir.Extract():
                return [self.value(s.tensor)[self.position(s.component, s.tensor.type.shape)]]
            case ir.MatMul():
                return list(self.product(s))
            case ir.Extent():
                return [self.arrays[s.buffer].shape[s.axis]]
        raise TypeError(s)

    def updated(self, s: ir.Atomic, old: Components, operand: Components) -> Components:
        if s.expected:
            return [new if x == expected else x for x, new, expected in zip(old, operand, self.value(s.expected))]
        if s.op == "exchange":
            return operand
        return [self.evaluate(s.op, s.type.dtype, s.type.dtype, x, y) for x, y in zip(old, operand)]

    def product(self, s: ir.MatMul) -> Iterator[ir.Scalar]:
        left, right, dtype = self.value(s.left), self.value(s.right), s.type.dtype
        inner = s.right.type.shape[0]
        columns = len(right) // inner
        for row in range(0, len(left), inner):
            for column in range(columns):
                pairs = zip(left[row : row + inner], right[column::columns])
                total, *terms = (self.evaluate("mul", dtype, dtype, x, y) for x, y in pairs)
                for term in terms:
                    total = self.evaluate("add", dtype, dtype, total, term)
                yield total

    # Places

    def load(self, place: ir.Place) -> Components:
        root = place.root
        whole = self.values[root] if isinstance(root, ir.Var) else self.element(root, place).ravel().tolist()
        return [whole[self.position(place.component, root.type.shape)]] if place.component else whole

    def store(self, place: ir.Place, value: Components) -> None:
        root = place.root
        first = self.position(place.component, root.type.shape) if place.component else 0
        if isinstance(root, ir.Var):
            whole = self.values[root]
            self.values[root] = whole[:first] + value + whole[first + len(value) :]
        else:
            self.element(root, place).flat[first : first + len(value)] = value

    def element(self, buffer: ir.Buffer, place: ir.Place) -> NDArray[Any]:
        """A view of the element that the place lies in."""
        return view(self.arrays[buffer], self.located(buffer, place))

    def located(self, buffer: ir.Buffer, place: ir.Place) -> tuple[int, ...]:
        """The position of the element, from zero."""
        array, index = self.arrays[buffer], self.scalars(place.index)
        position = [at - start for at, start in zip(index, buffer.offset)]
        if not all(0 <= at < extent for at, extent in zip(position, array.shape)):
            offset = f" from offset {buffer.offset}" if any(buffer.offset) else ""
            raise Undefined(f"index {tuple(index)} is outside shape {array.shape[: len(index)]}{offset}")
        return tuple(position)

    def position(self, component: Sequence[ir.Value], shape: tuple[int, ...]) -> int:
        """The number of a tensor's component."""
        index, position = self.scalars(component), 0
        for at, extent in zip(index, shape):
            if not 0 <= at < extent:
                raise Undefined(f"component {tuple(index)} is outside shape {shape}")
            position = position * extent + at
        return position


def view(array: NDArray[Any], index: Any) -> NDArray[Any]:
    """Even of one scalar."""
    return array[(*index, ...)]


def _beyond_loop(jump: Jump) -> Jump:
    return jump if isinstance(jump, ir.Return) else None


def _points(box: list[range]) -> Iterator[tuple[int, ...]]:
    """Like `itertools.product`, which would first copy each range, however early the loop breaks."""
    if not box:
        yield ()
    elif all(box):
        yield from ((*head, at) for head in _points(box[:-1]) for at in box[-1])
