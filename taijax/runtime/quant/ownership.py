"""Whether an access, as it is translated, is one through which no two iterations reach the same element."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from taijax.frontend.builder import current
from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses


def is_uncontended(index: Sequence[ir.Value]) -> bool:
    """So it is if every index of the parallel loop is among the element's."""
    builder = current()
    if (loop := builder.parallel_loop) is None:
        return True
    copies: dict[ir.Root, ir.Value] = {}
    if builder.block is loop.body:  # Deeper in, there may be assignments that cannot be seen yet.
        assigned = {s.place.root for s in accesses(loop.body) if not isinstance(s, ir.Load)}
        copies = {s.var: s.value for s in loop.body if isinstance(s, ir.Declare) and s.var not in assigned}
    return {_origin(at, (), copies) for at in index}.issuperset(loop.indices)


def _origin(value: ir.Value, component: Sequence[ir.Value], copies: Mapping[ir.Root, ir.Value]) -> ir.Value:
    """`ti.grouped`, `ti.ndrange` and calls all pass indices through locals."""
    match value, component:
        case ir.Load(place=place), _ if place.root in copies:
            return _origin(copies[place.root], place.component or component, copies)
        case ir.Extract(tensor=tensor, component=inner), _:
            return _origin(tensor, inner, copies)
        case ir.Compose(components=scalars), [ir.Const(value=number)]:
            return _origin(scalars[int(number)], (), copies)
    return value
