"""Makes `for i ...: for j ...: x[i, j] = ...` one parallel loop, so that lanes lie along rows, not across them."""

from __future__ import annotations

import math
from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, cooperates, effects, operands, used_values
from taijax.jax_backend.plain.dependence import dependence
from taijax.jax_backend.plain.footprint import Footprints
from taijax.jax_backend.plain.outline import Outline
from taijax.jax_backend.plain.scalarise import Shapes
from taijax.types.scalar import i32

_SHORTEST_ROW = 16


def has_nest(s: ir.Statement) -> bool:
    is_nest = isinstance(s, ir.For) and s.parallel and bool(s.indices and s.body) and isinstance(s.body[-1], ir.For)
    return is_nest and not (cooperates(s) or effects([s]).calls_out)


def collapsed(plain: ir.Kernel, shapes: Shapes) -> ir.Kernel:
    """The same kernel if there is nothing to gain."""
    if not any(map(has_nest, plain.body)):
        return plain
    footprints, used = Footprints(Outline(plain.body), shapes), used_values(plain)
    body = [_collapsed(s, footprints, used) if isinstance(s, ir.For) and has_nest(s) else s for s in plain.body]
    return plain if body == plain.body else replace(plain, body=body)


def _collapsed(outer: ir.For, footprints: Footprints, used: set[ir.Value]) -> ir.For:
    unordered = {s for some in dependence(outer, outer.indices, footprints, used).sums for s in some}

    def may_be_reordered(s: ir.Atomic) -> bool:
        is_exact = not s.type.dtype.is_float or s.op in ("min", "max")
        return s in unordered or (is_exact and not footprints.outline.is_defined_in(s.place.root, outer))

    best = loop = outer
    while loop.body and isinstance(inner := loop.body[-1], ir.For):
        before = loop.body[:-1]
        loop = replace(loop, indices=loop.indices + inner.indices, bounds=loop.bounds + inner.bounds)
        loop, extents = replace(loop, body=before + inner.body), [x or 0 for x in footprints.extents(loop)]
        if not (0 < math.prod(extents) <= i32.highest and _can_join(outer, before, inner, footprints)):
            break
        found = dependence(inner, inner.indices, footprints, used)
        if found.obstacle or not all(may_be_reordered(s) for some in found.sums for s in some):
            break
        strays = [_strays(inner, x.indices[-1], footprints) for x in (inner, best)]
        if extents[-1] >= _SHORTEST_ROW and strays[0] < strays[1]:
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
