"""The *plain* form of a kernel, on which the other passes work.

Every value in it is a scalar, computed once and as far out as is useful. Only the locals that are indexed at run
time are still tensors. A load whose result is already at hand has been replaced by it.
"""

from __future__ import annotations

import functools
import itertools
from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from taijax.ir import external, simt
from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, effects
from taijax.ir.editing import Writer
from taijax.ir.ops import DIVISIONS
from taijax.jax_backend.blocks import in_blocks
from taijax.jax_backend.routines import Stack, without_routines
from taijax.types.compound import Type
from taijax.types.scalar import i32

Shapes: TypeAlias = Mapping[ir.Buffer, tuple[int, ...]]
Scalars: TypeAlias = Sequence[ir.Value]


def scalarised(kernel: ir.Kernel, shapes: Shapes) -> ir.Kernel:
    kernel = in_blocks(without_routines(kernel))
    scalariser = _Scalariser(kernel, shapes)
    scalariser.statements(kernel.body)
    return replace(kernel, body=scalariser.block, results=scalariser.each(kernel.results))


def _is_fixed(values: Sequence[ir.Value]) -> bool:
    return all(isinstance(value, ir.Const) for value in values)


def _number(component: Sequence[Any], kind: Type) -> int:
    return int(np.ravel_multi_index([at.value for at in component], kind.shape))


class _Scalariser(Writer):
    def __init__(self, kernel: ir.Kernel, shapes: Shapes) -> None:
        super().__init__()
        self.shapes, self.top = shapes, self.block
        self.written: set[ir.Root] = set()
        """By the statement at the top level that is being copied."""
        self.indexed = {s.place.root for s in accesses(kernel.body) if not _is_fixed(s.place.component)}
        self.values: dict[ir.Value, Scalars] = {}
        self.parts: dict[ir.Root, list[ir.Var]] = {}
        self.private: set[ir.Root] | None = None
        """The locals declared in the current parallel loop, if there is one."""
        self.uniform: set[ir.Value] = set(kernel.arguments)
        """The values that stand at the top level."""
        self.computed: ChainMap[Hashable, ir.Value] = ChainMap()
        self.contents: dict[ir.Root, dict[Hashable, ir.Value]] = {}

    def interned(self, kind: Type, value: ir.Scalar, node: type[ir.Const] = ir.Const) -> ir.Value:
        """Equal constants are one object, so that equal expressions are seen to be."""
        return self.computed.maps[-1].setdefault((node.__name__, kind, repr(value)), node(kind, value))

    def scalars(self, value: ir.Value) -> Scalars:
        if isinstance(value, ir.Const):
            return [self.interned(value.type, value.value, type(value))]
        return self.values.get(value, [value])

    def each(self, values: Sequence[ir.Value]) -> tuple[ir.Value, ...]:
        return tuple(self.scalars(value)[0] for value in values)

    def nested(self, block: ir.Block) -> ir.Block:
        computed, contents = self.computed, self.contents
        self.computed, self.contents = computed.new_child(), {root: dict(known) for root, known in contents.items()}
        with self.into([]) as copy:
            self.statements(block)
        self.computed, self.contents = computed, contents
        return copy

    def forget_writes_of(self, s: ir.Statement) -> None:
        for root in effects([s]).writes:
            for part in self.parts.get(root, [root]):
                self.contents.pop(part, None)

    def statements(self, block: ir.Block) -> None:
        for s in block:
            self.span = s.span
            if self.block is self.top:
                self.written = set(effects([s]).writes)
            match s:
                case ir.Instruction():
                    self.values[s] = self.instruction(s)
                case ir.Declare():
                    self.declaration(s)
                case ir.Store():
                    for place, value in zip(self.places(s.place), self.scalars(s.value)):
                        self.put(place, value)
                case ir.If():
                    arms = self.nested(s.then), self.nested(s.otherwise)
                    self.add(ir.If(self.scalars(s.condition)[0], *arms, span=s.span))
                    self.forget_writes_of(s)
                case ir.While() | ir.For():
                    self.forget_writes_of(s)
                    self.load_invariants(s)
                    self.add(self.loop(s))
                case ir.Print() | ir.Fail():
                    self.add(replace(s, message=replace(s.message, values=self.each(s.message.values))))
                case simt.Meet() | simt.Fence():
                    self.add(replace(s, operands=self.each(s.operands)))
                case _:
                    self.add(replace(s))

    def load_invariants(self, loop: ir.While | ir.For) -> None:
        """Integer locals that the loop only reads. From outside it, they can say what part it touches."""
        written = effects([loop]).writes
        for root in dict.fromkeys(s.place.root for s in accesses([loop])):
            if not (root in written or root.type.dtype.is_float):
                for part in self.parts.get(root, ()):
                    self.get(ir.Place(part))

    def loop(self, s: ir.While | ir.For) -> ir.Statement:
        if isinstance(s, ir.While):
            test = self.nested(s.test)
            return replace(s, test=test, condition=self.scalars(s.condition)[0], body=self.nested(s.body))
        outer, self.private = self.private, set() if s.parallel else self.private
        body, self.private = self.nested(s.body), outer
        return replace(s, bounds=tuple((self.scalars(a)[0], self.scalars(b)[0]) for a, b in s.bounds), body=body)

    def declaration(self, s: ir.Declare) -> None:
        var, values = s.var, self.scalars(s.value)
        if isinstance(var, Stack):
            self.add(replace(s))
        elif var in self.indexed:
            self.emit(ir.Declare, var, self.emit(ir.Compose, var.type, tuple(values)))
        else:
            self.parts[var] = [self.declare(var.name, value) for value in values]
            self.contents.update((part, {(): value}) for part, value in zip(self.parts[var], values))
        if self.private is not None:
            self.private.update(self.parts.get(var, [var]))

    # Instructions

    def instruction(self, s: ir.Instruction) -> Scalars:
        match s:
            case ir.Apply():
                columns = [[*self.scalars(x)] * (s.type.size // x.type.size) for x in s.operands]
                return [self.operation(s.type.dtype, s.op, *row) for row in zip(*columns)]
            case ir.Compose():
                return self.each(s.components)
            case ir.Extract() if _is_fixed(s.component):
                return [self.scalars(s.tensor)[_number(s.component, s.tensor.type)]]
            case ir.Extract():
                table = self.declare("table", self.emit(ir.Compose, s.tensor.type, tuple(self.scalars(s.tensor))))
                return [self.load(table, *self.each(s.component))]
            case ir.MatMul():
                return self.product(s)
            case ir.Extent():
                return [self.interned(i32, self.shapes[s.buffer][s.axis])]
            case ir.Load():
                return [self.get(place) for place in self.places(s.place)]
            case ir.Atomic():
                expected = self.scalars(s.expected) if s.expected else itertools.repeat(None)
                return list(
                    map(functools.partial(self.update, s), self.places(s.place), self.scalars(s.operand), expected)
                )
            case simt.Collective() | external.Call() | external.Output():
                return [self.add(replace(s, operands=self.each(s.operands)))]
        raise TypeError(s)

    def operation(self, dtype: Type, op: str, *operands: ir.Value) -> ir.Value:
        if (key := (op, dtype, *operands)) in self.computed:
            return self.computed[key]
        divisor = operands[-1]
        may_fail = op == "powi" or (op in DIVISIONS and not (isinstance(divisor, ir.Const) and divisor.value))
        hoists = not (dtype.dtype.is_float or may_fail) and all(map(self.is_uniform, operands))
        value = self.placed(ir.Apply(dtype, op, operands, span=self.span), hoists)
        return self.computed.maps[-1 if hoists else 0].setdefault(key, value)

    def is_uniform(self, value: ir.Value) -> bool:
        return isinstance(value, ir.Const) or value in self.uniform

    def placed(self, value: ir.Instruction, hoists: bool) -> ir.Value:
        """Integers that are the same throughout go to the top level, where they can say what part a loop touches."""
        block = self.top if hoists else self.block
        block.append(value)
        if block is self.top:
            self.uniform.add(value)
        return value

    def product(self, s: ir.MatMul) -> Scalars:
        left, right, inner = self.scalars(s.left), self.scalars(s.right), s.right.type.shape[0]
        width = len(right) // inner
        add, mul = (functools.partial(self.operation, s.type.dtype, op) for op in ("add", "mul"))
        rows = [left[start : start + inner] for start in range(0, len(left), inner)]
        return [functools.reduce(add, map(mul, row, right[column::width])) for row in rows for column in range(width)]

    # Places

    def places(self, place: ir.Place) -> list[ir.Place]:
        root, component = place.root, self.each(place.component)
        if root in self.parts:
            parts = self.parts[root]
            return list(map(ir.Place, [parts[_number(component, root.type)]] if component else parts))
        axes = ([self.interned(i32, k) for k in range(extent)] for extent in root.type.shape)
        return [
            ir.Place(root, self.each(place.index), at)
            for at in ([component] if component else itertools.product(*axes))
        ]

    def get(self, place: ir.Place) -> ir.Value:
        root, known = place.root, self.contents.setdefault(place.root, {})
        if place.coordinates not in known:
            is_setting = isinstance(root, ir.Buffer) and root not in self.written and not root.type.dtype.is_float
            hoists = is_setting and _is_fixed(place.coordinates) and self.is_inside(place)
            known[place.coordinates] = self.placed(ir.Load(place.type, place, span=self.span), hoists)
        return known[place.coordinates]

    def is_inside(self, place: Any) -> bool:
        axes = zip(place.index, place.root.offset, self.shapes[place.root])
        return all(0 <= at.value - start < extent for at, start, extent in axes)

    def put(self, place: ir.Place, value: ir.Value) -> None:
        self.emit(ir.Store, place, value)
        # What went through a buffer stays apart, since one without a gradient stops it.
        self.contents[place.root] = {} if place.coordinates or isinstance(place.root, ir.Buffer) else {(): value}

    def update(self, s: ir.Atomic, place: ir.Place, operand: ir.Value, expected: ir.Value | None) -> ir.Value:
        root = place.root
        is_own = isinstance(root, ir.Var) and (self.private is None or root in self.private or isinstance(root, Stack))
        if is_own and not expected:
            old = self.get(place)
            self.put(place, operand if s.op == "exchange" else self.operation(place.type, s.op, old, operand))
            return old
        self.contents.pop(root, None)
        return self.emit(ir.Atomic, place.type, s.op, place, operand, expected)
