"""Sums that many iterations add to: each chunk has its own, and they are merged in the order of the chunks."""

from __future__ import annotations

import math
from collections.abc import Sequence

from taijax.ir import nodes as ir
from taijax.ir.editing import Rewriter
from taijax.jax_backend.lane_ops import identity
from taijax.jax_backend.layout import WIDEST_MARGIN
from taijax.jax_backend.plain.footprint import Box
from taijax.jax_backend.sharing.nodes import Check, Partial


class Sum:
    """A group of atomics, and the box of their buffer that they can reach."""

    def __init__(self, atomics: Sequence[ir.Atomic], box: Box) -> None:
        self.atomics, self.box, self.op, kind = atomics, box, atomics[0].op, box.root.type
        self.partial = Partial(f"partial {box.root.name}", kind, (0,) * (1 + max(1, len(box.sizes))))
        self.scalars, self.identity = math.prod(box.sizes) * kind.size, identity(self.op, kind.dtype)
        self._origin: list[ir.Value] = []

    def shape(self, chunks: int) -> tuple[int, ...]:
        """With a margin after each chunk's copy."""
        sizes = list(self.box.sizes or (1,))
        axis = next((axis for axis, size in enumerate(sizes) if size >= 8), 0)
        sizes[axis] += -(-WIDEST_MARGIN // math.prod(sizes[axis + 1 :]))
        return chunks, *sizes

    def locate(self, out: Rewriter) -> None:
        """Before the loop."""
        self._origin = [
            ir.Const(at.type, axis.low) if axis == limit else at
            for at, axis, limit in zip(self.box.origin(out), self.box.axes, self.box.limits)
        ]

    def divert(self, out: Rewriter, s: ir.Atomic, chunk: ir.Index) -> None:
        place = out.renamed(s.place)
        within = [out.apply("sub", at, start) for at, start in zip(place.index, self._origin)] or [out.constant(0)]
        out.emit(Check, place)
        out.copy(s, place=ir.Place(self.partial, (chunk, *within), place.component))

    def merge(self, out: Rewriter, point: Sequence[ir.Value], chunks: int) -> None:
        """At one point of the box. It leaves the partial sums as they were before the loop."""
        kind, scalar = self.partial.type, ir.Const(self.partial.type.dtype, self.identity.item())
        nothing = out.emit(ir.Compose, kind, (scalar,) * kind.size) if kind.shape else scalar
        total = out.declare("total", nothing)
        with out.over(chunks) as (chunk,):
            at = chunk, *(point or [out.constant(0)])
            out.emit(ir.Atomic, kind, self.op, ir.Place(total), out.load(self.partial, *at))
            out.store(self.partial, nothing, *at)
        index = tuple(out.apply("add", start, step) for start, step in zip(self._origin, point))
        out.emit(ir.Atomic, kind, self.op, ir.Place(self.box.root, index), out.load(total))
