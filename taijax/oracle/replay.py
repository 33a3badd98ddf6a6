"""Runs a launch on ranges, to find every outcome that the spec allows.

Where it cannot tell which way a branch goes, it goes both ways *in doubt*: a local then takes in what is assigned to
it, and a buffer forgets what is stored to. Trips that are in doubt, or that it has no time for, run once for all, with
their indices as ranges.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from typing import Any

from numpy.typing import NDArray

from taijax.errors import Span, UndefinedBehaviour
from taijax.ir import nodes as ir
from taijax.ir.analysis import effects, walk
from taijax.ir.ops import OPS
from taijax.oracle import ranges
from taijax.oracle.decompositions import Decomposition
from taijax.oracle.memory import Bounds, Key
from taijax.oracle.ranges import Range, anything, ends, hull
from taijax.oracle.sampling import Start, Walk
from taijax.refinterp.interpreter import Interpreter
from taijax.refinterp.mistakes import Undefined
from taijax.refinterp.packed import noted, scalars_in
from taijax.refinterp.races import Races
from taijax.refinterp.racing import Race, hazards_of
from taijax.refinterp.values import Components, Jump, Position

BRANCH, ADDRESS = "a branch or a loop on a value that may vary", "an index that may vary"
ORDER, TOO_LONG = "atomics whose order shows", "more trips than the budget allows"


class _Contention(Exception):
    """Iterations share the target of an atomic whose order shows, which the replay had taken to be their own."""


@dataclass
class _Parallel:
    """The parallel loop that is running."""

    loop: ir.For
    written: frozenset[ir.Root]
    races: Races
    masses: dict[Any, float] = field(default_factory=dict)
    """For each float that atomics add to, the sum of the magnitudes so far."""


def replayed(
    kernel: ir.Kernel, arguments: Sequence[Any], arrays: Sequence[NDArray[Any]], budget: float, start: Start = 0
) -> Replay:
    """It runs about `budget` statements. The arrays are not changed."""
    contended: set[tuple[ir.For, ir.Root]] = set()
    while True:
        replay = Replay(kernel, arrays, budget, start, contended)
        try:
            replay.results = replay.launch(arguments)
        except _Contention as contention:
            contended.add(contention.args)
        else:
            return replay


class Replay(Interpreter):
    operation: Callable[..., Callable[..., Any]] = staticmethod(ranges.operation)

    def __init__(
        self,
        kernel: ir.Kernel,
        arrays: Sequence[NDArray[Any]],
        budget: float,
        start: Start,
        contended: set[tuple[ir.For, ir.Root]],
    ) -> None:
        super().__init__(replace(kernel, original=None), arrays)
        self.start, self.contended, self.hazards = start, contended, hazards_of(kernel)
        written = effects(kernel.body).writes
        self.bounds = {buffer: Bounds(buffer, array, buffer in written) for buffer, array in self.arrays.items()}
        self.results: Components = []

        self.doubts: dict[tuple[str, Span], None] = {}
        """Why some outcomes are left open."""
        self.undefined: dict[Span, UndefinedBehaviour] = {}
        self.is_void = False
        """After a race or a bad store, anything may happen."""
        self.may_fail = False
        self.is_smooth = True
        """No rounding can change which slopes a gradient has."""

        self.steps, self.skipped_steps = 0, 0.0
        self.allowance = budget / max(1, sum(isinstance(s, ir.For | ir.While) for s in kernel.body))
        self.deadline = self.allowance
        self.is_in_doubt = False
        self.jumps: set[type] = set()
        """Those that may have been taken."""
        self.volatile: frozenset[ir.Root] = frozenset()
        """What is written by the trips that run once for all."""
        self.parallel: _Parallel | None = None
        self.writes = cache(lambda s: frozenset(effects([s]).writes))
        self.atomics = cache(self._atomics)

    @property
    def is_sample(self) -> bool:
        return any(cause == TOO_LONG for cause, _ in self.doubts)

    def doubt(self, cause: str, s: ir.Statement) -> None:
        self.is_smooth = False
        if not self.is_in_doubt:
            self.doubts[cause, s.span] = None

    # Statements

    def block(self, block: ir.Block) -> Jump:
        self.steps += len(block)
        return Interpreter.block(self, block)

    def survive(self, undefined: Undefined, s: ir.Statement) -> None:
        if isinstance(s, ir.Instruction):
            self.values[s] = [anything(s.type.dtype)] * s.type.size
        if not self.is_in_doubt:
            self.undefined.setdefault(s.span, self.blamed(undefined, s))
            is_read = isinstance(s, ir.Load | ir.Extract) or (isinstance(s, ir.Fault) and s.is_read)
            self.is_void |= undefined.rule == "par.race" or not (is_read or undefined.rule.endswith("-range"))
        self.is_smooth = False

    def execute(self, s: ir.Statement) -> Jump:
        match s:
            case ir.If() if type(self.values[s.condition][0]) is Range:
                self.doubt(BRANCH, s)
                with self.in_doubt():
                    self.block(s.then)
                    self.block(s.otherwise)
            case ir.For() | ir.While():
                return self.loop(s)
            case ir.Break() | ir.Continue() | ir.Return() if self.is_in_doubt:
                self.jumps.add(type(s))
                return s
            case Decomposition():
                self.values.update(s.allowed(self.values[s.operand]).items())
            case ir.Routine():
                was_in_doubt, jumps, self.jumps = self.is_in_doubt, self.jumps, set()
                super().execute(s)
                self.is_in_doubt, self.jumps = was_in_doubt, jumps
            case ir.Recurse() if self.is_in_doubt or self.steps > 2 * self.deadline:
                self.doubt(TOO_LONG, s)
                for root in self.writes(self.routines[s.name]):
                    self.forget(root, ())
            case _:
                return super().execute(s)
        return None

    def say(self, s: ir.Print | ir.Fail) -> None:
        self.may_fail |= isinstance(s, ir.Fail)

    @contextmanager
    def in_doubt(self) -> Iterator[None]:
        was_in_doubt, self.is_in_doubt = self.is_in_doubt, True
        yield
        self.is_in_doubt = was_in_doubt or bool(self.jumps)

    # Loops

    def loop(self, s: ir.For | ir.While) -> Jump:
        is_outermost = s in self.outermost
        if is_outermost:
            self.deadline = self.steps + self.allowance
        deadline = self.deadline + (0 if is_outermost else self.allowance)  # An iteration may finish.
        was_in_doubt, outer_jumps, self.jumps = self.is_in_doubt, self.jumps, set()
        jump = self.counted(s, deadline) if isinstance(s, ir.For) else self.tested(s, deadline)
        self.jumps = outer_jumps | (self.jumps & {ir.Return})
        self.is_in_doubt = was_in_doubt or bool(self.jumps)
        return jump if isinstance(jump, ir.Return) else None

    @cached_property
    def outermost(self) -> set[ir.Statement]:
        return set(self.kernel.body)

    def trip(self, body: ir.Block) -> Jump:
        """A jump that surely ends the loop, if there is one."""
        jump = self.block(body)
        if self.is_in_doubt:
            self.jumps.discard(ir.Continue)
            self.is_in_doubt = bool(self.jumps)
            return None
        return None if isinstance(jump, ir.Continue) else jump

    def tested(self, s: ir.While, deadline: float) -> Jump:
        while not self.is_in_doubt:
            self.block(s.test)
            holds = self.values[s.condition][0]
            if type(holds) is Range or self.steps > deadline:
                self.doubt(TOO_LONG if self.steps > deadline else BRANCH, s)
                break
            if not holds:
                return None
            self.steps += 1
            if jump := self.trip(s.body):
                return jump
        with self.once_for_all(s):
            self.block([*s.test, *s.body])
        return None

    def counted(self, s: ir.For, deadline: float) -> Jump:
        bounds = [self.scalars(pair) for pair in s.bounds]
        box = [range(ends(begin)[0], ends(end)[1]) for begin, end in bounds]
        walk, first_step, jump = Walk(box, self.start if s.parallel else 0), self.steps, None
        if s.parallel:
            self.parallel = _Parallel(s, self.writes(s), Races(self.hazards.of(s)[1]))
        self.loops.append(s)
        if any(type(bound) is Range for pair in bounds for bound in pair):
            self.doubt(BRANCH, s)
        else:
            while walk.left and not (self.is_in_doubt or jump):
                if self.steps > deadline:
                    self.doubt(TOO_LONG, s)
                    self.skipped_steps += (self.steps - first_step) * walk.left / max(1, walk.taken)
                    break
                self.enter(s, walk.step())
                jump = self.trip(s.body)
        for rest in () if jump else walk.rest():
            with self.once_for_all(s):
                self.enter(s, rest)
                self.block(s.body)
        self.loops.pop()
        if s.parallel:
            self.parallel = None
        return jump

    def enter(self, s: ir.For, point: tuple[Any, ...]) -> None:
        self.steps += 1
        super().enter(s, point)
        if s.parallel and self.parallel:
            self.parallel.races.start(point)

    @contextmanager
    def once_for_all(self, s: ir.For | ir.While) -> Iterator[None]:
        volatile, self.volatile = self.volatile, self.volatile | self.writes(s)
        with self.in_doubt():
            yield
        self.volatile = volatile

    # Instructions

    def compute(self, s: ir.Instruction) -> Components:
        if isinstance(s, ir.Apply):
            found = self.apply(s)
            if self.is_smooth and s.op in _KINKS:
                self.is_smooth = not _is_near_a_kink(s, [self.spread(x, s.type.size) for x in s.operands], found)
            elif self.is_smooth and OPS[s.op].ulps:
                self.is_smooth = all(map(ranges.floats(s.type.dtype).is_accurate, found))
            return found
        if isinstance(s, ir.Atomic):
            return self.atomic(s)
        if isinstance(s, ir.Extract) and Range in map(type, self.scalars(s.component)):
            self.doubt(ADDRESS, s)
            return [reduce(hull, self.values[s.tensor])]
        return super().compute(s)

    def _atomics(self, loop: ir.For, root: ir.Root) -> tuple[bool, bool]:
        """Whether the order of a loop's atomics on a root shows in their results, and in what they leave."""
        some = [s for s in walk(loop.body) if isinstance(s, ir.Atomic) and s.place.root is root]
        ops = {s.op for s in some}
        return any(s in self.hazards.used for s in some), len(ops) > 1 or "exchange" in ops

    def atomic(self, s: ir.Atomic) -> Components:
        root, keys, parallel = s.place.root, self.keys(s.place), self.parallel
        unknown = [anything(s.type.dtype)] * s.type.size
        old, operand = self.read(root, keys) if keys else unknown, self.values[s.operand]
        if s.expected:
            equal, select = (
                ranges.operation("eq", s.type.dtype, s.type.dtype),
                ranges.operation("select", *[s.type.dtype] * 2),
            )
            new = [select(equal(x, y), z, x) for x, y, z in zip(old, self.values[s.expected], operand)]
        else:
            new = self.updated(s, old, operand)
        if parallel and root in parallel.written:
            scalars = (scalar for key in keys or () for scalar in scalars_in(self, s.place, (root, key)))
            is_shared = not keys or self.is_in_doubt or any(map(parallel.races.is_shared, scalars))
            self.note(root, keys or [], old, new)
            shows_in_result, shows_in_target = self.atomics(parallel.loop, root)
            if (parallel.loop, root) in self.contended:
                self.doubt(ORDER, s)
                old, new = unknown, unknown if shows_in_target else new
            elif is_shared and (shows_in_result or shows_in_target):
                raise _Contention(parallel.loop, root)
            if keys and s.op == "add" and s.type.dtype.is_float:
                new = [self.in_any_order(parallel, (root, key), *row) for key, *row in zip(keys, operand, new)]
        self.write(s.place, keys, new)
        return old

    def in_any_order(self, parallel: _Parallel, scalar: Any, term: Any, total: Any) -> Any:
        """Another grouping may have partial sums as large as that of the magnitudes [atomic.order]."""
        floats = ranges.floats(scalar[0].type.dtype)
        mass = parallel.masses[scalar] = parallel.masses.get(scalar, 0.0) + ranges.magnitude(term)
        is_exact = term == 0 or (floats.is_short(total) and mass < floats.ceiling)
        return total if is_exact else floats.widened(*ends(total), floats.epsilon * mass)

    # Places

    def keys(self, place: ir.Place) -> list[Key] | None:
        """Of each of its scalars, unless an index may vary."""
        values = self.values
        for at in place.coordinates:
            if type(values[at][0]) is Range:
                self.doubt(ADDRESS, self.statement)
                return None
        position, kind = self.located(place), place.root.type
        if place.component:
            return [(*position, self.number(place.component, kind.shape))]
        return [(*position, number) for number in range(kind.size)]

    def read(self, root: ir.Root, keys: list[Key]) -> Components:
        if root in self.volatile:
            return [anything(root.type.dtype)] * len(keys)
        if isinstance(root, ir.Var):
            return [self.values[root][number] for (number,) in keys]
        return list(map(self.bounds[root].read, keys))

    def load(self, place: ir.Place, position: Position = ()) -> Components:
        root = place.root
        is_shared = self.parallel and root in self.parallel.written
        if isinstance(root, ir.Var) and not (place.component or is_shared or self.volatile):
            return self.values[root]
        if not (keys := self.keys(place)):
            return [anything(place.type.dtype)] * place.type.size
        found = self.read(root, keys)
        if is_shared:
            self.note(root, keys, found, found)
        if isinstance(root, ir.Buffer) and self.bounds[root].low is not self.bounds[root].high:
            self.bounds[root].loaded.update(keys)
        return found

    def store(self, place: ir.Place, value: Components, position: Position = ()) -> None:
        keys = self.keys(place)
        if keys and self.parallel and place.root in self.parallel.written:
            self.note(place.root, keys, self.read(place.root, keys), value)
        self.write(place, keys, value)

    def note(self, root: ir.Root, keys: list[Key], old: Components, new: Components) -> None:
        if self.parallel and not self.is_in_doubt:
            for k, key in enumerate(keys):
                if self.hazards.matters(self.statement, k):
                    if pair := noted(self, self.parallel.races, self.statement, (root, key), old[k], new[k]):
                        raise Race(self, key[:-1], key[-1], pair)

    def write(self, place: ir.Place, keys: list[Key] | None, value: Components) -> None:
        root = place.root
        if keys and isinstance(root, ir.Var):
            whole = list(self.values[root])
            for (number,), x in zip(keys, value):
                whole[number] = hull(whole[number], x) if self.is_in_doubt else x
            self.values[root] = whole
        elif keys and isinstance(root, ir.Buffer) and not self.is_in_doubt:
            for key, x in zip(keys, value):
                self.bounds[root].write(key, x, self.statement)
                self.bounds[root].overwrites |= key in self.bounds[root].loaded
        else:
            self.forget(root, place.index)
        if root in self.volatile and isinstance(root, ir.Var):
            self.forget(root, ())

    def forget(self, root: ir.Root, index: Sequence[ir.Value]) -> None:
        if isinstance(root, ir.Var):
            self.values[root] = [anything(root.type.dtype)] * root.type.size
            return
        reaches = zip(map(ends, self.scalars(index)), root.offset)
        box = tuple(slice(max(0, low - offset), max(0, high + 1 - offset)) for (low, high), offset in reaches)
        self.bounds[root].forget(box, self.statement)


_KINKS = frozenset({"select", "min", "max", "abs", "floor", "ceil", "round", "floordiv", "mod", "cast"})


def _is_near_a_kink(s: ir.Apply, operands: list[Components], found: Components) -> bool:
    if s.op in ("min", "max", "abs"):
        equal = ranges.operation("eq", s.type.dtype, s.type.dtype)
        return Range in map(type, map(equal, operands[0], operands[1] if operands[1:] else itertools.repeat(0)))
    if s.op == "mod":
        found = list(map(ranges.operation("floordiv", s.type.dtype, s.type.dtype), *operands))
    is_continuous = s.op == "cast" and s.type.dtype.is_float
    return not is_continuous and Range in map(type, operands[0] if s.op == "select" else found)
