"""The state of a kernel as the vectoriser walks it, and the straight-line statements that change it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from taijax.errors import Span
from taijax.ir import external, simt
from taijax.ir import nodes as ir
from taijax.ir.ops import DIVISIONS
from taijax.jax_backend.address import Address
from taijax.jax_backend.blocks import Rendezvous
from taijax.jax_backend.collectives import Collectives
from taijax.jax_backend.engine import Engine
from taijax.jax_backend.lane_ops import Array, namespace
from taijax.jax_backend.lanes import FALSE, TRUE, Lanes, apply, constant, select
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.masks import Masks
from taijax.jax_backend.memory import Memory, candidates, pick
from taijax.jax_backend.reports import NO_FAULT, Reports
from taijax.jax_backend.routines import Stack
from taijax.jax_backend.schedule import Planner
from taijax.jax_backend.sharing.nodes import Check, Partial
from taijax.jax_backend.tile import Tile
from taijax.types.scalar import i32

Components = Sequence[Lanes]
"""A value: its scalars, row by row."""

_NO_FAULT = Lanes(NO_FAULT, i32)


class Machine:
    def __init__(self, engine: Engine, planner: Planner, reports: Reports, debug: bool) -> None:
        self.engine, self.planner, self.reports, self.debug = engine, planner, reports, debug
        self.tile, self.masks, self.memory = Tile(), Masks(), Memory(engine)
        self.values: dict[ir.Value, Components] = {}
        self.registers: dict[ir.Root, Components] = {}
        """The locals of which each lane has its own."""
        self.declared_at: dict[ir.Root, int] = {}
        self.lengths: dict[ir.Root, Lanes] = {}
        """The real first extents of padded buffers."""
        self.narrowed: dict[Lanes, Lanes] = {}
        """Values with the intervals that the conditions around the current statement leave them."""
        self.faults, self.is_checked = _NO_FAULT, True

    def value(self, value: ir.Value) -> Components:
        if isinstance(value, ir.Const):
            return (constant(value.value, value.type.dtype),)
        return [self.narrowed.get(x, x) for x in self.values[value]] if self.narrowed else self.values[value]

    def narrow(self, condition: Lanes) -> None:
        self.narrowed = dict(self.narrowed)
        for lanes, low, high in condition.if_true:
            known = self.narrowed.get(lanes, lanes)
            if max(low, known.low) < min(high, known.high):
                narrower = known.within(low, high)
                self.narrowed = {x: narrower if y is known else y for x, y in self.narrowed.items()} | {lanes: narrower}

    def scalars(self, values: Sequence[ir.Value]) -> list[Lanes]:
        return [self.value(value)[0] for value in values]

    def require(self, holds: Lanes, rule: str, cause: str, span: Span) -> None:
        """Record a fault in the active lanes where something does not hold."""
        if holds.known != 1 and self.is_checked:
            failed, site = self.masks.active & ~holds, self.reports.site(rule, cause, span)
            self.faults = self.faults.minimum(select(failed, constant(site), _NO_FAULT))

    def fault_word(self) -> Array:
        data = self.faults.data
        return data if self.faults.is_uniform else self.engine.reduce("min", data, tuple(range(data.ndim)))

    def execute(self, s: ir.Statement) -> None:
        """Any statement that has no block."""
        self.memory.note = functools.partial(self.planner.note, s.span)
        match s:
            case ir.Instruction():
                self.values[s] = self.compute(s)
            case ir.Declare():
                self.declare(s)
            case ir.Store():
                self.write(s, None, self.value(s.value))
            case ir.Break() | ir.Continue():
                self.masks = self.masks.after_jump(isinstance(s, ir.Break))
            case ir.Print() | ir.Fail():
                self.say(s)
            case ir.Fault() if self.debug or not s.is_read:
                self.require(FALSE, s.rule, s.cause, s.span)
            case Check():
                self.element(s.place, s.span, True)
            case simt.Share():
                self.share(s.array)
            case simt.Fence():
                self.memory.flush()
            case Rendezvous() if not self.masks.active.is_uniform:
                *mask, population = self.scalars(s.operands)
                rule = "simt.mask" if mask else "simt.barrier"
                have_met = self.collectives().have_met(s.scope, population, *mask)
                self.require(have_met, rule, f"only some threads of a {s.scope} come here", s.span)

    def declare(self, s: ir.Declare) -> None:
        if isinstance(s.var, Stack):
            self.reserve([s.var])
        elif s.var in self.planner.tables:
            self.spill(s.var, self.value(s.value))
        else:
            self.registers[s.var], self.declared_at[s.var] = self.value(s.value), len(self.masks.frames)

    def spill(self, var: ir.Root, value: Components) -> None:
        """Keep a local in memory, with an element for each lane of the current tile."""
        layout, shape = Layout.for_field(self.tile.sizes, var.type), self.tile.shape
        columns = [lanes.data for lanes in value]
        if layout.is_stacked:
            xp = namespace(*columns)
            columns, shape = [xp.stack(xp.broadcast_arrays(*columns), axis=-1)], (*shape, var.type.size)
        xp = self.engine.xp
        self.memory.attach(var, layout, [xp.array(xp.broadcast_to(column, shape)) for column in columns])

    def reserve(self, roots: Sequence[ir.Root]) -> None:
        """Give each lane of the current tile its own of the stacks among them."""
        for stack in (root for root in roots if isinstance(root, Stack)):
            layout = Layout(self.tile.sizes, stack.type, is_stacked=True)
            self.memory.attach(stack, layout, [self.engine.xp.zeros(layout.plane_shape, stack.type.dtype.numpy)])

    def share(self, array: simt.SharedArray) -> None:
        layout = Layout.for_field((self.tile.count // self.tile.sizes[-1], *array.shape), array.type)
        zeros = (self.engine.xp.zeros(layout.plane_shape, array.type.dtype.numpy) for _ in range(layout.plane_count))
        self.memory.attach(array, layout, list(zeros))

    def collectives(self) -> Collectives:
        return Collectives(self.engine, self.tile, self.masks.active)

    def call(self, s: external.Call) -> Components:
        """The fault word passes through each call, which keeps XLA from dropping calls or reordering them."""
        given = self.scalars(s.operands)
        mask, *columns = (self.tile.spread(lanes).reshape(-1) for lanes in (self.masks.active, *given))
        *left, word = self.engine.call(s.function, mask, [*columns, self.fault_word().reshape(1)])
        self.faults = Lanes(word.reshape(()), i32)
        return [Lanes(column.reshape(self.tile.shape), x.dtype) for column, x in zip(left, given)]

    def say(self, s: ir.Print | ir.Fail) -> None:
        mask = self.tile.spread(self.masks.active)
        values = (lanes.data for lanes in self.scalars(s.message.values))
        self.engine.tell_host(functools.partial(self.reports.hear, s), mask, *values)
        if not self.tile.shape:
            self.engine.tell_host(self.reports.end_tile)

    def compute(self, s: ir.Instruction) -> Components:
        match s:
            case ir.Apply():
                columns = [[*self.value(x)] * (s.type.size // x.type.size) for x in s.operands]
                if not s.type.dtype.is_float:
                    self.check_integer_op(s, columns[-1])
                return [apply(s.op, *row, result=s.type.dtype) for row in zip(*columns)]
            case ir.Load():
                return self.load(s)
            case ir.Compose():
                return self.scalars(s.components)
            case ir.Extract():
                return [self.extract(self.value(s.tensor), s.tensor, s.component, s.span)]
            case ir.Atomic(expected=ir.Value() as expected):
                return self.compare_and_swap(s, self.value(expected), self.value(s.operand))
            case ir.Atomic():
                return self.write(s, None if s.op == "exchange" else s.op, self.value(s.operand))
            case ir.MatMul():
                return _product(self.value(s.left), self.value(s.right), inner=s.right.type.shape[0])
            case ir.Extent(axis=0) if s.buffer in self.lengths:
                return [self.lengths[s.buffer]]
            case ir.Extent():
                return [constant(self.memory.layouts[s.buffer].shape[s.axis])]
            case simt.Shuffle():
                return [self.collectives().shuffle(*self.scalars(s.operands))]
            case simt.Reduce():
                return [self.collectives().reduce(s.op, self.value(s.operands[0])[0], s.scope)]
            case simt.Scan():
                return [self.collectives().scan(s.op, *self.scalars(s.operands))]
            case external.Call():
                return self.call(s)
            case external.Output():
                return [self.values[s.operands[0]][s.position]]
        raise TypeError(s)

    def check_integer_op(self, s: ir.Apply, last_operand: Components) -> None:
        for operand in last_operand:
            if s.op in DIVISIONS:
                self.require(~operand.equals(0), "op.zero-divisor", "integer division by zero", s.span)
            elif s.op == "powi" and self.debug:
                cause = "an integer cannot be raised to a negative power"
                self.require(operand >= 0, "op.negative-power", cause, s.span)

    # Places

    def components(
        self, whole: ir.Root | ir.Value, at: Sequence[ir.Value], span: Span, is_checked: bool
    ) -> list[Lanes]:
        """The numbers of the components that `at` names: all, or one, which is -1 if there is none."""
        kind, index = whole.type, self.scalars(at)
        if not at:
            return [constant(k) for k in range(kind.size)]
        if isinstance(whole, Stack):  # The recursion limit keeps it in bounds.
            index = [lanes.within(0, extent - 1) for lanes, extent in zip(index, kind.shape)]
        address = Address(index, kind.shape, self.tile)
        if is_checked:
            self.require(address.inside, "tensor.bounds", f"a component is outside shape {kind.shape}", span)
        return [select(address.inside, address.flat, constant(-1))]

    def element(self, place: ir.Place, span: Span, is_checked: bool) -> Address:
        index = self.scalars(place.index)
        if isinstance(place.root, ir.Var) and self.memory.layouts[place.root].shape:
            index = [self.tile.position(self.engine, axis) for axis in range(len(self.tile.sizes))]
        elif isinstance(place.root, simt.SharedArray):
            index[0] = self.tile.block(self.engine)
        address = self.memory.address(place.root, index, self.tile)
        if is_checked and place.root in self.lengths:
            is_inside = address.inside & (address.coordinates[0] < self.lengths[place.root])
            self.require(is_inside, "mem.bounds", "an index is outside the array", span)
        elif is_checked and not isinstance(place.root, Partial):
            shape = place.root.shape if isinstance(place.root, simt.SharedArray) else address.shape
            self.require(address.inside, "mem.bounds", f"an index is outside shape {shape}", span)
        return address

    def extract(self, scalars: Components, whole: ir.Root | ir.Value, at: Sequence[ir.Value], span: Span) -> Lanes:
        (component,) = self.components(whole, at, span, self.debug)
        return pick(component, len(scalars), whole.type.dtype, scalars.__getitem__)

    def load(self, s: ir.Load | ir.Atomic) -> Components:
        root, at = s.place.root, s.place.component
        if root in self.registers:
            return [self.extract(self.registers[root], root, at, s.span)] if at else self.registers[root]
        element = self.element(s.place, s.span, self.debug)
        components = self.components(root, at, s.span, self.debug)
        return [self.memory.load(root, element, component) for component in components]

    def compare_and_swap(self, s: ir.Atomic, expected: Components, desired: Components) -> Components:
        root = s.place.root
        if root in self.registers:
            old = self.load(s)
            return self.write(s, None, [select(x.equals(y), new, x) for x, y, new in zip(old, expected, desired)])
        element, mask = self.element(s.place, s.span, True), self.masks.active
        swaps = zip(self.components(root, s.place.component, s.span, True), expected, desired)
        return [self.memory.compare_and_swap(root, element, k, mask, x, new) for k, x, new in swaps]

    def write(self, s: ir.Store | ir.Atomic, op: str | None, values: Components) -> Components:
        """Gives the old contents, if anything uses them."""
        root = s.place.root
        writes = zip(self.components(root, s.place.component, s.span, True), values)
        if root not in self.registers:
            element, mask, keep_old = (self.element(s.place, s.span, True), self.masks.active, s in self.planner.used)
            return [self.memory.write(root, element, k, mask, op, x, keep_old) for k, x in writes]
        old, mask = self.registers[root], self.masks.since(self.declared_at[root])
        new, found = list(old), []
        for component, value in writes:
            found.append(pick(component, len(old), value.dtype, old.__getitem__))
            result = apply(op, found[-1], value) if op else value
            for k in candidates(component, len(old)):
                new[k] = select(mask & (TRUE if component.known == k else component.equals(k)), result, old[k])
        self.registers[root] = new
        return found


def _product(left: Components, right: Components, inner: int) -> Components:
    width = len(right) // inner
    rows = [left[start : start + inner] for start in range(0, len(left), inner)]
    terms = ([x * y for x, y in zip(row, right[column::width])] for row in rows for column in range(width))
    return [sum(rest, first) for first, *rest in terms]
