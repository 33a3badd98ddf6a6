"""Runs a kernel on many lanes at once, turning its control flow into masks and the engine's loops.

Serial code is the same walk with a single lane, in which everything is uniform.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from taijax.ir import nodes as ir
from taijax.ir.analysis import Effects, jumps_out
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.lanes import TRUE, Lanes, constant, select
from taijax.jax_backend.layout import CACHE_LINE, Layout
from taijax.jax_backend.machine import Machine
from taijax.jax_backend.masks import Frame, Masks
from taijax.jax_backend.schedule import SERIAL, Stint
from taijax.jax_backend.sharing.nodes import FLAGS, SEAT, WORKER, WORKERS, Barrier, Merge, Shared
from taijax.jax_backend.tile import Tile
from taijax.jax_backend.trimming import trimmed
from taijax.jax_backend.variance import Variance
from taijax.limits import deeper_stack
from taijax.types.scalar import i32, u1

Carry = list[Any]
"""The arrays that pass through one of the engine's loops or branches."""

_DEEPEST_BRANCH = 12  # Beyond it, as in a long `elif` chain, masks do the work: real branches fill Python's stack.

_DIVERGENT = "lanes leave it at different times, and a tile goes on until its last lane has"
_IN_STEP = "all the lanes of a tile take its trips together"
_ONE_LANE = f"not vectorised: {SERIAL}"


def _known_trips(bounds: Sequence[Sequence[Lanes]]) -> Lanes | None:
    if any(bound.known is None for pair in bounds for bound in pair):
        return None
    trips = math.prod(max(0, end.low - begin.low) for begin, end in bounds)
    return constant(trips) if trips <= i32.highest else None


class Outcome(NamedTuple):
    planes: list[list[Array]]
    results: list[Array]
    fault_word: Array


class Vectoriser(Machine):
    variance: Variance | None = None

    def run(
        self,
        kernel: ir.Kernel,
        layouts: Sequence[Layout],
        planes: Sequence[Sequence[Array]],
        arguments: Sequence[Array],
    ) -> Outcome:
        """One launch. On the JAX engine this is a pure function of `planes` and `arguments`.

        The arguments of the layouts that have one follow the kernel's own.
        """
        extra, self.is_checked = iter(arguments[len(kernel.arguments) :]), kernel.is_checked
        for buffer, layout, contents in zip(kernel.buffers, layouts, planes):
            self.memory.attach(buffer, layout, contents)
            if layout.is_padded:
                self.lengths[buffer] = Lanes(next(extra), i32, (0, layout.shape[0]))
            elif layout.is_borrowed:
                self.memory.leads[buffer] = Lanes(next(extra), i32, (0, CACHE_LINE))
        for argument, data in zip(kernel.arguments, arguments):
            self.values[argument] = [Lanes(data, argument.type.dtype)]
        if WORKER in kernel.arguments:
            self.values[WORKERS] = [self.values[WORKERS][0].within(1, 1 << 10)]
            self.values[WORKER] = [self.values[WORKER][0].within(0, 1 << 10)]
            self.memory.worker = self.values[WORKER][0]
        with np.errstate(all="ignore"), deeper_stack():
            self.block(kernel.body)
        self.planner.can_share &= self.memory.keeps_to_its_own
        flat = map(self.memory.planes_of, kernel.buffers)
        return Outcome(
            [[plane.reshape(layout.array_shape) for plane in planes] for layout, planes in zip(layouts, flat)],
            [lanes.data for lanes in self.scalars(kernel.results)],
            self.fault_word(),
        )

    def block(self, block: ir.Block) -> None:
        for s in block:
            if self.masks.active.known == 0:
                return
            match s:
                case ir.If():
                    (condition,) = self.value(s.condition)
                    self.arm(s.then, condition)
                    self.arm(s.otherwise, ~condition)
                case ir.For(parallel=True):
                    self.parallel_loop(s)
                case ir.For():
                    self.serial_loop(s)
                case ir.While():
                    self.while_loop(s)
                case Barrier():
                    self.barrier(s)
                case _:
                    self.execute(s)

    # Passing state through the engine

    def carried(self, lanes: Lanes, *owners: object) -> Array:
        """With the shape that it keeps: a scalar, unless one of its owners in the IR varies."""
        return self.tile.spread(lanes) if self.variance and self.variance.of(*owners) else lanes.data

    def save(self, effects: Effects) -> Carry:
        """Everything that code with these effects may change."""
        self.memory.flush()
        carry: Carry = [self.fault_word()]
        for root in effects.writes:
            in_registers = root in self.registers
            carry.append(
                [self.carried(x, root) for x in self.registers[root]] if in_registers else self.memory.planes_of(root)
            )
        if effects.jumps:
            frame = self.masks.innermost_loop
            carry.append([self.carried(frame.mask, frame.loop), self.carried(frame.alive, frame.loop)])
        return carry

    def restore(self, effects: Effects, carry: Carry, masks: Masks) -> None:
        self.faults, self.masks = Lanes(carry[0], i32), masks
        for root, arrays in zip(effects.writes, carry[1:]):
            if root in self.registers:
                self.registers[root] = [Lanes(data, root.type.dtype) for data in arrays]
            else:
                self.memory.attach(root, self.memory.layouts[root], arrays)
        if effects.jumps:
            mask, alive = (Lanes(data, u1) for data in carry[-1])
            self.masks = masks.with_loop(Frame(mask, masks.innermost_loop.loop, alive))

    def through(self, construct: Callable[..., Carry], effects: Effects, body: Callable[[], None]) -> None:
        """Run `body` inside one of the engine's constructs."""
        masks = self.masks

        def inside(carry: Carry) -> Carry:
            self.restore(effects, carry, masks)
            body()
            return self.save(effects)

        self.restore(effects, construct(inside, self.save(effects)), masks)

    def repeat(
        self,
        loop: ir.For | ir.While,
        cursor: Carry,
        holds: Callable[[Carry], Array] | None,
        trip: Callable[[Carry], Carry],
        stint: Stint | None = None,
    ) -> None:
        """`while holds(cursor): cursor = trip(cursor)`, with the loop's effects.

        A whole stint of trips is taken after each test, or just one stint if there is no test.
        """
        effects, masks = self.planner.effects(loop), self.masks

        def one(state: Carry) -> Carry:
            self.restore(effects, state[1], masks)
            return [trip(state[0]), self.save(effects)]

        def some(state: Carry) -> Carry:
            return self.engine.count(stint.trips, one, state, stint.unrolled) if stint else one(state)

        state = [cursor, self.save(effects)]
        _, carry = self.engine.loop(lambda state: holds(state[0]), some, state) if holds else some(state)
        self.restore(effects, carry, masks)

    # Branches

    def arm(self, block: ir.Block, condition: Lanes) -> None:
        if not block:
            return
        self.masks, outer_bounds = self.masks.push(Frame(condition)), self.narrowed
        active = self.masks.active
        self.narrow(condition)
        if (
            active.known is not None
            or len(self.masks.frames) > _DEEPEST_BRANCH
            or not self.planner.skips(block, self.tile, active.is_uniform)
        ):
            self.block(block)
        else:

            def taken() -> None:
                self.masks = self.masks.given_any_active()
                self.block(block)

            is_taken, effects = active.any().data, self.planner.effects(block)
            self.through(lambda body, carry: self.engine.branch(is_taken, body, carry), effects, taken)
        self.masks, self.narrowed = self.masks.pop(), outer_bounds

    # Loops in which each lane takes its trips in order

    def lockstep(
        self,
        loop: ir.For | ir.While,
        enters: Lanes,
        counters: Carry,
        prepare: Callable[[Carry], None],
        advance: Callable[[Carry], tuple[Lanes, Carry]],
        trips: Lanes | None = None,
    ) -> None:
        """Take trips while any lane is alive. After each, `advance` says which go on, and steps the counters.

        `trips` is their number, if that is known or is all that a lone counter counts.
        """
        diverges = bool(self.tile.shape and self.variance and self.variance.of(loop))
        self.planner.note(loop.span, _DIVERGENT if diverges else _IN_STEP if self.tile.shape else _ONE_LANE)
        entering = enters & (self.masks.active if diverges else self.masks.active.any())
        if entering.known == 0:
            return

        is_counted = trips is not None and not (diverges or jumps_out(loop.body))
        stint = self.planner.stint(loop, self.tile, trips, is_counted)

        def trip(cursor: Carry) -> Carry:
            """In a stint no lane may be active at all."""
            alive = Lanes(cursor[0], u1) if cursor[0] is not None and (diverges or stint) else TRUE
            outer = Masks.of(self.masks.frames) if stint else self.masks.given_any_active()
            self.masks = outer.push(Frame(alive, loop, alive))
            prepare(cursor[1])
            self.block(loop.body)
            alive = self.masks.innermost_loop.alive
            self.masks = outer.push(Frame(alive, loop, alive))
            goes_on, counters = advance(cursor[1])
            return [self.carried(alive & goes_on, loop), counters]

        def counted_trip(counters: Carry) -> Carry:
            """With no flag to carry, scalar code is quicker."""
            stepped: Carry = trip([None, counters])[1]
            return stepped

        def run() -> None:
            if trips and is_counted and not stint and len(counters) == 1:
                count = select(entering, trips, constant(0)).data.view(np.uint32)
                self.repeat(loop, counters, lambda c: c[0].view(np.uint32) < count, counted_trip)
            elif trips and is_counted and stint and stint.trips == trips.known:
                self.repeat(loop, counters, None, counted_trip, stint)
            else:
                holds = None if stint and stint.is_all else lambda c: Lanes(c[0], u1).any().data
                self.repeat(loop, [self.carried(entering, loop), counters], holds, trip, stint)

        self.staged(loop, run, not (self.tile.shape or (isinstance(loop, ir.While) and loop.outermost)))

    def staged(self, loop: ir.For | ir.While, run: Callable[[], None], is_wanted: bool) -> None:
        effects = self.planner.effects(loop)
        if is_wanted and self.planner.can_stage(effects):
            self.through(self.engine.stage, effects, run)
        else:
            run()

    def while_loop(self, loop: ir.While) -> None:
        def test() -> Lanes:
            self.block(loop.test)
            return TRUE if self.masks.active.known == 0 else self.value(loop.condition)[0]

        self.lockstep(loop, test(), [], lambda _: None, lambda _: (test(), []))

    def serial_loop(self, loop: ir.For) -> None:
        """An odometer, which counts each axis from zero so that it is uniform even if the bounds are not."""
        bounds = [self.scalars(pair) for pair in loop.bounds]
        wrapping = [bound for pair in loop.bounds[1:] for bound in pair]

        def prepare(counters: Carry) -> None:
            for index, (begin, end), counter in zip(loop.indices, bounds, counters):
                steps = Lanes(counter, i32).within(0, max(0, end.high - 1 - begin.low))
                self.values[index] = [(begin + steps).within(begin.low, end.high - 1)]

        def advance(counters: Carry) -> tuple[Lanes, Carry]:
            wrapped, stepped = TRUE, []
            for axis, (begin, end) in reversed(list(enumerate(bounds))):
                counter = Lanes(counters[axis], i32)
                counter = select(wrapped, counter + 1, counter)
                wrapped = begin + counter >= end
                stepped.append(self.carried(select(wrapped, constant(0), counter) if axis else counter, *wrapping))
            return ~wrapped, stepped[::-1]

        enters = TRUE
        for begin, end in bounds:
            enters &= begin < end
        trips = bounds[0][1] - bounds[0][0] if len(bounds) == 1 else _known_trips(bounds)
        self.lockstep(loop, enters, [self.carried(constant(0), *wrapping) for _ in bounds], prepare, advance, trips)

    # Parallel loops

    def parallel_loop(self, loop: ir.For) -> None:
        effects = self.planner.effects(loop)
        shared = [root for root in effects.writes if root in self.registers]
        for var in shared:
            self.spill(var, self.registers.pop(var))
        self.planner.is_quiet = isinstance(loop, Merge) or self.planner.target.is_eager
        bounds = [self.scalars(pair) for pair in loop.bounds]
        box = [range(begin.low, end.low) for begin, end in bounds if None not in (begin.known, end.known)]
        if len(box) == len(bounds) and self.planner.trims(loop, math.prod(map(len, box))):
            bounds = [[constant(axis.start), constant(axis.stop)] for axis in trimmed(self, loop, box)]
        extents = [select(begin < end, end - begin, constant(0)).maximum(0) for begin, end in bounds]
        if isinstance(loop, Shared):
            extents = [x if x.known is not None or n is None else constant(n) for x, n in zip(extents, loop.extents)]
        if not any(extent.known == 0 for extent in extents):
            self.tiles(loop, bounds, extents)
        self.planner.is_quiet = self.planner.target.is_eager
        for var in shared:
            element = self.memory.address(var, [], self.tile)
            self.registers[var] = [self.memory.load(var, element, constant(k)) for k in range(var.type.size)]

    def tiles(self, loop: ir.For, bounds: list[list[Lanes]], extents: list[Lanes]) -> None:
        effects, masks = self.planner.effects(loop), self.masks
        shapes = {root: layout.shape for root, layout in self.memory.layouts.items()}
        tile = self.planner.tile(loop, [extent.known for extent in extents], shapes)
        total = math.prod(tile.counts(extents), start=constant(1))

        def run_tile(number: Lanes) -> None:
            coordinates, working = tile.place(self.engine, number, extents)
            for index, (begin, end), coordinate in zip(loop.indices, bounds, coordinates):
                self.values[index] = [(begin + coordinate).within(begin.low, end.high - 1)]
            self.masks, self.memory.working = Masks().push(Frame(working, loop)), working
            self.block(loop.body)
            self.memory.flush()
            self.masks, self.faults = masks, Lanes(self.fault_word(), i32)
            if effects.talks and tile.shape:
                self.engine.tell_host(self.reports.end_tile)

        def trip(cursor: Carry) -> Carry:
            run_tile(Lanes(cursor[0], i32).within(0, total.high - 1))
            return [cursor[0] + np.int32(1)]

        def run_tiles(first: Lanes, end: Lanes) -> None:
            self.repeat(loop, [first.data], lambda cursor: cursor[0] < end.data, trip)

        def run() -> None:
            if isinstance(loop, Shared):
                self.own_chunks(loop, lambda number, chunks: run_tiles(*tile.chunk(extents, number, chunks)))
            elif total.known == 1:
                run_tile(constant(0))
            elif total.known and self.planner.target.asks_host:
                self.repeat(loop, [np.int32(0)], None, trip, Stint(total.known, 1, is_all=True))
            else:
                run_tiles(constant(0), total)

        self.tile, self.variance = tile, self.planner.variance(loop, tile)
        self.reserve(effects.writes)
        self.staged(loop, run, tile.is_staged)
        self.tile, self.variance = Tile(), None
        self.reserve(effects.writes)

    # Teams

    def own_chunks(self, loop: Shared, run_chunk: Callable[[Lanes, Lanes], None]) -> None:
        worker, workers = self.scalars(SEAT)
        chunks = workers * loop.chunks if loop.is_per_worker else constant(loop.chunks)

        def trip(cursor: Carry) -> Carry:
            self.values[loop.chunk] = [number := Lanes(cursor[0], i32).within(0, chunks.high - 1)]
            run_chunk(number, chunks)
            return [cursor[0] + workers.data]

        self.memory.worker = None if loop.is_for_leader else worker
        if loop.chunks == 1 and loop.is_per_worker:
            trip([worker.data])
        else:
            self.repeat(loop, [worker.data], lambda cursor: cursor[0] < chunks.data, trip)
        self.memory.worker = worker

    def barrier(self, s: Barrier) -> None:
        memory, (worker, workers) = self.memory, self.scalars(SEAT)
        planes = [memory.planes_of(root) for root in s.roots]
        flags, planes = self.engine.meet(memory.plane((FLAGS, 0)), worker.data, workers.data, planes)
        for root, some in zip((FLAGS, *s.roots), [[flags], *planes]):
            memory.attach(root, memory.layouts[root], some)
