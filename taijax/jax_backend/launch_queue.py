"""Launches wait until the host looks. Those that then turn out to repeat are dispatched together."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

from taijax.ir.nodes import Scalar
from taijax.jax_backend.rolled import Member, Rolled

_LONGEST = 1024  # After that, XLA can be working while Python queues more.
_FREQUENT = 8
_MOST_ROLLED = 16
# A member is compiled into one more program once so many launches have been dispatched singly, and more for its weight.
_LAUNCHES_PER_MEMBER, _LAUNCHES_PER_WEIGHT = 200, 2


class LaunchQueue:
    def __init__(self) -> None:
        self._waiting: list[tuple[Member, Sequence[Scalar]]] = []
        self._done = 0
        self._rolled: list[Rolled] = []
        self._credit = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, member: Member, arguments: Sequence[Scalar]) -> None:
        self._waiting.append((member, arguments))
        if len(self._waiting) >= _LONGEST:
            self.flush()

    def flush(self) -> None:
        """If it is interrupted, the launches that have not run go on waiting."""
        if not (waiting := self._waiting):
            return
        is_short = len(waiting) < _FREQUENT and all(member[0].is_compiled for member, _ in waiting)
        rolled = None if is_short else self._rolled_for(Counter([member for member, _ in waiting[self._done :]]))
        positions = rolled.members() if rolled else {}
        while (start := self._done) < len(waiting):
            ((executable, storages), arguments), end = waiting[start], start
            while positions and end < len(waiting) and waiting[end][0] in positions:
                end += 1
            if rolled and end - start > executable.is_compiled:
                words, count = rolled.table([(positions[member], scalars) for member, scalars in waiting[start:end]])
                rolled.dispatch(words, rolled.storages(), functools.partial(self._reach, start + count))
            else:
                words = executable.packer.pack(arguments)
                executable.dispatch(words, storages, functools.partial(self._reach, start + 1))
        self._waiting, self._done = [], 0

    def _reach(self, done: int) -> None:
        self._done = done

    def _rolled_for(self, counts: Counter[Member]) -> Rolled | None:
        """One for the members that come often, or else for some that have not been compiled by themselves."""
        frequent = [member for member, count in counts.items() if count >= _FREQUENT]
        self._rolled = [rolled for rolled in self._rolled if None not in rolled.storages()][-_MOST_ROLLED:]
        shares = {x: sum(counts[member] for member in x.members()) for x in self._rolled}
        best = max(shares, key=shares.__getitem__, default=None)
        members = best.members() if best else {}
        self._credit += sum(counts[member] for member in frequent if member not in members)
        if all(member in members for member in frequent) or self._credit < (price := self._price(frequent)):
            return best
        self._credit -= price
        self._rolled.append(Rolled(frequent))
        return self._rolled[-1]

    def _price(self, members: Sequence[Member]) -> int:
        """A kernel's first compilation is free, since it would be needed anyway."""
        paid = {executable for rolled in self._rolled for executable in rolled.executables}
        uses = Counter(executable for executable, _ in members)
        return sum(
            (count - (not x.is_compiled and x not in paid)) * (_LAUNCHES_PER_MEMBER + _LAUNCHES_PER_WEIGHT * x.weight)
            for x, count in uses.items()
        )
