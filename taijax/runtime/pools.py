"""The memory of a program's sparse SNodes. Shapes are fixed during a launch, so pools grow between launches."""

from __future__ import annotations

import contextlib
import functools
import io
import math
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiAssertionError, TaichiRuntimeError
from taijax.ir import nodes as ir
from taijax.ir.sparse import Array, Pool
from taijax.jax_backend.sparse.pages import Demands, Runs
from taijax.limits import MOST_SCALARS
from taijax.runtime.gradients import reader, usage
from taijax.runtime.launch import Call, Code
from taijax.runtime.program import Program
from taijax.runtime.reshaping import backed_up, lengthen

MOST_SET_ASIDE = 1 << 25  # scalars
_SPECIAL_SLOTS = 2


@dataclass
class Account:
    pages: list[ir.Buffer] = field(default_factory=list)
    lists: list[ir.Buffer] = field(default_factory=list)
    """They grow in step with the pages, but are not cut into them."""
    promised: float = 0
    """No more slots than this have been given out."""


class Pools:
    def __init__(self, running: Program) -> None:
        self.running, self.memories = running, running.sparse_memories
        self.accounts: dict[Pool, Account] = {}
        """A pool comes after the one that holds its table."""
        self.may_have_garbage = False

    def capacity(self, pool: Pool) -> int:
        return self.memories[pool.owners].shape[0] - _SPECIAL_SLOTS

    def count(self, pool: Pool) -> int:
        return int(self.memories[pool.count].storage.read((), 0))

    # Launches

    def launch(self, call: Call, demands: Mapping[Pool, float]) -> Sequence[Any]:
        """If it may ask for any number of slots it is tried, and if they run out it is undone and tried with more."""
        session = self.running.session
        if self.set_aside(demands):
            return session.launch(call)
        is_rehearsal = bool(session.name or call.code.observers)  # They must see it only once.
        while True:
            finish = self.attempt(call, demands)
            wanted = {pool: self.count(pool) for pool in demands}
            if (is_enough := all(wanted[pool] <= self.capacity(pool) for pool in demands)) and not is_rehearsal:
                self.note_counts(wanted)
                return finish(keeps=True)
            finish(keeps=False)
            if is_enough:
                self.note_counts(wanted)
                return session.launch(call)
            self.make_room({pool: wanted[pool] - self.count(pool) for pool in demands})

    def attempt(self, call: Call, pools: Iterable[Pool]) -> Callable[..., Sequence[Any]]:
        """Gives a function that either keeps what the launch did, or undoes it."""
        self.running.backend.check()
        written = call.code.made(usage, call.shapes).written.at(call.scalars, reader(call))
        used = {self.memories[x]: self.count(pool) + 1 for pool in pools for x in self.accounts[pool].pages}
        undo = [backed_up(self.running, call.memories[k], box, used.get(call.memories[k])) for k, box in written]
        results: Sequence[Any] = ()
        fault = None
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                results = call.code.made(_unobserved)(call.scalars, call.binding.storages_to_write())
                self.running.backend.check()
            except TaichiAssertionError as error:
                fault = error

        def finish(keeps: bool) -> Sequence[Any]:
            if not keeps:
                for restore in undo:
                    restore()
                return ()
            sys.stdout.write(printed.getvalue())
            if fault:
                raise fault
            return results

        return finish

    def note_counts(self, counts: Mapping[Pool, float]) -> None:
        for pool, count in counts.items():
            self.accounts[pool].promised = count

    def set_aside(self, demands: Mapping[Pool, float]) -> bool:
        """Whether it could. There is a limit to what it allocates for slots that may never be wanted."""
        accounts = self.accounts
        if not all(self.fits(pool, accounts[pool].promised + slots) for pool, slots in demands.items()):
            self.note_counts({pool: self.count(pool) for pool in demands})
            short = {x: slots for x, slots in demands.items() if not self.fits(x, accounts[x].promised + slots)}
            if any(slots > self.affordable(pool) for pool, slots in short.items()):
                return False
            self.make_room(short)
        self.note_counts({pool: accounts[pool].promised + slots for pool, slots in demands.items()})
        return True

    def affordable(self, pool: Pool) -> int:
        page = sum(
            math.prod(x.shape[1:]) * x.element.size for x in map(self.memories.__getitem__, self.accounts[pool].pages)
        )
        return max(self.capacity(pool), MOST_SET_ASIDE // page)

    def fits(self, pool: Pool, slots: float) -> bool:
        return self.capacity(pool) >= min(slots, pool.table.grid.size)

    # Growth

    def make_room(self, more: Mapping[Pool, float]) -> None:
        """And for as many again, so that it is seldom needed. The host's memory costs nothing until it is written."""
        if more and self.may_have_garbage and not self.running.session.name:  # A Tape knows pages by their slots.
            self.collect()
        for pool, slots in more.items():
            if not self.fits(pool, wanted := 2 * (self.count(pool) + slots)):
                self.grow(pool, max(math.ceil(1.25 * wanted), 2 * self.capacity(pool)))

    def grow(self, pool: Pool, capacity: int) -> None:
        account, running = self.accounts[pool], self.running
        memories = [self.memories[buffer] for buffer in (pool.owners, *account.pages, *account.lists)]
        old = self.capacity(pool) + _SPECIAL_SLOTS
        most = min(MOST_SCALARS * old // (math.prod(x.shape) * x.element.size) for x in memories)
        slots = min(capacity + _SPECIAL_SLOTS, pool.table.grid.size + _SPECIAL_SLOTS, most)
        used = self.count(pool) + 1
        if slots <= old:
            raise TaichiRuntimeError("the active blocks of a sparse field must hold fewer than 2**31 scalars")
        for memory in memories:
            lengthen(running, memory, memory.shape[0] // old * slots, memory.shape[0] // old * used)

    def collect(self) -> None:
        """Take back the slots whose pages are empty, and move the others together."""
        contents = functools.cache(lambda buffer: self.memories[buffer].contents())
        changed: dict[ir.Buffer, None] = {}
        for pool, account in reversed(self.accounts.items()):
            owners, count = contents(pool.owners), self.count(pool)
            pages, table = owners[1 : count + 1].copy(), pool.table
            is_live = np.zeros(count, bool)
            for buffer in account.pages if count else ():
                is_live |= contents(buffer)[1 : count + 1].reshape(count, -1).any(axis=1)
            if flags := pool.flags:
                is_live |= contents(flags.buffer)[_positions(flags, pages, contents)] != 0
            if (live := int(is_live.sum())) == count:
                continue
            contents(table.buffer)[_positions(table, pages, contents)] = is_live.cumsum() * is_live
            for array in map(contents, [pool.owners, *account.pages]):
                array[1 : live + 1], array[live + 1 : count + 1] = array[1 : count + 1][is_live], 0
            contents(pool.count)[()] = account.promised = live
            changed.update(dict.fromkeys([table.buffer, pool.owners, pool.count, *account.pages]))
        for buffer in changed:
            self.running.session.overwrite(self.memories[buffer], operator.methodcaller("from_numpy", contents(buffer)))


def most_slots(kernel: ir.Kernel, demands: Demands) -> Callable[[Call], dict[Pool, float]] | None:
    def value(bound: ir.Value, call: Call) -> float:
        match bound:
            case ir.Const():
                return bound.value
            case ir.Argument():
                return int(call.scalars[kernel.arguments.index(bound)])
            case ir.Extent():
                return call.memories[kernel.buffers.index(bound.buffer)].shape[bound.axis]
        return math.nan

    def count(runs: Runs, call: Call) -> float:
        trips = [value(pair[1], call) - value(pair[0], call) if pair else math.nan for pair in runs]
        return math.inf if any(map(math.isnan, trips)) else math.prod(max(0, x) for x in trips)

    def slots(call: Call) -> dict[Pool, float]:
        return {pool: sum(n * count(runs, call) for runs, n in sites.items()) for pool, sites in demands.items()}

    return slots if demands else None


def _unobserved(code: Code) -> Any:
    return code.backend.compile(code.kernel)


def _positions(array: Array, indices: NDArray[Any], contents: Callable[[ir.Buffer], NDArray[Any]]) -> tuple[Any, ...]:
    """In its buffer, of the cells whose indices are the rows."""
    if not (pool := array.pool):
        return tuple(indices.T)
    table = pool.table
    pages = np.stack([indices[:, k] // divisor for k, divisor in array.grid.divisors(table.grid)], axis=1)
    return contents(table.buffer)[_positions(table, pages, contents)], *(indices % array.grid.block(table.grid)).T
