"""The interpreter that also reports races."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from numpy.typing import NDArray

from taijax.ir import nodes as ir
from taijax.ir import simt, sparse
from taijax.ir.analysis import accesses, cooperates, effects, used_values
from taijax.ir.liveness import live_parts
from taijax.refinterp.interpreter import Interpreter
from taijax.refinterp.mistakes import KINDS, Undefined, written
from taijax.refinterp.packed import noted
from taijax.refinterp.races import Access, Races
from taijax.refinterp.structure import coarser
from taijax.refinterp.thread_races import ThreadRaces
from taijax.refinterp.threads import Thread, number_of
from taijax.refinterp.values import Components, Jump, Position
from taijax.types.scalar import i32

_ONE = ir.Const(i32, 1)
_BARRIER = "these threads are in one block, so put ti.simt.block.sync() between the two accesses"


class Race(Undefined):
    def __init__(self, interpreter: Interpreter, position: Position, number: int, accesses: Sequence[Access]) -> None:
        self.position, self.accesses = position, accesses
        earlier, later = accesses
        root, loop = later.statement.place.root, next(loop for loop in interpreter.loops if loop.parallel)
        scalar = interpreter.spelled(root, position, number)
        other = ", ".join(f"{index.name} = {at}" for index, at in zip(loop.indices, earlier.iteration))
        rival = earlier.statement.span.explain(f"and this {_deed(earlier, scalar)}, in iteration {other}")
        shared = f"{scalar} is declared outside the loop, so its iterations share it; " * isinstance(root, ir.Var)
        hint = f"{shared}{_advice(earlier, later)}\nhint: or {KINDS['par.race'].hint}"
        if cooperates(loop):
            box = interpreter.box_of(loop)
            is_one_block = len({number_of(x.iteration, box) // loop.block_dim for x in accesses}) == 1
            hint = _BARRIER if is_one_block else f"no barrier orders two blocks; {_advice(earlier, later)}"
        super().__init__("par.race", f"this {_deed(later, scalar)}", hint, [rival])


def _deed(access: Access, scalar: str) -> str:
    old, new = (_number(x, access.statement.place) for x in (access.old, access.new))
    if isinstance(access.statement, ir.Load):
        return f"reads {old} from {scalar}"
    return (
        f"stores {new} in {scalar}" if isinstance(access.statement, ir.Store) else f"takes {scalar} from {old} to {new}"
    )


def _number(value: Any, place: ir.Place) -> str:
    return written([value], place.type.dtype) if isinstance(value, int | float) else str(value)


def _advice(earlier: Access, later: Access) -> str:
    kinds = {type(earlier.statement), type(later.statement)}
    if kinds == {ir.Load, ir.Atomic}:
        return "read it in a later loop, or use the value that ti.atomic_add and its kin give"
    if kinds == {ir.Store, ir.Atomic}:
        return "store it in a loop of its own"
    if kinds == {ir.Store}:
        return "combine the values with += or ti.atomic_max, or give each iteration a place of its own"
    return "update it with += or a ti.atomic_ function, or read from one field and write to another"


class Hazards:
    """What is known of a kernel's races before it runs."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.used, self.live = used_values(kernel), live_parts(kernel)
        self.of = functools.cache(self._of)

    def matters(self, s: ir.Access, number: int) -> bool:
        """A scalar that is read and never used does not, as when a struct is read for the sake of one member."""
        return not isinstance(s, ir.Load) or (s, number) in self.live

    def _of(self, loop: ir.For) -> tuple[set[ir.Root], set[ir.Atomic]]:
        """The roots on which the loop may race, and the atomics that may take a lock."""
        some = list(accesses(loop.body))
        claims = {s for s in some if isinstance(s, ir.Atomic) and s.op not in ("add", "mul") and s in self.used}
        roots = {s.place.root for s in some if s in claims or s.place.bits or not isinstance(s, ir.Atomic)}
        shared = (s.array for s in loop.body if isinstance(s, simt.Share))
        return roots.intersection(effects(loop.body).writes).union(shared), claims


_hazards: WeakKeyDictionary[ir.Kernel, Hazards] = WeakKeyDictionary()


def hazards_of(kernel: ir.Kernel) -> Hazards:
    return _hazards.get(kernel) or _hazards.setdefault(kernel, Hazards(kernel))


class RaceFinder(Interpreter):
    def __init__(self, kernel: ir.Kernel, arrays: Sequence[NDArray[Any]]) -> None:
        super().__init__(kernel, arrays)
        self.hazards = hazards_of(self.kernel)
        self.races, self.at_risk = Races(), set[ir.Root]()

    def iterate(self, loop: ir.For) -> Jump:
        if not loop.parallel:
            return super().iterate(loop)
        self.at_risk, claims = self.hazards.of(loop)
        self.races = (ThreadRaces if cooperates(loop) else Races)(claims)
        super().iterate(loop)
        self.races, self.at_risk = Races(), set()
        return None

    def enter(self, loop: ir.For, point: tuple[int, ...]) -> None:
        super().enter(loop, point)
        if loop.parallel:
            self.races.start(point)

    def resume(self, thread: Thread) -> None:
        super().resume(thread)
        assert isinstance(self.races, ThreadRaces)
        self.races.resume(thread)

    def order_memory(self, scope: str, threads: list[Thread], is_whole: bool) -> None:
        assert isinstance(self.races, ThreadRaces)
        loops, self.loops = self.loops, self.loops[:1]  # The inner ones have moved on since.
        for scalar, (s, thread) in self.races.fence(scope, threads, is_whole).items():
            self.resume(thread)
            self.survive(Undefined("simt.unwritten", f"no thread has written {self.spelled(*scalar)} yet"), s)
        self.loops = loops

    def load(self, place: ir.Place, position: Position = ()) -> Components:
        if place.root not in self.at_risk or type(s := self.statement) is not ir.Load:
            return Interpreter.load(self, place, position)
        position = self.located(place)
        found = Interpreter.load(self, place, position)
        self.note(s, position, found, found)
        return found

    def store(self, place: ir.Place, value: Components, position: Position = ()) -> None:
        if place.root in self.at_risk:
            position = position or self.located(place)
            self.note(self.statement, position, Interpreter.load(self, place, position), value)
        Interpreter.store(self, place, value, position)

    def structural(self, s: sparse.Structural, index: Position) -> int | None:
        found = super().structural(s, index)
        if found is not None and s.op in ("length", "extend"):
            self.note_length(s.node, index, found, found + (s.op == "extend"))
        return found

    def activate(self, field: sparse.Field, position: Position) -> None:
        grid, lists = field.array.grid, [node for node in field.node.path() if node.kind == "dynamic"]
        before = [self.structure.state(node, position, grid) for node in lists]
        super().activate(field, position)
        for node, old in zip(lists, before):
            if node.state and (new := self.structure.state(node, position, grid)) != old:
                self.note_length(node, coarser(position, grid, node.state.grid), old, new)

    def note_length(self, node: sparse.Node, index: Position, old: int, new: int) -> None:
        """A list's length is a counter that `length` reads, and that grows atomically."""
        if self.loops and self.loops[0].parallel:
            place, span = ir.Place(ir.Buffer("the length of list", i32, (0,) * len(index))), self.statement.span
            s = ir.Load(i32, place, span=span) if old == new else ir.Atomic(i32, "add", place, _ONE, span=span)
            if pair := self.races.note(s, (node, index), old, new):
                self.survive(Race(self, index, 0, pair), self.statement)

    def note(self, s: ir.Access, position: Position, old: Components, new: Components) -> None:
        root, component = s.place.root, s.place.component
        first = self.number(component, root.type.shape) if component else 0
        for k, both in enumerate(zip(old, new)):
            if self.hazards.matters(s, k) and (pair := noted(self, self.races, s, (root, position, first + k), *both)):
                self.survive(Race(self, position, first + k, pair), s)
