"""Checks Taichi's rule that nothing is written once it has been read. Each scalar has a *mark*, which a load sets."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable
from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses
from taijax.ir.editing import Rewriter, place_at
from taijax.jax_backend.plain.outline import Outline
from taijax.types.scalar import u1

Marked = tuple[ir.Kernel, dict[ir.Buffer, ir.Buffer]]
"""A kernel, and the buffer of marks for each one that it watches."""


def validating(kernel: ir.Kernel, buffers: Collection[ir.Buffer]) -> Marked:
    """The kernel, failing where it breaks the rule for one of the buffers."""
    watched = [s for s in accesses(kernel.body) if s.place.root in buffers]
    marker = _Marker(watched, "{} is written after it has been read, which breaks the global data access rule")
    return marker.kernel(kernel, buffers=(*kernel.buffers, *marker.marks.values())), marker.marks


def dry_run(kernel: ir.Kernel, outline: Outline, watched: Collection[ir.Access]) -> Marked:
    """For a plain kernel: one that only follows some of its accesses, and changes nothing but marks."""
    cause = (
        "this overwrites a value of {} that the gradient needs, and kernel.grad() finds only what is left; "
        "launch the kernel in a ti.ad.Tape, which keeps such values"
    )
    marker = _Marker(watched, cause)
    marker.kept = outline.slice(name for s in watched for name in (*s.place.coordinates, *outline.around[s]))
    return marker.kernel(replace(kernel, results=()), buffers=(*kernel.buffers, *marker.marks.values())), marker.marks


class _Marker(Rewriter):
    kept: set[ir.Statement] | None = None

    def __init__(self, watched: Iterable[ir.Access], cause: str) -> None:
        super().__init__()
        self.watched, self.cause = dict.fromkeys(watched), cause
        roots = (s.place.root for s in self.watched)
        self.marks = {x: replace(x, type=x.type.with_dtype(u1)) for x in roots if isinstance(x, ir.Buffer)}

    def statement(self, s: ir.Statement) -> None:
        if isinstance(s, ir.Access) and s in self.watched and isinstance(root := s.place.root, ir.Buffer):
            coordinates = self.renamed(s.place.coordinates)
            for component in itertools.product(*map(range, s.place.type.shape)):
                self.follow(s, root, place_at(self.marks[root], (*coordinates, *component)))
        if self.kept is None or s in self.kept:
            self.copy(s)

    def follow(self, s: ir.Access, buffer: ir.Buffer, mark: ir.Place) -> None:
        if not isinstance(s, ir.Load):
            with self.when(self.emit(ir.Load, u1, mark)):
                self.emit(ir.Fault, "grad.overwrite", self.cause.format(buffer.name))
            return
        is_inside = self.constant(True)  # A load from outside is tolerated, but a store there would not be.
        for axis, (at, start) in enumerate(zip(mark.index, buffer.offset)):
            end = self.apply("add", self.emit(ir.Extent, at.type, mark.root, axis), start)
            is_inside = self.apply(
                "and", is_inside, self.apply("and", self.apply("ge", at, start), self.apply("lt", at, end))
            )
        with self.when(is_inside):
            self.emit(ir.Store, mark, self.constant(True))
