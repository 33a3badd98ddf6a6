"""Reverse mode: a kernel that is linear in some buffers, run backwards on their adjoints.

A *region* is the kernel's body or one iteration of a loop. Its ordinary statements are replayed, and then its linear
ones are transposed from last to first.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.analysis import effects, walk
from taijax.jax_backend.derivatives.activity import Name, dependents
from taijax.jax_backend.derivatives.adjoints import Adjoints
from taijax.jax_backend.derivatives.counting import counted
from taijax.jax_backend.derivatives.history import History, outer_registers
from taijax.jax_backend.derivatives.replay import is_register
from taijax.jax_backend.plain.footprint import Footprints
from taijax.jax_backend.plain.outline import Outline
from taijax.jax_backend.plain.scalarise import Shapes
from taijax.jax_backend.routines import Stack


def transposed(kernel: ir.Kernel, shapes: Shapes, tangents: Iterable[ir.Buffer]) -> ir.Kernel:
    linear = dependents(kernel.body, tangents)
    body = counted([_replayable(s, linear) if isinstance(s, ir.For) else s for s in kernel.body])
    transposer = _Transposer(Footprints(Outline(body), shapes), linear)
    transposer.region(body)
    return replace(kernel, body=transposer.stacks + transposer.block)


def _sets_registers(loop: ir.Statement, linear: set[Name]) -> bool:
    return any(is_register(root) and root not in linear for root in effects([loop]).writes)


def _replayable(loop: ir.For, linear: set[Name]) -> ir.For:
    """One that later statements depend on is replayed twice, and only a serial one can undo its writes to logs."""
    writes_logs = any(isinstance(root, ir.Buffer) and root not in linear for root in effects([loop]).writes)
    return replace(loop, parallel=False) if writes_logs and _sets_registers(loop, linear) else loop


class _Transposer(Adjoints):
    def __init__(self, footprints: Footprints, linear: set[Name]) -> None:
        super().__init__(footprints, linear)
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
        self.open_cells(block)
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
                    self.transpose(s, self.may_collide(s))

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
