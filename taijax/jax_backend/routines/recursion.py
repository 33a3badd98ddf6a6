"""Turns a recursive routine into one loop, in which each lane has its own program counter and stack.

The routine is cut into *segments* at its recursive calls, and at the branches and loops around those. A trip
of the loop goes through all segments in order, and runs each for the lanes whose counter points at it.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TypeAlias

from taijax.ir import nodes as ir
from taijax.ir.analysis import defined, jumps_out, mentioned, walk
from taijax.ir.editing import Writer, substituted
from taijax.limits import too_deep
from taijax.types.compound import TensorType

Name: TypeAlias = ir.Value | ir.Root

_FINISHED = -1


class Stack(ir.Var):
    """A local of which each lane has its own, though it is declared outside their loop.

    It starts as zeros, but an iteration finds it as the one before left it.
    """


@dataclass(eq=False)
class _Segment:
    label: int
    body: ir.Block = field(default_factory=list)
    position: int = 0
    """In the order of the source, which is the order within a trip."""


@dataclass(eq=False)
class _Callee:
    """All the calls to a routine share one `push` and one `pop`, so a trip costs the same however many there are."""

    push: _Segment
    entry: _Segment
    pop: _Segment
    calls: list[tuple[_Segment, _Segment]] = field(default_factory=list)
    """For each call, its segment and the first one that may run after it."""

    def must_keep(self, home: _Segment, last_use: _Segment) -> bool:
        """Whether something that is defined and used there must outlive one of the calls."""
        return any(
            self.entry.position <= home.position <= call.position and last_use.position >= horizon.position
            for call, horizon in self.calls
        )


def as_state_machine(routine: ir.Routine, stacks: list[Stack]) -> ir.Block:
    """The stacks that it needs are added to `stacks`."""
    limit = next(s.limit for s in walk(routine.body) if isinstance(s, ir.Recurse))
    out = Writer(routine.span)
    counter, continuation, depth = (out.declare(name, 0) for name in ("counter", "continuation", "depth"))
    frames = _Frames(limit, depth)
    cutter = _Cutter(routine, counter, continuation, frames)
    _share_between_segments(cutter.segments, cutter.callees, frames, out)
    stacks += frames.stacks.values()

    test, trip = Writer(routine.span), Writer(routine.span)
    for segment in cutter.segments:
        trip.emit(ir.If, trip.apply("eq", trip.load(counter), segment.label), segment.body, [])
    out.emit(ir.While, test.block, test.apply("ne", test.load(counter), _FINISHED), trip.block)
    return out.block


class _Frames:
    """A stack for each local that outlives a call. A lane's running call has row `depth` of each."""

    def __init__(self, limit: int, depth: ir.Var) -> None:
        self.limit, self.depth = limit, depth
        self.stacks: dict[ir.Var, Stack] = {}

    def _stack(self, var: ir.Var) -> Stack:
        return self.stacks.setdefault(var, Stack("stack", TensorType((self.limit + 1, var.type.size), var.type.dtype)))

    def save(self, out: Writer, var: ir.Var) -> None:
        stack, row = self._stack(var), out.load(self.depth)
        for k, at in enumerate(itertools.product(*map(range, var.type.shape))):
            out.store(stack, out.load(var, *at), row, k)

    def restore(self, out: Writer, var: ir.Var) -> None:
        stack, row = self._stack(var), out.load(self.depth)
        for k, at in enumerate(itertools.product(*map(range, var.type.shape))):
            out.store(var, out.load(stack, row, k), *at)


class _Cutter:
    """Cuts a routine into segments, each of which ends by setting the counter."""

    def __init__(self, routine: ir.Routine, counter: ir.Var, continuation: ir.Var, frames: _Frames) -> None:
        self.counter, self.continuation, self.frames = counter, continuation, frames
        self.out = Writer(routine.span)
        self.segments: list[_Segment] = []
        self.callees: list[_Callee] = []
        self.label_count = 0
        self.enclosing: dict[str, _Callee] = {}
        self.loops: list[tuple[_Segment, _Segment]] = []
        """Where `continue` and `break` go."""
        self.revisited: list[_Segment] = []
        """The starts of the enclosing loops and routines."""
        self.begin(self.segment())
        self.routine(routine)
        self.out.store(counter, _FINISHED)

    def segment(self) -> _Segment:
        self.label_count += 1
        return _Segment(self.label_count - 1)

    def begin(self, segment: _Segment) -> None:
        segment.position, self.out.block = len(self.segments), segment.body
        self.segments.append(segment)

    def go(self, target: _Segment) -> None:
        self.out.store(self.counter, target.label)

    def fork(self, condition: ir.Value, then: _Segment, otherwise: _Segment) -> None:
        self.out.store(self.counter, self.out.apply("select", condition, then.label, otherwise.label))

    def block(self, block: ir.Block, onward: _Segment | None = None) -> None:
        for s in block:
            if not (jumps_out([s]) or any(isinstance(inner, ir.Recurse) for inner in walk([s]))):
                self.out.block.append(s)
                continue
            self.out.span = s.span
            match s:
                case ir.Break() | ir.Continue():
                    return self.go(self.loops[-1][isinstance(s, ir.Break)])
                case ir.If():
                    self.branch(s)
                case ir.While():
                    self.loop(s)
                case ir.For():
                    self.block(_as_while(s))
                case ir.Routine():
                    self.routine(s)
                case ir.Recurse():
                    self.call(s)
        return self.go(onward) if onward else None

    def branch(self, s: ir.If) -> None:
        after = self.segment()
        arms = [self.segment() if block else after for block in (s.then, s.otherwise)]
        self.fork(s.condition, *arms)
        for arm, block in zip(arms, (s.then, s.otherwise)):
            if block:
                self.begin(arm)
                self.block(block, after)
        self.begin(after)

    def loop(self, s: ir.While) -> None:
        test, body, after = self.segment(), self.segment(), self.segment()
        self.go(test)
        self.begin(test)
        self.loops.append((test, after))
        self.revisited.append(test)
        self.block(s.test)
        self.fork(s.condition, body, after)
        self.begin(body)
        self.block(s.body, test)
        del self.loops[-1], self.revisited[-1]
        self.begin(after)

    def routine(self, s: ir.Routine) -> None:
        out, frames, callee = self.out, self.frames, _Callee(self.segment(), self.segment(), self.segment())
        self.enclosing[s.name] = callee
        self.callees.append(callee)
        running = out.declare("running", 0)  # Its own calls that have not returned.
        self.go(callee.entry)

        self.begin(callee.push)
        out.span = next(call.span for call in walk(s.body) if isinstance(call, ir.Recurse) and call.name == s.name)
        frames.save(out, self.continuation)
        fits = out.apply("lt", out.load(frames.depth), frames.limit)
        out.emit(ir.If, fits, [], [ir.Fault("func.depth", too_deep(frames.limit), span=out.span)])
        out.step(running, 1)
        out.step(frames.depth, 1)
        out.store(self.counter, out.apply("select", fits, callee.entry.label, _FINISHED))

        self.begin(callee.entry)
        self.revisited.append(callee.entry)
        self.block(s.body)
        del self.revisited[-1]
        after = self.segment()
        self.fork(out.apply("gt", out.load(running), 0), callee.pop, after)

        self.begin(callee.pop)
        out.step(running, -1)
        out.step(frames.depth, -1)
        frames.restore(out, self.continuation)
        out.store(self.counter, out.load(self.continuation))
        self.begin(after)

    def call(self, s: ir.Recurse) -> None:
        callee, continuation = self.enclosing[s.name], self.segment()
        inner = self.revisited[self.revisited.index(callee.entry) + 1 :]
        callee.calls.append((self.segments[-1], inner[0] if inner else continuation))
        self.out.store(self.continuation, continuation.label)
        self.go(callee.push)
        self.begin(continuation)


def _as_while(loop: ir.For) -> ir.Block:
    """An odometer, which moves on before the body runs so that `continue` needs no care."""
    out, test, trip = Writer(loop.span), Writer(loop.span), Writer(loop.span)
    cursors = [out.declare(index.name, begin) for index, (begin, _) in zip(loop.indices, loop.bounds)]
    enters: ir.Value | bool = True
    for begin, end in loop.bounds:
        enters = out.apply("and", enters, out.apply("lt", begin, end))
    more = out.declare("more", enters)
    current = [trip.load(cursor) for cursor in cursors]
    carries: ir.Value | bool = True
    for cursor, at, (begin, end) in reversed(list(zip(cursors, current, loop.bounds))):
        moved = trip.apply("select", carries, trip.apply("add", at, 1), at)
        carries = trip.apply("ge", moved, end)
        trip.store(cursor, trip.apply("select", carries, begin, moved))
    trip.store(more, trip.apply("invert", carries))
    body = substituted(loop.body, dict(zip(loop.indices, current)))
    out.emit(ir.While, test.block, test.load(more), trip.block + body)
    return out.block


def _share_between_segments(segments: list[_Segment], callees: list[_Callee], frames: _Frames, out: Writer) -> None:
    """What one segment defines and another uses becomes a local that `out` declares, and is saved around calls."""
    home: dict[Name, _Segment] = {name: segment for segment in segments for s in segment.body for name in defined(s)}
    imports: dict[_Segment, dict[Name, None]] = defaultdict(dict)
    last_use: dict[Name, _Segment] = {}
    for segment in segments:
        for name in (name for s in walk(segment.body) for name in mentioned(s)):
            if home.get(name, segment) is not segment:
                imports[segment][name], last_use[name] = None, segment
    shared = {name: name if isinstance(name, ir.Var) else ir.Var("kept", name.type) for name in last_use}
    for var in shared.values():
        out.emit(ir.Declare, var, out.zero(var.type))

    for segment in segments:
        body = Writer(out.span)
        loaded = {name: body.load(shared[name]) for name in imports[segment] if isinstance(name, ir.Value)}
        for s, copy in zip(segment.body, substituted(segment.body, loaded)):
            if isinstance(copy, ir.Declare) and copy.var in shared:
                body.store(copy.var, copy.value)
            else:
                body.block.append(copy)
                if isinstance(s, ir.Instruction) and s in shared:
                    body.store(shared[s], loaded[s])
        segment.body = body.block

    for callee in callees:
        saving, restoring = Writer(out.span), Writer(out.span)
        for name, var in shared.items():
            if callee.must_keep(home[name], last_use[name]):
                frames.save(saving, var)
                frames.restore(restoring, var)
        callee.push.body[:0] = saving.block
        callee.pop.body += restoring.block
