"""Finds the accesses of a parallel loop that race [par.race], while its iterations run one after another."""

from __future__ import annotations

from collections.abc import Container, Hashable
from typing import Any, NamedTuple

from taijax.ir import nodes as ir

_MOST_LOCKS, _MOST_KEPT = 4, 8

Iteration = tuple[int, ...]


class Access(NamedTuple):
    iteration: Iteration
    party: Hashable
    """The iteration, or the threads whose accesses count as one."""
    statement: ir.Access
    old: Any
    new: Any
    locks: tuple[tuple[Hashable, Any], ...]
    """The scalars that its iteration has taken and not given back, each with the value that says it is free."""
    known_to: frozenset[Hashable] = frozenset()
    """The parties whose later accesses come after it."""

    @property
    def changes(self) -> bool:
        return _differ(self.old, self.new)

    def conflicts_with(self, other: Access) -> bool:
        kinds = {type(self.statement), type(other.statement)}
        if other.party in self.known_to:
            return False
        if ir.Load in kinds and any(getattr(x.statement, "expected", None) for x in (self, other)):
            return False  # A compare-and-swap fails if what was read has changed since.
        if kinds == {ir.Store}:
            is_conflict = _differ(self.new, other.new)
        else:
            is_conflict = len(kinds) > 1 and (self.changes or other.changes or _differ(self.old, other.new))
        return is_conflict and not any(lock in other.locks for lock in self.locks)

    def stands_for(self, other: Access) -> bool:
        """What would conflict with the other one does with this one too, but for the values of stores."""
        is_alike = type(self.statement) is type(other.statement) and self.changes >= other.changes
        return is_alike and not self.known_to and all(lock in other.locks for lock in self.locks)


class Races:
    """A party ends before the next starts, so the first few accesses to a scalar stand for all.

    If parties take turns instead, those of two parties do.
    """

    def __init__(self, claims: Container[ir.Statement] = (), takes_turns: bool = False) -> None:
        self.takes_turns, self.claims = takes_turns, claims
        """The atomics that take a lock, if they change their scalar."""
        self._kept: dict[Hashable, list[Access]] = {}
        self.iteration: Iteration = ()
        self.party: Hashable = ()
        self._stored: set[Hashable] = set()
        self._touched: list[Hashable] = []
        self._locks: tuple[tuple[Hashable, Any], ...] = ()

    def start(self, iteration: Iteration, party: Hashable = None) -> None:
        self.iteration, party = iteration, iteration if party is None else party
        if party != self.party:
            self.party, self._stored, self._touched, self._locks = party, set(), [], ()

    def forget_party(self) -> None:
        """Nothing races with what it has done so far."""
        while self._touched:
            kept = self._kept[self._touched.pop()]
            kept[:] = [x for x in kept if x.party != self.party]

    def order(self, parties: frozenset[Hashable]) -> None:
        """What any of them has done or knows of comes before what each does next."""
        for kept in self._kept.values():
            is_seen = [x.party in parties or not x.known_to.isdisjoint(parties) for x in kept]
            kept[:] = [x._replace(known_to=x.known_to | parties) if seen else x for x, seen in zip(kept, is_seen)]

    def is_shared(self, scalar: Hashable) -> bool:
        """Whether an earlier iteration has made an atomic change to it."""
        return any(x.party != self.party and type(x.statement) is ir.Atomic for x in self._kept.get(scalar, ()))

    def note(self, s: ir.Access, scalar: Hashable, old: Any, new: Any) -> tuple[Access, Access] | None:
        """If it races: the earlier access, and this one."""
        if type(s) is ir.Store:
            self._stored.add(scalar)
        elif type(s) is ir.Load and scalar in self._stored:  # Any other value there would race with that store.
            return None
        access = Access(self.iteration, self.party, s, old, new, self._locks)
        if type(s) is not ir.Load and (scalar, new) in self._locks and access.changes:
            self._locks = tuple(lock for lock in self._locks if lock[0] != scalar)
        elif s in self.claims and access.changes:
            self._locks = ((scalar, old), *self._locks)[:_MOST_LOCKS]
            access = access._replace(locks=self._locks)

        if (kept := self._kept.get(scalar)) is None:
            self._kept[scalar] = [access]
            self._touched.append(scalar)
            return None
        rival = next((x for x in kept if x.party != self.party and x.conflicts_with(access)), None)
        alike = [x for x in kept if x.stands_for(access)]
        is_second_value = type(s) is ir.Store and len(alike) == 1 and _differ(alike[0].new, new)
        is_second_party = self.takes_turns and len(alike) == 1 and alike[0].party != self.party
        if (is_second_value or is_second_party or not alike) and len(kept) < _MOST_KEPT:
            kept.append(access)
            self._touched.append(scalar)
        return rival and (rival, access)


def _differ(a: Any, b: Any) -> bool:
    return bool(a != b and (a == a or b == b))
