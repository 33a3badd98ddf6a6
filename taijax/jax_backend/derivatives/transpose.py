"""Reverse mode: a kernel that is linear in some buffers, run backwards on their adjoints.

A *region* is the kernel's body or one iteration of a loop. Its ordinary statements are replayed, and then its linear
ones are transposed from last to first: a load becomes a sum, a sum a load, and a store takes the adjoint and leaves zero.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.analysis import effects, operands, walk
from taijax.jax_backend.derivatives.activity import Name, dependents
from taijax.jax_backend.derivatives.counting import counted
from taijax.jax_backend.derivatives.footprint import Footprints
from taijax.jax_backend.derivatives.history import History, outer_registers
from taijax.jax_backend.derivatives.outline import Outline
from taijax.jax_backend.derivatives.replay import Replayer, is_register
from taijax.jax_backend.derivatives.scalarise import Shapes
from taijax.jax_backend.routines import Stack


def transposed(kernel: ir.Kernel, shapes: Shapes, tangents: Iterable[ir.Buffer]) -> ir.Kernel:
    linear = dependents(kernel.body, tangents)
    body = counted([replace(s, parallel=False) if _must_be_undone(s, linear) else s for s in kernel.body])  # type: ignore[call-arg]
    transposer = _Transposer(Footprints(Outline(body), shapes), linear)
    transposer.region(body)
    return replace(kernel, body=transposer.stacks + transposer.block)


def _sets_registers(loop: ir.Statement, linear: set[Name]) -> bool:
    return any(is_register(root) and root not in linear for root in effects([loop]).writes)


def _must_be_undone(s: ir.Statement, linear: set[Name]) -> bool:
    """A parallel loop that later statements depend on is replayed twice, so it cannot leave its logs changed."""
    writes_logs = any(isinstance(root, ir.Buffer) and root not in linear for root in effects([s]).writes)
    return isinstance(s, ir.For) and writes_logs and _sets_registers(s, linear)


class _Transposer(Replayer):
    def __init__(self, footprints: Footprints, linear: set[Name]) -> None:
        super().__init__(footprints, linear)
        around = self.outline.around
        uses = ((s, value) for s in around for value in operands(s) if value in linear)
        self.crossing = {value for s, value in uses if around[s] != around[value]}  # type: ignore[index]
        """The values that are used inside a branch or a loop. Their adjoints need locals."""
        self.cells: dict[Name, ir.Root] = {}
        self.sums: dict[ir.Value, ir.Value] = {}
        self.overwritten: dict[ir.Statement, ir.Value] = {}
        self.histories: dict[ir.For, History] = {}
        self.at_entry: dict[ir.For, dict[ir.Root, ir.Value]] = {}
        self.lanes: ir.For | None = None
        """The parallel loop that is being transposed."""
        self.takes_turns = False

    def region(self, block: ir.Block) -> None:
        start = len(self.block)
        with self.setting(kept=self.needs(block), prologue=[]):
            self.forward(block, in_arm=False)
            self.backward(block)
            self.block[start:start] = self.prologue

    # The way forward

    def forward(self, block: ir.Block, in_arm: bool) -> None:
        for s in (s for s in block if s in self.kept):
            self.span = s.span
            match s:
                case ir.If():
                    branch = self.emit(ir.If, self.name(s.condition), [], [])
                    for arm, copy in (s.then, branch.then), (s.otherwise, branch.otherwise):
                        with self.into(copy):
                            self.forward(arm, in_arm=True)
                        self.hide(copy)
                case ir.For(parallel=True):
                    self.at_entry[s] = {x: self.load(self.name(x)) for x in outer_registers(self, s, self.kept)}
                    if _sets_registers(s, self.linear):
                        self.statement(s)
                case ir.For():
                    self.histories[s] = History(self, s)
                case ir.Declare() if in_arm and s.var.type.shape:
                    with self.into(self.prologue):
                        self.names[s.var] = self.declare(s.var.name, self.zero(s.var.type))
                    self.store(self.names[s.var], self.name(s.value))
                case ir.Store() | ir.Atomic() if self.is_undone(s):
                    self.overwritten[s] = self.emit(ir.Load, s.place.type, self.renamed(s.place))
                    self.statement(s)
                case _:
                    self.statement(s)

    # The way back

    def backward(self, block: ir.Block) -> None:
        for s in block:
            if isinstance(s, ir.Declare) and s.var in self.linear:
                self.open_cell(s.var)
            elif isinstance(s, ir.Value) and s in self.crossing:
                self.open_cell(s)
        for s in reversed(block):
            self.span = s.span
            match s:
                case ir.If() if s in self.kept:
                    branch = self.emit(ir.If, self.name(s.condition), [], [])
                    for arm, copy in (s.then, branch.then), (s.otherwise, branch.otherwise):
                        with self.into(copy):
                            self.backward(arm)
                case ir.For(parallel=True) if s in self.kept:
                    self.parallel_loop(s)
                case ir.For() if s in self.kept:
                    self.serial_loop(self.histories[s])
                case ir.Store() | ir.Atomic() if self.is_undone(s):
                    self.emit(ir.Store, self.renamed(s.place), self.visible(self.overwritten[s]))
                case _ if self.is_linear(s):
                    self.transpose(s)

    def open_cell(self, name: Name) -> None:
        if isinstance(name, Stack):
            self.cells[name] = self.emit(ir.Declare, replace(name), ir.Const(name.type.dtype, 0)).var
        else:
            self.cells[name] = self.declare("adjoint", self.zero(name.type))

    def serial_loop(self, history: History) -> None:
        history.go_back(self.region)
        roots = {box.root for box in history.restored_boxes() if isinstance(box.root, ir.Buffer)}
        if self.lanes and not all(self.footprints.are_apart(self.outline.writes[x], self.lanes) for x in roots):
            self.takes_turns = True  # A lane would restore what another is working on.

    def parallel_loop(self, loop: ir.For) -> None:
        for root, value in self.at_entry[loop].items():
            self.names[root] = self.declare(root.name, value)
        indices, bounds = tuple(map(replace, loop.indices)), self.renamed(loop.bounds)
        self.names.update(zip(loop.indices, indices))
        with self.setting(lanes=loop, takes_turns=False):
            with self.into([]) as body:
                if any(map(self.may_collide, walk(loop.body))):  # The last store wins, so it must come first now.
                    for index, mirrored, (begin, end) in zip(loop.indices, indices, bounds):
                        self.names[index] = self.apply(
                            "sub", self.apply("add", begin, self.apply("sub", end, 1)), mirrored
                        )
                self.region(loop.body)
            self.add(ir.For(indices, bounds, body, not self.takes_turns, span=loop.span))

    def may_collide(self, s: ir.Statement) -> bool:
        """Whether it is a linear store that several lanes may make to one place."""
        if not (self.lanes and isinstance(s, ir.Store) and self.is_linear(s)) or isinstance(s.place.root, Stack):
            return False
        return not (self.outline.is_defined_in(s.place.root, self.lanes) or self.footprints.are_apart([s], self.lanes))

    # Linear statements

    def adjoint_place(self, place: ir.Place) -> ir.Place:
        return ir.Place(
            self.cells.get(place.root, place.root), self.renamed(place.index), self.renamed(place.component)
        )

    def send(self, value: ir.Value, share: ir.Value) -> None:
        if value in self.crossing:
            self.emit(ir.Atomic, share.type, "add", ir.Place(self.cells[value]), share)
        elif value in self.linear:
            self.sums[value] = self.apply("add", self.sums[value], share) if value in self.sums else share

    def transpose(self, s: ir.Statement) -> None:
        match s:
            case ir.Declare(value=ir.Compose() as tensor):
                for part, at in zip(tensor.components, itertools.product(*map(range, tensor.type.shape))):
                    self.send(part, self.load(self.cells[s.var], *at))
            case ir.Declare() if s.value in self.linear:
                self.send(s.value, self.load(self.cells[s.var]))
            case ir.Store() if self.may_collide(s):
                place = self.adjoint_place(s.place)
                self.send(s.value, self.emit(ir.Atomic, place.type, "exchange", place, self.zero(place.type)))
            case ir.Store():
                place = self.adjoint_place(s.place)
                self.send(s.value, self.emit(ir.Load, place.type, place))
                self.emit(ir.Store, place, self.zero(place.type))
            case ir.Atomic():
                self.send(s.operand, self.emit(ir.Load, s.type, self.adjoint_place(s.place)))
            case ir.Load() | ir.Apply():
                total = self.load(self.cells[s]) if s in self.crossing else self.sums.pop(s, None)
                if total and isinstance(s, ir.Load):
                    self.emit(ir.Atomic, s.type, "add", self.adjoint_place(s.place), total)
                elif total and isinstance(s, ir.Apply):
                    self.distribute(s, total)

    def distribute(self, s: ir.Apply, total: ir.Value) -> None:
        for position, operand in enumerate(s.operands):
            if operand not in self.linear:
                continue
            if s.op in ("add", "sub"):
                share = self.apply("neg", total) if (s.op, position) == ("sub", 1) else total
            elif s.op == "cast":
                share = self.cast(total, operand.type.dtype)
            else:  # The rest are their own transposes, in each operand by itself.
                others = (self.zero(x.type) if x in self.linear else self.name(x) for x in s.operands)
                share = self.apply(s.op, *(total if k == position else x for k, x in enumerate(others)))
            self.send(operand, share)
