"""Launches wait until the host looks. Those that then turn out to repeat are dispatched together."""

from __future__ import annotations

import functools
import threading
import weakref
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

from taijax.jax_backend.executable import Executable
from taijax.jax_backend.program import END, Wiring, tag

Member: TypeAlias = tuple[Executable, tuple[Any, ...]]
"""Launches that differ only in their scalar arguments: an executable and its storages."""

FIRST = tag(0)

_MOST_LAUNCHES, _MOST_SECONDS = 1024, 0.1  # Ctrl-C has to wait for a program to end.
_FREQUENT = 8
_MOST_ROLLED = 16
# A member is compiled into one more program once so many launches have been dispatched singly, and more for its weight.
_LAUNCHES_PER_MEMBER, _LAUNCHES_PER_WEIGHT = 2000, 20
_HIDES_A_DISPATCH = 1e-3  # seconds


def wired(members: Sequence[Member]) -> tuple[tuple[Executable, ...], list[Any], Wiring]:
    """Their executables, each of their storages once, and which of those each takes."""
    storages = list(dict.fromkeys(storage for _, some in members for storage in some))
    wiring = tuple(tuple(map(storages.index, some)) for _, some in members)
    return tuple(executable for executable, _ in members), storages, wiring


class Rolled:
    """A program of several members, with their storages, which it does not keep alive."""

    def __init__(self, members: Sequence[Member]) -> None:
        executables, storages, wiring = wired(members)
        self.program, self._storages = (
            executables[0].backend.program(executables, wiring),
            [*map(weakref.ref, storages)],
        )

    def storages(self) -> tuple[Any, ...]:
        """With `None` for one that has been freed."""
        return tuple([storage() for storage in self._storages])

    def tags(self) -> dict[Member, bytes]:
        storages = self.storages()
        wired = (tuple([storages[k] for k in wires]) for wires in self.program.wiring)
        return {member: tag(k) for k, member in enumerate(zip(self.program.members, wired))}


class LaunchQueue:
    def __init__(self) -> None:
        self.waiting: list[tuple[Member, bytes]] = []
        self.lock = threading.RLock()
        """Held while a program runs, as Python's own is not."""
        self._done, self._seconds = 0, 0.0
        self._rolled: list[Rolled] = []
        self._credit = 0

    def add(self, member: Member, arguments: bytes) -> None:
        with self.lock:
            self.waiting.append((member, arguments))
        self._seconds += member[0].plan.seconds
        if len(self.waiting) >= _MOST_LAUNCHES or self._seconds > _MOST_SECONDS:
            self.flush()

    def flush(self) -> None:
        """If it is interrupted, the launches that have not run go on waiting."""
        if self.waiting:
            with self.lock:
                self._seconds = 0.0
                self._run(self.waiting)

    def _run(self, waiting: list[tuple[Member, bytes]]) -> None:
        if len(waiting) == 1 and not self._done:
            (executable, storages), arguments = waiting[0]
            if executable.program.is_compiled:
                return executable.program.run(FIRST + arguments + END, storages, waiting.clear)
        rolled = self._rolled_for(waiting)
        rolled_tags = rolled.tags() if rolled else {}
        while (start := self._done) < len(waiting):
            executable, storages = member = waiting[start][0]
            program, tags = executable.program, {member: FIRST}
            if rolled and member in rolled_tags:
                program, storages, tags = rolled.program, rolled.storages(), rolled_tags
            parts: list[bytes] = []
            for member, arguments in waiting[start : start + program.most_rows]:
                if not (found := tags.get(member)):
                    break
                parts += found, arguments
            reach = functools.partial(setattr, self, "_done", start + len(parts) // 2)
            program.run(b"".join(parts) + END, storages, reach)
        self.waiting, self._done = [], 0
        return None

    def _rolled_for(self, waiting: list[tuple[Member, bytes]]) -> Rolled | None:
        """One for the members that keep taking turns, or else for some that have not been compiled by themselves."""
        if len(waiting) < _FREQUENT and all(member[0].program.is_compiled for member, _ in waiting):
            return None
        members = [member for member, _ in waiting]
        turns = Counter([member for member, before in zip(members, [None, *members]) if member != before])
        frequent = [x for x, count in turns.items() if count >= _FREQUENT and x[0].plan.seconds < _HIDES_A_DISPATCH]
        self._rolled = [rolled for rolled in self._rolled if None not in rolled.storages()][-_MOST_ROLLED:]
        tags = {rolled: rolled.tags() for rolled in self._rolled}
        best = max(tags, key=lambda rolled: sum(turns[member] for member in tags[rolled]), default=None)
        left_out = sum(turns[member] for member in frequent if not best or member not in tags[best])
        self._credit += left_out
        if len(frequent) < 2 or not left_out or self._credit < (price := self._price(frequent)):
            return best
        self._credit -= price
        self._rolled.append(Rolled(frequent))
        return self._rolled[-1]

    def _price(self, members: Sequence[Member]) -> int:
        """A kernel's first compilation is free, since it would be needed anyway."""
        paid = {executable for rolled in self._rolled for executable in rolled.program.members}
        uses = Counter(executable for executable, _ in members)
        return sum(
            (count - (not x.program.is_compiled and x not in paid))
            * (_LAUNCHES_PER_MEMBER + _LAUNCHES_PER_WEIGHT * x.weight)
            for x, count in uses.items()
        )
