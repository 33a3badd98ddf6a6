"""Runs a cooperative loop, block by block. Each thread runs alone until it comes to something that needs the others."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from taijax.ir import nodes as ir
from taijax.ir import simt
from taijax.ir.analysis import cooperates
from taijax.refinterp.mistakes import Undefined
from taijax.refinterp.values import Components, Jump, Values

if TYPE_CHECKING:
    from taijax.refinterp.interpreter import Interpreter


class _OwnValues(Values):
    """A thread's, in front of those from before the loop."""

    def __init__(self, outer: Values) -> None:
        self.outer = outer

    def __missing__(self, name: ir.Value | ir.Var) -> Components:
        return self.outer[name]

    def __setitem__(self, name: ir.Value | ir.Var, value: Components) -> None:
        dict.__setitem__(self.outer if name in self.outer else self, name, value)


@dataclass(eq=False)
class Thread:
    point: tuple[int, ...]
    block: int
    number: int
    """In its block."""
    values: Values

    @property
    def warp(self) -> int:
        return self.number // simt.WARP

    @property
    def lane(self) -> int:
        return self.number % simt.WARP


Jumps: TypeAlias = dict[Thread, Jump]
"""Threads, each with the jump by which it has left some code, if any."""


def number_of(point: Sequence[int], box: Sequence[range]) -> int:
    """Of an iteration, in index order."""
    return functools.reduce(lambda number, x: number * len(x[1]) + x[1].index(x[0]), zip(point, box), 0)


class Blocks:
    def __init__(self, interpreter: Interpreter, loop: ir.For) -> None:
        self.interpreter, self.loop, self.size = interpreter, loop, 0
        self.needs_others = functools.cache(cooperates)

    def run(self, box: list[range]) -> None:
        """The interpreter's order must keep the iterations of each block in a row."""
        it, loop = self.interpreter, self.loop
        outer, points = it.values, iter(it.order(loop, box))

        def started(point: tuple[int, ...]) -> Thread:
            thread = Thread(point, *divmod(number_of(point, box), loop.block_dim), _OwnValues(outer))
            it.resume(thread)
            it.enter(loop, point)
            return thread

        arrays = [s.array for s in loop.body if isinstance(s, simt.Share)]
        body = [s for s in loop.body if not isinstance(s, simt.Share)]
        for first in points:
            before = number_of(first, box) // loop.block_dim * loop.block_dim
            self.size = min(loop.block_dim, math.prod(map(len, box)) - before)
            for array in arrays:
                it.arrays[array].fill(0)
            threads = map(started, itertools.chain([first], itertools.islice(points, self.size - 1)))
            it.order_memory("block", list(self.block(body, threads)), is_whole=True)
        it.values = outer

    def block(self, block: ir.Block, threads: Iterable[Thread]) -> Jumps:
        jumps: Jumps = {}
        for is_joint, some in itertools.groupby(block, self.needs_others):
            for part in [[s] for s in some] if is_joint else [list(some)]:
                jumps |= self.together(part[0], list(threads)) if is_joint else self.each(part, threads)
                threads = [thread for thread, jump in jumps.items() if not jump]
        return dict.fromkeys(threads) | jumps

    def each(self, block: ir.Block, threads: Iterable[Thread]) -> Jumps:
        return {thread: self.interpreter.block(block) for thread in self.in_turn(threads)}

    def in_turn(self, threads: Iterable[Thread]) -> Iterator[Thread]:
        for thread in threads:
            self.interpreter.resume(thread)
            yield thread

    def together(self, s: ir.Statement, threads: list[Thread]) -> Jumps:  # [simt.together]
        if not threads:
            return {}
        jumps: Jumps = dict.fromkeys(threads)
        self.interpreter.statement = s
        match s:
            case ir.If():
                arms = {thread: s.then if thread.values[s.condition][0] else s.otherwise for thread in threads}
                for arm in s.then, s.otherwise:
                    jumps |= self.block(arm, [thread for thread in threads if arms[thread] is arm])
            case ir.While() | ir.For():
                jumps |= self.trips(s, threads)
            case ir.Routine():
                self.interpreter.routines[s.name] = s
                self.block(s.body, threads)
            case simt.Meet():
                for group in _groups(threads, s.scope):
                    self.meet(s, group)
            case simt.Fence(scope="warp"):  # [simt.order]
                for warp in _groups(threads, "warp"):
                    masks = {thread: tuple(thread.values[mask][0] for mask in s.operands) for thread in warp}
                    for group in ([x for x in warp if masks[x] == mask] for mask in set(masks.values())):
                        self.interpreter.order_memory("warp", group, len(group) == len(self.peers(group[0], "warp")))
            case simt.Fence():
                self.interpreter.order_memory(s.scope, threads, is_whole=True)
            case simt.Collective():
                for group in _groups(threads, s.scope if isinstance(s, simt.Reduce) else "warp"):
                    for thread, result in zip(group, self.results(s, group)):
                        thread.values[s] = [result]
        return jumps

    def trips(self, loop: ir.While | ir.For, threads: list[Thread]) -> Jumps:
        """Gives the threads that have returned from a routine."""
        it, returned = self.interpreter, dict[Thread, Jump]()
        if isinstance(loop, ir.For):
            it.loops.append(loop)
            points = {thread: iter(it.order(loop, it.box_of(loop))) for thread in self.in_turn(threads)}

        def goes_on(thread: Thread) -> bool:
            if isinstance(loop, ir.While):
                return bool(thread.values[loop.condition][0])
            if (point := next(points[thread], None)) is not None:
                it.enter(loop, point)
            return point is not None

        while threads:
            self.block(loop.test if isinstance(loop, ir.While) else [], threads)
            jumps = self.block(loop.body, list(filter(goes_on, self.in_turn(threads))))
            returned |= {thread: jump for thread, jump in jumps.items() if isinstance(jump, ir.Return)}
            threads = [thread for thread, jump in jumps.items() if not jump or isinstance(jump, ir.Continue)]
        if isinstance(loop, ir.For):
            it.loops.pop()
        return returned

    def peers(self, thread: Thread, scope: simt.Scope) -> range:
        """The numbers of the threads that exist."""
        return range(self.size)[thread.warp * simt.WARP :][: simt.WARP] if scope == "warp" else range(self.size)

    def meet(self, s: simt.Meet, group: list[Thread]) -> None:  # [simt.barrier] [simt.mask]
        peers, here = self.peers(group[0], s.scope), {thread.number for thread in group}
        absent = [number for number in peers if number not in here]
        for thread in self.in_turn(group if absent else ()):
            mask = thread.values[s.operands[0]][0] if s.operands else -1
            if missing := [number for number in absent if mask >> number - peers.start & 1]:
                who = f"thread {missing[0]}" + f" and {len(missing) - 1} more" * (len(missing) > 1)
                cause = f"thread {thread.number} of block {thread.block} waits here for {who}, in vain"
                return self.interpreter.survive(Undefined("simt.mask" if s.operands else "simt.barrier", cause), s)
        return None

    def results(self, s: simt.Collective, group: list[Thread]) -> Iterable[Any]:
        given, dtype = [thread.values[s.operands[0]][0] for thread in group], s.type.dtype
        match s:
            case simt.Shuffle():  # [simt.shuffle]
                by_lane, zero = {thread.lane: x for thread, x in zip(group, given)}, dtype.numpy.type(0).item()
                return [by_lane.get(thread.values[s.operands[1]][0], zero) for thread in group]
            case simt.Reduce():  # [simt.reduce]
                return itertools.repeat(functools.reduce(self.interpreter.operation(s.op, dtype, dtype), given))
            case simt.Scan():
                return itertools.accumulate(given, self.interpreter.operation(s.op, dtype, dtype))
        raise TypeError(s)


def _groups(threads: list[Thread], scope: simt.Scope) -> Iterator[list[Thread]]:
    in_order = sorted(threads, key=lambda thread: thread.number)
    return (list(group) for _, group in itertools.groupby(in_order, lambda thread: scope == "warp" and thread.warp))
