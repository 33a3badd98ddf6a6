"""The races of a cooperative loop: between blocks, between the warps of one, and between the threads of a warp."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable
from typing import Any

from taijax.ir import nodes as ir
from taijax.ir import simt
from taijax.refinterp.races import Access, Iteration, Races
from taijax.refinterp.threads import Thread


class _Unwritten:
    def __str__(self) -> str:
        return "no value"


_UNWRITTEN = _Unwritten()


class ThreadRaces(Races):
    """Its own accesses are those of blocks. A fence forgets the accesses that it has put in order."""

    def __init__(self, claims: Container[ir.Statement]) -> None:
        super().__init__(claims)
        self.thread: Thread
        self._in_block = Races(claims, takes_turns=True)
        self._in_warp: dict[int, Races] = defaultdict(lambda: Races(claims, takes_turns=True))
        self._written: set[Hashable] = set()
        self._early_reads: dict[Any, tuple[ir.Access, Thread]] = {}
        """Of shared scalars that were not written yet. If a store turns out to race with one, that says more."""

    def start(self, iteration: Iteration, party: Hashable = None) -> None:
        """Threads are resumed instead."""

    def resume(self, thread: Thread) -> None:
        if thread.block != self.party:
            self._written.clear()
        self.thread = thread
        Races.start(self, thread.point, thread.block)
        self._in_block.start(thread.point, thread.warp)
        self._in_warp[thread.warp].start(thread.point, thread.number)

    def note(self, s: ir.Access, scalar: Hashable, old: Any, new: Any) -> tuple[Access, Access] | None:
        is_shared = isinstance(s.place.root, simt.SharedArray)
        if is_shared and scalar not in self._written:
            old, new = _UNWRITTEN, _UNWRITTEN if type(s) is ir.Load else new
            if type(s) is not ir.Store:
                self._early_reads.setdefault(scalar, (s, self.thread))
            if type(s) is not ir.Load:
                self._written.add(scalar)
        found = [races.note(s, scalar, old, new) for races in (self._in_warp[self.thread.warp], self._in_block)]
        race = next(filter(None, [*found, None if is_shared else super().note(s, scalar, old, new)]), None)
        if race:
            self._early_reads.pop(scalar, None)
        return race

    def fence(self, scope: str, threads: list[Thread], is_whole: bool) -> dict[Any, tuple[ir.Access, Thread]]:
        """Gives the reads of unwritten scalars with which no store can race any more."""
        for warp in {thread.warp for thread in threads}:
            if is_whole:
                self._in_warp.pop(warp, None)
            else:
                self._in_warp[warp].order(frozenset(thread.number for thread in threads))
        if scope == "warp":
            return {}
        if scope == "grid":
            self.forget_party()
        reads, self._early_reads, self._in_block = self._early_reads, {}, Races(self.claims, takes_turns=True)
        return reads
