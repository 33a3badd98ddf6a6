"""Runs the IR as the frontend made it, one element at a time."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiAssertionError, UndefinedBehaviour
from taijax.ir import external, simt, sparse
from taijax.ir import nodes as ir
from taijax.ir.analysis import cooperates, defined, walk
from taijax.limits import deeper_stack, too_deep
from taijax.refinterp.arithmetic import operation
from taijax.refinterp.calling import call
from taijax.refinterp.mistakes import KINDS, Undefined, outside
from taijax.refinterp.structure import Paged, Structure
from taijax.refinterp.threads import Blocks, Thread
from taijax.refinterp.values import Components, Jump, Position, Values
from taijax.types.scalar import ScalarType

_FRAMES_PER_CALL = 2000  # Of Python's own, for the blocks and loops between one call and the next.


def run(kernel: ir.Kernel, arguments: Sequence[ir.Scalar], arrays: Sequence[NDArray[Any]]) -> list[ir.Scalar]:
    """Launch a kernel. Each array has its buffer's shape followed by the element's, and is changed in place."""
    return Interpreter(replace(kernel, original=None), arrays).launch(arguments)


class _Arrays(dict[ir.Buffer, Any]):
    """A sparse field is seen through the buffers that hold it. A shared array is made when it is first used."""

    def __missing__(self, field: ir.Buffer) -> Any:
        if isinstance(field, simt.SharedArray):  # [simt.shared]
            return self.setdefault(field, np.zeros(field.shape + field.type.shape, field.type.dtype.numpy))
        if not isinstance(field, sparse.Field):
            raise KeyError(field)
        return Paged(Structure(self), field.array) if field.array.pool else self[field.array.buffer]


class Interpreter:
    operation: Callable[[str, ScalarType, ScalarType], Callable[..., ir.Scalar]] = staticmethod(operation)

    def __init__(self, kernel: ir.Kernel, arrays: Sequence[NDArray[Any]]) -> None:
        self.kernel, self.arrays = kernel.original or kernel, _Arrays(zip(kernel.buffers, arrays))
        self.structure = Structure(self.arrays)
        self.values = Values()
        self.statement: Any = None
        self.loops: list[ir.For] = []
        self.routines: dict[str, ir.Routine] = {}
        self.owned: dict[ir.Routine, list[Any]] = {}
        self.depth = 0

    def launch(self, arguments: Sequence[ir.Scalar]) -> list[ir.Scalar]:
        self.values.update((name, [value]) for name, value in zip(self.kernel.arguments, arguments))
        with deeper_stack():
            self.block(self.kernel.body)
        return self.scalars(self.kernel.results)

    def spread(self, value: ir.Value, size: int) -> Components:
        """A scalar goes with every component."""
        return self.values[value] * (size // value.type.size)

    def scalars(self, values: Sequence[ir.Value]) -> Components:
        return [self.values[value][0] for value in values]

    # Statements

    def block(self, block: ir.Block) -> Jump:
        """Run statements until one jumps."""
        for statement in block:
            self.statement = statement
            try:
                if isinstance(statement, ir.Instruction):
                    self.values[statement] = self.compute(statement)
                elif jump := self.execute(statement):
                    return jump
            except Undefined as undefined:
                self.survive(undefined, statement)
        return None

    def survive(self, undefined: Undefined, s: ir.Statement) -> None:
        """If a subclass returns from this, the launch goes on."""
        raise self.blamed(undefined, s) from None

    def blamed(self, undefined: Undefined, s: ir.Statement) -> UndefinedBehaviour:
        kind = KINDS[undefined.rule]
        error = UndefinedBehaviour(f"{kind.name}: {undefined}{self.in_iteration()} [{undefined.rule}]", s.span)
        return error.explained(kind.name, [*undefined.details, f"hint: {undefined.hint or kind.hint}"])

    def execute(self, s: ir.Statement) -> Jump:
        match s:
            case ir.Declare():  # [var.declare]
                self.values[s.var] = self.spread(s.value, s.var.type.size)
            case ir.Store():  # [mem.order]
                self.store(s.place, self.values[s.value])
            case ir.If():  # [flow.if]
                return self.block(s.then if self.values[s.condition][0] else s.otherwise)
            case ir.While():  # [flow.while]
                while self.holds(s):
                    if (jump := self.block(s.body)) and not isinstance(jump, ir.Continue):
                        return _beyond_loop(jump)
            case ir.For():  # [flow.ndrange]
                self.loops.append(s)
                jump = self.iterate(s)
                self.loops.pop()
                return jump
            case ir.Break() | ir.Continue() | ir.Return():  # [flow.jump]
                return s
            case ir.Routine():  # [func.real]
                self.routines[s.name] = s
                self.block(s.body)
            case ir.Recurse():
                self.recurse(self.routines[s.name], s.limit)
            case ir.Fault():
                raise Undefined(s.rule, s.cause)
            case ir.Print() | ir.Fail():  # [debug.print] [debug.assert]
                self.say(s)
        return None

    def holds(self, loop: ir.While) -> bool:
        self.block(loop.test)
        return bool(self.values[loop.condition][0])

    def iterate(self, loop: ir.For) -> Jump:
        if loop.parallel and cooperates(loop):  # [simt.block]
            Blocks(self, loop).run(self.box_of(loop))
            return None
        for point in self.order(loop, self.box_of(loop)):
            self.enter(loop, point)
            if (jump := self.block(loop.body)) and not isinstance(jump, ir.Continue):
                return _beyond_loop(jump)
        return None

    def box_of(self, loop: ir.For) -> list[range]:
        return [range(*self.scalars(pair)) for pair in loop.bounds]

    def order(self, loop: ir.For, box: list[range]) -> Iterable[tuple[int, ...]]:
        """Index order is one of those that a parallel loop allows [par.order]."""
        if isinstance(loop, sparse.ActiveFor):
            return (tuple(map(operator.getitem, box, cell)) for cell in self.structure.active_cells(loop.node))
        return _points(box)

    def enter(self, loop: ir.For, point: tuple[Any, ...]) -> None:
        for index, at in zip(loop.indices, point):
            self.values[index] = [at]

    def resume(self, thread: Thread) -> None:
        self.values = thread.values

    def order_memory(self, scope: str, threads: list[Thread], is_whole: bool) -> None:
        """Among these threads, or else the whole scope. Threads that take turns need nothing done."""

    def recurse(self, routine: ir.Routine, limit: int) -> None:
        if self.depth == limit:
            raise Undefined("func.depth", too_deep(limit))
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
        return ", ".join(dict.fromkeys(indices))

    def in_iteration(self) -> str:
        return (iteration := self.iteration()) and f", in iteration {iteration}"

    # Instructions

    def compute(self, s: ir.Instruction) -> Components:
        match s:
            case ir.Apply():  # [tensor.componentwise]
                return self.apply(s)
            case ir.Load():  # [var.value]
                return self.load(s.place)
            case ir.Atomic():  # [atomic.update]
                position = self.located(s.place)
                old = self.load(s.place, position)
                self.store(s.place, self.updated(s, old, self.values[s.operand]), position)
                return old
            case ir.Compose():  # [tensor.build]
                return self.scalars(s.components)
            case ir.Extract():  # [tensor.index]
                return [self.values[s.tensor][self.number(s.component, s.tensor.type.shape)]]
            case ir.MatMul():  # [tensor.product]
                return list(self.product(s))
            case ir.Extent():  # [mem.array]
                return [self.arrays[s.buffer].shape[s.axis]]
            case sparse.Structural():
                return [self.structural(s, tuple(self.scalars(s.index))) or 0]
            case external.Call():  # [external.once]
                return call(s.function, self.scalars(s.operands))
            case external.Output():
                return [self.values[s.operands[0]][s.position]]
        raise TypeError(s)

    def structural(self, s: sparse.Structural, index: Position) -> int | None:
        node, grid, structure = s.node, s.grid, self.structure
        if not all(0 <= at < extent for at, extent in zip(index, grid.shape)):
            raise outside(f"a {node.kind} SNode", index, grid.shape, [0] * len(index))
        match s.op:
            case "is_active":
                return int(structure.is_active(node, index, grid))
            case "length":
                return min(structure.state(node, index, grid), node.capacity)
            case "extend":
                return structure.extend(node, index)
            case "activate":
                structure.activate(node, index)
            case "deactivate":
                structure.deactivate(node, index, self.erase)
        return None

    def erase(self, array: sparse.Array, index: Position) -> None:
        self.arrays[array.buffer][self.structure.position(array, index)] = 0

    def activate(self, field: sparse.Field, position: Position) -> None:
        self.structure.activate(field.node, position)
        self.structure.provide(field.array.pool, position, field.array.grid)

    def apply(self, s: ir.Apply) -> Components:
        function = self.operation(s.op, s.type.dtype, s.operands[0].type.dtype)
        if len(s.operands) == 2 and not s.type.shape:  # The commonest case, which needs no lists of operands.
            x, y = s.operands
            return [function(self.values[x][0], self.values[y][0])]
        return list(map(function, *[self.spread(x, s.type.size) for x in s.operands]))

    def updated(self, s: ir.Atomic, old: Components, operand: Components) -> Components:
        if s.expected:
            return [new if x == expected else x for x, new, expected in zip(old, operand, self.values[s.expected])]
        if s.op == "exchange":
            return operand
        function = self.operation(s.op, s.type.dtype, s.type.dtype)
        return list(map(function, old, operand)) if s.type.shape else [function(old[0], operand[0])]

    def product(self, s: ir.MatMul) -> Iterator[ir.Scalar]:
        left, right, dtype = self.values[s.left], self.values[s.right], s.type.dtype
        add, mul = self.operation("add", dtype, dtype), self.operation("mul", dtype, dtype)
        inner = s.right.type.shape[0]
        columns = len(right) // inner
        for row in range(0, len(left), inner):
            for column in range(columns):
                yield reduce(add, map(mul, left[row : row + inner], right[column::columns]))

    # Places. An atomic passes the `position` that it has found, so that it is checked once.

    def load(self, place: ir.Place, position: Position = ()) -> Components:
        root = place.root
        if isinstance(root, ir.Var):
            whole = self.values[root]
        elif root.type.shape:
            whole = self.arrays[root][position or self.located(place)].ravel().tolist()
        else:
            whole = [self.arrays[root].item(position or self.located(place))]
        return [whole[self.number(place.component, root.type.shape)]] if place.component else whole

    def store(self, place: ir.Place, value: Components, position: Position = ()) -> None:
        root = place.root
        first = self.number(place.component, root.type.shape) if place.component else 0
        if type(root) is sparse.Field:
            self.activate(root, position := self.located(place))
        if isinstance(root, ir.Var):
            whole = self.values[root]
            self.values[root] = (whole[:first] + value + whole[first + 1 :]) if place.component else value
        elif root.type.shape:
            self.arrays[root][position or self.located(place)].flat[first : first + len(value)] = value
        else:
            self.arrays[root][position or self.located(place)] = value[0]

    def located(self, place: ir.Place) -> Position:
        root = place.root
        position: Position = ()
        if isinstance(root, ir.Buffer):
            shape = self.arrays[root].shape
            for axis, index in enumerate(place.index):
                at = self.values[index][0] - root.offset[axis]
                if not 0 <= at < shape[axis]:
                    indices = self.scalars(place.index)
                    raise outside(self.kernel.name_of(root), indices, shape[: len(indices)], root.offset)
                position += (at,)
        return position

    def number(self, component: Sequence[ir.Value], shape: tuple[int, ...]) -> int:
        """The number of a tensor's component."""
        number = 0
        for axis, index in enumerate(component):
            at: int = self.values[index][0]
            if not 0 <= at < shape[axis]:
                raise Undefined("tensor.bounds", f"component {tuple(self.scalars(component))} is outside shape {shape}")
            number = number * shape[axis] + at
        return number

    def spelled(self, root: ir.Root, position: Position, number: int | None = None) -> str:
        """A local or an element, or one of its components, as the source would name it."""
        text = self.kernel.name_of(root)
        if isinstance(root, ir.Buffer):
            text += f"[{', '.join(str(at + start) for at, start in zip(position, root.offset)) or None}]"
        if root.type.shape and number is not None:
            text += f"[{', '.join(map(str, np.unravel_index(number, root.type.shape)))}]"
        return text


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
        for head in _points(box[:-1]):
            for at in box[-1]:
                yield head + (at,)
