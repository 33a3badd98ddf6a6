"""What depends on some buffers in a way that has a slope."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.jax_backend.derivatives.rules import RULES

Name = ir.Value | ir.Root


def _inputs(s: ir.Statement) -> Iterator[tuple[Name, Name]]:
    """Each float that the statement sets, with one that it is made from."""
    match s:
        case ir.Apply():
            yield from ((s, x) for x, rule in zip(s.operands, RULES.get(s.op, ())) if rule)
        case ir.Compose():
            yield from ((s, x) for x in s.components)
        case ir.Declare():
            yield s.var, s.value
        case ir.Store():
            yield s.place.root, s.value
        case ir.Load():
            yield s, s.place.root
        case ir.Atomic():
            yield from ((s, s.place.root), (s.place.root, s.operand))


def dependents(block: ir.Block, sources: Iterable[Name], admits: Callable[[Name], bool] = lambda _: True) -> set[Name]:
    """The sources, and the values and roots that they reach through those that are admitted. Order is ignored."""
    made_from: dict[Name, list[Name]] = defaultdict(list)
    for s in walk(block):
        for target, source in _inputs(s):
            if target.type.dtype.is_float and admits(target):
                made_from[source].append(target)
    reached, pending = set(), list(sources)
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += made_from[name]
    return reached


def is_local(name: Name) -> bool:
    return not isinstance(name, ir.Buffer)
