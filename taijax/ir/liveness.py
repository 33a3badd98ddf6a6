"""Which scalars of a kernel's values can have an effect."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from taijax.ir import nodes as ir
from taijax.ir.analysis import operands, walk

Part: TypeAlias = tuple[ir.Value | ir.Root, int]
"""A value or a root, and the number of one of its components."""


def live_parts(kernel: ir.Kernel) -> set[Part]:
    """Those that may reach a buffer, an index, a branch, a message or a result."""
    sources: dict[Part | None, list[Part]] = defaultdict(list)
    for statement in walk(kernel.body):
        for target, parts in _flows(statement):
            sources[target] += parts
    live: set[Part] = set()
    pending = [*sources[None], *_parts(*kernel.results)]
    while pending:
        if (part := pending.pop()) not in live:
            live.add(part)
            pending += sources[part]
    return live


def _parts(*values: ir.Value) -> list[Part]:
    return [(value, number) for value in values for number in range(value.type.size)]


def _chosen(whole: ir.Value | ir.Root, component: Sequence[ir.Value]) -> list[Part]:
    """All that the component may be."""
    number = 0
    for at, extent in zip(component, whole.type.shape):
        if not isinstance(at, ir.Const):
            return [(whole, number) for number in range(whole.type.size)]
        number = number * extent + int(at.value)
    return [(whole, number)]


def _at(place: ir.Place, number: int) -> list[Part]:
    return _chosen(place.root, place.component) if place.component else [(place.root, number)]


def _flows(s: ir.Statement) -> Iterator[tuple[Part | None, Sequence[Part]]]:
    """Each part that a statement gives, with those that it comes from. `None` is the world."""
    match s:
        case ir.Apply():
            yield from ((part, [(x, part[1] % x.type.size) for x in s.operands]) for part in _parts(s))
        case ir.Compose():
            yield from (((s, number), _parts(x)) for number, x in enumerate(s.components))
        case ir.Extract():
            yield (s, 0), _chosen(s.tensor, s.component) + _parts(*s.component)
        case ir.Declare():
            yield from (((s.var, number), [(s.value, number % s.value.type.size)]) for number in range(s.var.type.size))
        case ir.Load() | ir.Store() | ir.Atomic():
            yield None, _parts(*s.place.coordinates)
            given = operands(s)[len(s.place.coordinates) :]
            for number in range(s.place.type.size):
                if isinstance(s, ir.Instruction):
                    yield (s, number), _at(s.place, number)
                targets = _at(s.place, number) if isinstance(s.place.root, ir.Var) else [None]
                yield from ((target, [(x, number) for x in given]) for target in targets)
        case _:
            yield None, _parts(*operands(s))
