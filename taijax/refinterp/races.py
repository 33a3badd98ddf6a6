"""Finds the accesses of a parallel loop that race [par.race], while its iterations run one after another."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from taijax.ir import nodes as ir
from taijax.refinterp.arithmetic import Undefined

_VERBS = {ir.Load: "reads", ir.Store: "stores to", ir.Atomic: "updates"}
_CONFLICTS = {ir.Load: (ir.Store, ir.Atomic), ir.Store: (ir.Load, ir.Atomic, ir.Store), ir.Atomic: (ir.Load, ir.Store)}


class _Access(NamedTuple):
    iteration: tuple[int, ...]
    statement: ir.Access
    value: Any


class Races:
    """An iteration ends before the next starts, so the first access of each kind to a scalar stands for all."""

    def __init__(self) -> None:
        self.iteration: tuple[int, ...] = ()
        self._first: dict[type, dict[Hashable, _Access]] = {kind: {} for kind in _VERBS}

    def note(self, s: ir.Access, scalar: Hashable, value: Any = None) -> bool:
        """Whether another iteration has made the same kind of access. `value` is what a store stores."""
        kind = type(s)
        for other in _CONFLICTS[kind]:
            first = self._first[other].get(scalar)
            if first and first.iteration != self.iteration and (other is not kind or _differ(first.value, value)):
                span = first.statement.span
                raise Undefined(
                    "par.race",
                    f"this {_VERBS[kind]} what iteration {', '.join(map(str, first.iteration))} "
                    f"{_VERBS[other]} at line {span.line}, `{span.text[span.start : span.end]}`",
                )
        if (first := self._first[kind].get(scalar)) is None:
            self._first[kind][scalar] = _Access(self.iteration, s, value)
        return first is not None and first.iteration != self.iteration


def _differ(a: Any, b: Any) -> bool:
    return bool(a != b and (a == a or b == b))
