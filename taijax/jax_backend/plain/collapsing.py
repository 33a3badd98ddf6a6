"""Makes `for i ...: for j ...: x[i, j] = ...` one parallel loop, so that lanes lie along rows, not across them."""

from __future__ import annotations

from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, effects, operands, used_values
from taijax.jax_backend.plain.dependence import dependence
from taijax.jax_backend.plain.footprint import Footprints
from taijax.jax_backend.plain.outline import Outline
from taijax.jax_backend.plain.scalarise import Shapes

_SHORTEST_ROW = 16


def has_nest(s: ir.Statement) -> bool:
    return isinstance(s, ir.For) and s.parallel and bool(s.indices and s.body) and isinstance(s.body[-1], ir.For)


def collapsed(plain: ir.Kernel, shapes: Shapes) -> ir.Kernel:
    """The same kernel if there is nothing to gain."""
    if not any(map(has_nest, plain.body)):
        return plain
    footprints, used = Footprints(Outline(plain.body), shapes), used_values(plain)
    body = [_collapsed(s, footprints, used) if isinstance(s, ir.For) and has_nest(s) else s for s in plain.body]
    return plain if body == plain.body else replace(plain, body=body)


def _collapsed(outer: ir.For, footprints: Footprints, used: set[ir.Value]) -> ir.For:
    best = loop = outer
    while (
        loop.body and isinstance(inner := loop.body[-1], ir.For) and _can_join(outer, loop.body[:-1], inner, footprints)
    ):
        found = dependence(inner, inner.indices, footprints, used)
        if found.obstacle or any(footprints.outline.is_defined_in(some[0].place.root, outer) for some in found.sums):
            break
        body = loop.body[:-1] + inner.body
        loop = replace(loop, indices=loop.indices + inner.indices, bounds=loop.bounds + inner.bounds, body=body)
        begin, end = map(footprints.form, inner.bounds[-1])
        is_long = begin.terms == end.terms and end.low - begin.low >= _SHORTEST_ROW
        if is_long and _strays(inner, inner.indices[-1], footprints) < _strays(inner, best.indices[-1], footprints):
            best = loop
    return best


def _can_join(outer: ir.For, before: ir.Block, inner: ir.For, footprints: Footprints) -> bool:
    """Whether the inner loop is a box, and what comes before it can be done again for each of its trips."""
    outline, first, rest = footprints.outline, effects(before), effects([inner])
    return not (
        not inner.indices
        or any((first.writes, first.jumps, first.loops, first.talks, rest.talks))
        or any(outline.is_defined_in(bound, outer) for bound in operands(inner))
        or any(isinstance(jump, ir.Break) for jump in outline.jumps[inner])
        or any(s.place.root in rest.writes for s in accesses(before))
    )


def _strays(loop: ir.For, index: ir.Index, footprints: Footprints) -> int:
    """How many accesses would not be slices, with the lanes along this index."""

    def steps(place: ir.Place) -> list[int]:
        return [dict(footprints.form(at).terms).get(index, 0) for at in place.index]

    return sum(any(some[:-1]) or some[-1] not in (0, 1) for s in accesses(loop.body) if (some := steps(s.place)))
