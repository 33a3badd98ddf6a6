"""Picks the tile for each parallel loop. Results do not depend on the choice; speed does."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.ir import simt
from taijax.ir.analysis import Effects, accesses, blocks, cooperates, effects, parallel_loops, used_values, walk
from taijax.jax_backend.lanes import Lanes
from taijax.jax_backend.layout import MOST_PLANES, WIDEST_MARGIN
from taijax.jax_backend.routines import Stack
from taijax.jax_backend.sharing.nodes import Shared
from taijax.jax_backend.tile import Tile
from taijax.jax_backend.variance import Kind, Variance

Shape = tuple[int, ...]

SERIAL = "its trips run in order, as it is not an outermost `for`, or is serialised"


class Schedule(Enum):
    WHOLE = "whole"  # Array operations on all iterations at once.
    TILES = "tiles"  # A staged loop over tiles that fit in the first-level cache.
    LANE = "lane"  # A staged loop over single iterations.


@dataclass(frozen=True)
class Target:
    """What suits an engine on a device."""

    most_lanes: int
    """The lanes of an unstaged tile."""
    is_eager: bool = False
    stages: bool = False
    has_threads: bool = True
    """It spreads an operation on a whole array over them."""
    fewest_lanes: int = 64
    """Below that, LLVM at its usual level of optimisation unrolls a loop over lanes instead of vectorising it."""
    asks_host: bool = False
    """At each test of a loop whose trips it cannot count, and at each branch, it waits for the host."""
    forced: Schedule | None = None


class Stint(NamedTuple):
    """The trips of a loop between one test and the next. Lanes that have left it are masked off meanwhile."""

    trips: int
    unrolled: int
    """So many are written out, for XLA to fuse."""
    is_all: bool = False
    """The loop cannot take more, so it needs no test."""


NUMPY = Target(most_lanes=1 << 16, is_eager=True)
XLA_CPU = Target(most_lanes=1 << 26, stages=True)
XLA_CPU_IN_PLACE = Target(most_lanes=1 << 26, stages=True, has_threads=False, fewest_lanes=32)
XLA_ACCELERATOR = Target(most_lanes=1 << 26, asks_host=True)

_DIVERGENT_LANES, _STRAIGHT_LANES, _LIGHT_LANES = 64, 256, 512
_CALLING_LANES = WIDEST_MARGIN  # A wider tile could not be written as a slice.
_SHORTEST_ROW = 24
_FEWEST_SHARED_LANES, _FEWEST_SHARED_TILES = 32, 8
_LIGHT, _WORTH_UNROLLING = 60, 400  # weight
_UNKNOWN_EXTENT_LANES = 1 << 12
_LANES_THAT_HIDE_A_WAIT = 1 << 20
_STINTS, _MOST_UNROLLED = range(4, 9), 32  # trips
_UNROLLED_WEIGHT, _WORTH_A_WAIT = 800, 400
_MOST_WHOLE_RESULTS = 2
_COSTLY_OPS = frozenset({"exp", "log", "sin", "cos", "tan", "asin", "acos", "atan2", "tanh", "pow"})
_MOST_PRIVATE_SCALARS = 1 << 26  # Of all the lanes of a tile together.
_WORTH_THREADS = _WORTH_TRIMMING = 1 << 15  # iterations
_WORTH_A_UNIFORM_BRANCH, _WORTH_A_VOTE = 30, 120  # weight


class Planner:
    """The facts about a kernel that schedules rest on, each worked out once."""

    def __init__(self, kernel: ir.Kernel, target: Target) -> None:
        self.target, self.is_quiet = target, target.is_eager
        self.notes: dict[tuple[Span, str], None] = {}
        """For `kernel.explain()`. The vectoriser adds its own."""
        self.can_share = True
        """Until the vectoriser finds a write that it cannot keep to its own thread's elements."""
        self.used = used_values(kernel)
        places = (s.place for s in walk(kernel.body) if isinstance(s, ir.Load | ir.Store | ir.Atomic))
        self.tables = {
            place.root
            for place in places
            if place.root.type.size > MOST_PLANES and not all(isinstance(at, ir.Const) for at in place.component)
        }
        """Wide locals that are indexed at run time. They live in memory: a select for each component costs more."""
        self._effects: dict[int, Effects] = {}
        self._variances: dict[object, Variance] = {}
        loops = parallel_loops(kernel.body)
        self._cooperative = set(filter(cooperates, loops))
        self._spinning = set(filter(self._may_spin, loops))
        self._affordable_lanes = {loop: max(1, _MOST_PRIVATE_SCALARS // self._private_scalars(loop)) for loop in loops}
        self.unrolls = any(self.effects(x.body).loops for x in loops) and effects(kernel.body).weight < _WORTH_UNROLLING
        """Whether LLVM should. It speeds up short inner loops, but long code then compiles and runs more slowly."""

    def effects(self, part: ir.Block | ir.Statement) -> Effects:
        if id(part) not in self._effects:
            self._effects[id(part)] = effects(part if isinstance(part, list) else [part])
        return self._effects[id(part)]

    def variance(self, loop: ir.For, tile: Tile | None = None) -> Variance:
        varying = tuple(index for axis, index in enumerate(loop.indices) if not tile or tile.sizes[axis] > 1)
        if (loop, varying) not in self._variances:
            self._variances[loop, varying] = Variance(loop, varying, self.tables)
        return self._variances[loop, varying]

    def skips(self, block: ir.Block, tile: Tile, is_uniform: bool) -> bool:
        """Whether to test that some lane is active before running the block under its mask."""
        done = self.effects(block)
        if self.target.is_eager or done.talks or done.calls_out:
            return True
        if is_uniform and self.target.asks_host:
            return done.loops or done.weight > _WORTH_A_WAIT
        if is_uniform:
            return done.weight > _WORTH_A_UNIFORM_BRANCH
        return tile.is_staged and (done.weight > _WORTH_A_VOTE or self._turns(block) > 1)

    def _turns(self, block: ir.Block) -> int:
        """How many times lanes must queue for the result of an atomic."""
        atomics = (s for s in accesses(block) if isinstance(s, ir.Atomic))
        return sum(s in self.used and isinstance(s.place.root, ir.Buffer) for s in atomics)

    def stint(self, loop: ir.For | ir.While, tile: Tile, trips: Lanes | None, is_counted: bool) -> Stint | None:
        """`trips` bounds those of each lane. If the loop `is_counted`, all its lanes take just that many."""
        done = self.effects(loop)
        if not self.target.asks_host or done.talks or done.calls_out:
            return None
        is_innermost = not any(self.effects(block).loops for block in blocks(loop))
        # XLA fuses neither loops nor the stores of a single lane.
        fuses = is_innermost and (tile.shape or not any(isinstance(root, ir.Buffer) for root in done.writes))
        affordable = max(1, min(_MOST_UNROLLED, _UNROLLED_WEIGHT // max(1, done.weight))) if fuses else 1
        most = trips.high if trips and trips.high > 0 else math.inf  # Their number may have wrapped.
        if trips and is_counted and trips.known == most:
            return Stint(trips.high, affordable, is_all=True)
        if not is_innermost:  # The inner loops of an idle trip would cost more than the wait.
            return None
        length = min(max(affordable, _STINTS.start), _STINTS[-1])
        if trips and most <= length:
            return Stint(trips.high, affordable, is_all=True)
        return Stint(length, length if affordable >= length else 1)

    def can_stage(self, done: Effects) -> bool:
        return self.target.stages and not (done.talks or done.calls_out)

    def trims(self, loop: ir.For, iterations: int) -> bool:
        """Whether to look for idle edges. Cutting them from a small box saves less than it costs in whole rows."""
        has_no_idle_lanes = loop in self._cooperative or self.effects(loop).calls_out
        return iterations >= _WORTH_TRIMMING and not (self.target.is_eager or has_no_idle_lanes)

    def tile(self, loop: ir.For, extents: Sequence[int | None], shapes: Mapping[ir.Root, Shape]) -> Tile:
        """`extents` are None where only the run knows them."""
        schedule, reason = self._choose(loop, extents, {root: shapes[root] for root in self.effects(loop).writes})
        stages = self.can_stage(self.effects(loop)) and schedule is not Schedule.WHOLE
        if schedule is Schedule.TILES:
            lanes, reason = self._lanes(loop, extents, shapes), reason or self._character(loop)[1]
        elif schedule is Schedule.WHOLE and None in extents and self.target.asks_host:
            lanes, extents = _LANES_THAT_HIDE_A_WAIT, self._likely(loop, extents, shapes)
        elif schedule is Schedule.WHOLE:
            lanes = _UNKNOWN_EXTENT_LANES if None in extents else self.target.most_lanes
        else:
            lanes = 1
        lanes = min(lanes, self._affordable_lanes[loop])
        if loop in self._cooperative:
            rows = 1 if schedule is Schedule.LANE else _fit(extents[:1], max(1, lanes // loop.block_dim))[0]
            tile = Tile((rows, loop.block_dim), stages)
        else:
            tile = Tile(_fit(extents, lanes), stages)
        form = f"vectorised in tiles of {' x '.join(map(str, tile.sizes))}" if tile.shape else "not vectorised"
        self.note(loop.span, f"{form} (schedule {schedule.value!r}), as {reason}")
        return tile

    def note(self, span: Span, text: str) -> None:
        if not self.is_quiet:
            self.notes[span, text] = None

    def _likely(self, loop: ir.For, extents: Sequence[int | None], shapes: Mapping[ir.Root, Shape]) -> list[int]:
        """An extent that only the run knows is taken to be that of the longest axis along which its index goes."""
        places = [s.place for s in accesses(loop.body) if s.place.root in shapes]

        def guess(index: ir.Index) -> int:
            along = Variance(loop, [index], self.tables)
            axes = (pair for place in places for pair in zip(place.index, shapes[place.root]))
            return max((n for at, n in axes if n and along.of(at) is Kind.AFFINE), default=_UNKNOWN_EXTENT_LANES)

        return [guess(index) if extent is None else extent for index, extent in zip(loop.indices, extents)]

    def _character(self, loop: ir.For) -> tuple[int, str]:
        """The lanes that suit a body: few if some may wait for others, and otherwise what fits in the cache."""
        variance, done = self.variance(loop), self.effects(loop.body)
        if done.calls_out:
            return _CALLING_LANES, "one call of a loop in C then serves many iterations"
        if loop in self._cooperative:
            return self.target.fewest_lanes, "the threads of a block go in lockstep"
        if divergent := [s for s in walk(loop.body) if isinstance(s, ir.For | ir.While) and variance.of(s)]:
            # Neighbours tend to stop together. Not so in a walk through lists, where wide tiles at least cost less.
            walks_lists = any(variance.of(*s.place.index) is Kind.VARYING for s in accesses(divergent))
            lanes = _DIVERGENT_LANES if walks_lists else self.target.fewest_lanes
            return min(_STRAIGHT_LANES, lanes), "its iterations take different numbers of trips"
        if done.loops or done.weight > _LIGHT:
            return _STRAIGHT_LANES, "its temporaries then stay in the first-level cache"
        return _LIGHT_LANES, "its body is short"

    def _lanes(self, loop: ir.For, extents: Sequence[int | None], shapes: Mapping[ir.Root, Shape]) -> int:
        lanes, row = self._character(loop)[0], extents[-1] if extents else None
        if loop in self._cooperative:
            return lanes
        if isinstance(loop, Shared) and self.effects(loop.body).loops and None not in extents:
            lanes = min(lanes, max(_FEWEST_SHARED_LANES, math.prod(filter(None, extents)) // _FEWEST_SHARED_TILES))
        return min(lanes, row) if row and row >= _SHORTEST_ROW and not self._rows_join(loop, extents, shapes) else lanes

    def _rows_join(self, loop: ir.For, extents: Sequence[int | None], shapes: Mapping[ir.Root, Shape]) -> bool:
        """Whether each access that is a slice in a tile of one row is still one in a tile of several."""
        variance = self.variance(loop)
        rank, row = len(extents), tuple(extents[1:])
        for place in (s.place for s in accesses(loop.body) if isinstance(s.place.root, ir.Buffer)):
            kinds = [variance.of(at) for at in place.index[-rank:]]
            is_whole = kinds == [Kind.AFFINE] * rank and shapes[place.root][-rank:][1:] == row
            if variance.of(*place.index) in (Kind.AFFINE, Kind.POSITIONAL) and not is_whole:
                return False
        return True

    def _private_scalars(self, loop: ir.For) -> int:
        """What each lane keeps in memory."""
        tables = [s.var for s in walk(loop.body) if isinstance(s, ir.Declare) and s.var in self.tables]
        stacks = [root for root in self.effects(loop).writes if isinstance(root, Stack)]
        shared = sum(math.prod(s.array.shape) * s.array.type.size for s in loop.body if isinstance(s, simt.Share))
        return max(1, sum(var.type.size for var in tables + stacks) + shared // loop.block_dim)

    def _may_spin(self, loop: ir.For) -> bool:
        """A lane that waits for a lock would keep the lane that holds it from ever going on in lockstep."""
        if any(isinstance(s, simt.Fence) and s.scope == "grid" for s in walk(loop.body)):
            return any(isinstance(s, ir.While) for s in walk(loop.body))
        waits = (s for inner in walk(loop.body) if isinstance(inner, ir.While) for s in walk([inner]))
        is_private = self.variance(loop).is_private
        return any(isinstance(s, ir.Atomic) and s in self.used and not is_private(s.place.root) for s in waits)

    def _choose(
        self, loop: ir.For, extents: Sequence[int | None], written: Mapping[ir.Root, Shape]
    ) -> tuple[Schedule, str | None]:
        if loop in self._spinning:
            return Schedule.LANE, "an iteration may wait for another's atomic"
        if self.target.forced:
            return self.target.forced, "ti.init asks for that"
        if not self.target.stages:
            return Schedule.WHOLE, "that suits the device"
        if self.effects(loop).talks:
            return Schedule.WHOLE, "it prints or asserts"
        if self.target.has_threads and self._suits_whole_arrays(loop, extents, written):
            return Schedule.WHOLE, "XLA can spread it over its threads"
        return Schedule.TILES, None

    def _suits_whole_arrays(
        self, loop: ir.For, extents: Sequence[int | None], written: Mapping[ir.Root, Shape]
    ) -> bool:
        """XLA spreads whole arrays over its threads, but their temporaries go through main memory."""
        done = self.effects(loop.body)
        if (
            done.loops
            or done.calls_out
            or loop in self._cooperative
            or math.prod(extent or 0 for extent in extents) < _WORTH_THREADS
        ):
            return False
        variance, results = self.variance(loop), sum(root.type.size for root in written)
        # Each result is a pass over all the inputs, which threads make up for only if there is much to compute.
        is_costly = any(isinstance(s, ir.Apply) and s.op in _COSTLY_OPS and variance.of(s) for s in walk(loop.body))
        if results > _MOST_WHOLE_RESULTS and not is_costly:
            return False
        for s in walk(loop.body):
            if isinstance(s, ir.Load | ir.Store | ir.Atomic) and not variance.is_private(root := s.place.root):
                kind = variance.of(*s.place.index)
                scatters_or_reduces = not isinstance(s, ir.Load) and kind is not Kind.AFFINE
                shares_gathers = kind is Kind.VARYING and results > 1
                updates_a_part = not isinstance(s, ir.Store) and written.get(root, tuple(extents)) != tuple(extents)
                if scatters_or_reduces or shares_gathers or updates_a_part:
                    return False
        return True


def _fit(extents: Sequence[int | None], lanes: int) -> tuple[int, ...]:
    """A box of about `lanes` iterations: whole along the last axes, and cut along one."""
    sizes = []
    for extent in reversed(extents):
        if extent is None:
            size = lanes
        elif extent < 2 * lanes:
            size = extent
        else:  # A size that divides the extent needs no mask.
            near = range(lanes, 2 * lanes, 8) if lanes >= _DIVERGENT_LANES else [lanes]
            size = next((size for size in near if extent % size == 0), lanes)
        sizes.append(size)
        lanes = max(1, lanes // size) if size == extent else 1
    return tuple(reversed(sizes))
