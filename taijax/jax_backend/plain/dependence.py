"""What the iterations of a loop have in common."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses
from taijax.jax_backend.plain.footprint import Footprints, Stretch, hull_of
from taijax.jax_backend.routines import Stack

Reach: TypeAlias = tuple[Stretch | None, ...]

_MOST_REACHES = 64  # Of one root. Beyond it they are not told apart, which takes quadratic time.


@dataclass
class Dependence:
    sums: list[list[ir.Atomic]] = field(default_factory=list)
    """Groups of atomics that many iterations aim at the same elements, and that nothing reads meanwhile."""
    obstacle: ir.Access | None = None
    """A write that another iteration may see or repeat, so that their order would show."""


def dependence(
    loop: ir.For, indices: Sequence[ir.Index], footprints: Footprints, used: Container[ir.Value]
) -> Dependence:
    """Between iterations that differ in one of these indices."""
    found, by_root = Dependence(), dict[ir.Root, list[ir.Access]]()
    for s in accesses(loop.body):
        root = s.place.root
        if not (isinstance(root, Stack) or root in loop.owned or footprints.outline.is_defined_in(root, loop)):
            by_root.setdefault(root, []).append(s)
    for some in by_root.values():
        for group in _overlapping(some, loop, footprints) if _writes(some) else ():
            if not (writes := _writes(group)) or all(_tells(group, index, loop, footprints) for index in indices):
                continue
            atomics = [s for s in group if isinstance(s, ir.Atomic) and s.op != "exchange" and s not in used]
            if len(atomics) < len(group) or len({s.op for s in atomics}) > 1:
                return Dependence(obstacle=writes[0])
            found.sums.append(atomics)
    return found


def _writes(group: list[ir.Access]) -> list[ir.Access]:
    return [s for s in group if not isinstance(s, ir.Load)]


def _overlapping(some: list[ir.Access], loop: ir.For, footprints: Footprints) -> Iterator[list[ir.Access]]:
    """In groups that have no element in common, as `x[t, i]` and `x[t - 1, j]` do not."""
    reaches = {s: tuple(footprints.reach(at, loop) for at in s.place.index) for s in some}
    distinct = dict.fromkeys(reaches.values())
    if len(distinct) > _MOST_REACHES:
        yield some
        return
    groups: list[set[Reach]] = []
    for reach in distinct:
        met = [group for group in groups if not all(_are_apart(reach, other) for other in group)]
        groups = [*(group for group in groups if group not in met), {reach, *itertools.chain(*met)}]
    for group in groups:
        yield [s for s in some if reaches[s] in group]


def _are_apart(first: Reach, second: Reach) -> bool:
    return any(a and b and a.terms == b.terms and (a.high < b.low or b.high < a.low) for a, b in zip(first, second))


def _tells(group: list[ir.Access], index: ir.Index, loop: ir.For, footprints: Footprints) -> bool:
    """Whether the index can be told from some coordinate of the accesses."""
    for column in zip(*(s.place.index for s in group)):
        spread = hull_of([footprints.reach(at, loop, (index,)) for at in column])
        if spread and abs(dict(spread.terms).get(index, 0)) >= spread.size:
            return True
    return False
