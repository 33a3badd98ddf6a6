"""Rewrites a kernel for a team of threads, which all work on the same memory.

Costly parallel loops are cut into chunks. Only the leader does any other writing, and barriers keep the order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, effects, parallel_loops, used_values
from taijax.ir.editing import Rewriter
from taijax.jax_backend.cost import Costs
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.plain.dependence import dependence
from taijax.jax_backend.plain.footprint import Footprints
from taijax.jax_backend.plain.outline import Outline
from taijax.jax_backend.plain.scalarise import Shapes, scalarised
from taijax.jax_backend.preparing import prepared
from taijax.jax_backend.sharing.demoting import demoted
from taijax.jax_backend.sharing.nodes import FLAGS, SEAT, WORKER, Barrier, Merge, Shared
from taijax.jax_backend.sharing.partials import Sum
from taijax.types.scalar import i32

# Seconds on one core: for a loop to call for a team, and to be shared by a team that is there anyway.
_WORTH_A_TEAM, _WORTH_SHARING = 30e-6, 3e-6
_UNEVEN_CHUNKS = 16  # For each worker, where some iterations may take longer than others.
_MERGING = 0.5e-9  # Seconds for each scalar of a partial sum.
_MOST_PARTIAL_SCALARS = 1 << 24
_SHARE_OF_MERGING, _FEWEST_ROWS = 1 / 16, 256  # For a sum to have more than two chunks.


class Scratch(NamedTuple):
    buffer: ir.Buffer
    shape: tuple[int, ...]
    initial: Any


@dataclass(frozen=True)
class Plan:
    kernel: ir.Kernel
    seconds: float = 0.0
    """An estimate, for one core."""
    notes: list[tuple[Span, str]] = field(default_factory=list)
    is_shared: bool = False
    """Its first arguments are then `SEAT`, and its last buffers `FLAGS` and the scratch."""
    scratch: Sequence[Scratch] = ()


def planned(kernel: ir.Kernel, layouts: Sequence[Layout]) -> Plan:
    """It does not depend on the size of the team, so neither do results."""
    kernel = prepared(kernel, layouts)
    if reason := _why_no_team(kernel, layouts):
        return Plan(kernel, notes=[(s.span, f"one thread, as {reason}") for s in parallel_loops(kernel.body)])
    shapes = {buffer: layout.shape for buffer, layout in zip(kernel.buffers, layouts)}
    plain, variables = demoted(scalarised(kernel, shapes))
    sharer = _Sharer(plain, shapes | dict.fromkeys(variables, ()))
    sharer.scratch += [Scratch(buffer, (), buffer.type.dtype.numpy.type(0)) for buffer in variables]
    if not sharer.has_team:
        return Plan(kernel, sharer.seconds, sharer.notes)
    shared = sharer.kernel(plain, arguments=(*SEAT, *kernel.arguments))
    buffers = *kernel.buffers, FLAGS, *(scratch.buffer for scratch in sharer.scratch)
    shared = replace(shared, body=_with_barriers(shared.body), buffers=buffers)
    return Plan(shared, sharer.seconds, sharer.notes, True, sharer.scratch)


def _why_no_team(kernel: ir.Kernel, layouts: Sequence[Layout]) -> str | None:
    if effects(kernel.body).talks:
        return "the kernel prints or asserts"
    if effects([s for s in kernel.body if s not in parallel_loops(kernel.body)]).calls_out:
        return "the kernel calls an external function outside its parallel loops"
    if any(isinstance(s, ir.While) and s.outermost for s in kernel.body):
        return "the kernel has parallel loops inside a `while`"
    if any(layout.is_padded or not (layout.margin or layout.is_borrowed) for layout in layouts):
        return "an array keeps changing its length, or is at the limit of its size"
    return None


class _Cut(NamedTuple):
    chunks: int = 1
    is_per_worker: bool = False
    sums: Sequence[Sum] = ()


class _Sharer(Rewriter):
    def __init__(self, kernel: ir.Kernel, shapes: Shapes) -> None:
        super().__init__()
        self.footprints, self.used = Footprints(Outline(kernel.body), shapes), used_values(kernel)
        self.costs, self.top = Costs(self.footprints), set(kernel.body)
        self.seconds, self.notes, self.scratch = self.costs.of(kernel.body), list[tuple[Span, str]](), list[Scratch]()
        loops = parallel_loops(kernel.body)
        found = {loop: self.cut(loop) for loop in loops}
        self.has_team = any(isinstance(found[x], _Cut) and self.costs.of([x]) >= _WORTH_A_TEAM for x in loops)
        self.cuts = {loop: cut for loop, cut in found.items() if isinstance(cut, _Cut) and self.has_team}
        self.notes += [(loop.span, self.described(loop, found[loop])) for loop in loops]
        self.diverted: dict[ir.Statement, tuple[Sum, ir.Index]] = {}

    def cut(self, loop: ir.For) -> _Cut | str:
        """Or else why it is not shared."""
        seconds, rows = self.costs.of([loop]), self.costs.extents(loop)[0] if loop.indices else 1
        if seconds < _WORTH_SHARING or rows == 1:
            return "there is too little work"
        found = dependence(loop, loop.indices[:1], self.footprints, self.used)
        if s := found.obstacle:
            return f"iterations may meet at what line {s.span.line} writes, and their order would show"
        if not found.sums:
            return _Cut(_UNEVEN_CHUNKS if self.costs.is_uneven(loop) else 1, True)
        sums = [Sum(atomics, self.footprints.box(atomics, loop)) for atomics in found.sums]
        scalars = sum(x.scalars for x in sums)
        affordable = min(seconds / _MERGING, _MOST_PARTIAL_SCALARS) / scalars
        if affordable < 4 or seconds < _WORTH_A_TEAM:
            return f"a copy for each thread of what line {found.sums[0][0].span.line} adds to would cost too much"
        cheap = (n for n in (32, 16, 8, 4) if n <= affordable * _SHARE_OF_MERGING and n * _FEWEST_ROWS <= rows)
        return _Cut(next(cheap, 2), False, sums)

    def described(self, loop: ir.For, cut: _Cut | str) -> str:
        microseconds = float(f"{self.costs.of([loop]) * 1e6:.2g}")
        estimate = f"about {microseconds:g} µs of work"
        if isinstance(cut, str) or not self.has_team:
            return f"one thread, as {cut if isinstance(cut, str) else 'there is too little work'} ({estimate})"
        if cut.sums:
            return f"threads share {cut.chunks} chunks, each with its own copy of the sums ({estimate})"
        return f"all threads ({estimate})"

    def statement(self, s: ir.Statement) -> None:
        if isinstance(s, ir.Atomic) and s in self.diverted:
            total, chunk = self.diverted[s]
            total.divert(self, s, chunk)
        elif isinstance(s, ir.For) and s.parallel:
            self.loop(s, self.cuts.get(s, _Cut()))
        elif s in self.top and any(isinstance(root, ir.Buffer) for root in effects([s]).writes):
            with self.when(self.apply("eq", WORKER, 0)):
                self.copy(s)
        else:
            self.copy(s)

    def loop(self, s: ir.For, cut: _Cut) -> None:
        chunk, merges = ir.Index(i32, "chunk"), dict[object, list[Sum]]()
        for k, total in enumerate(cut.sums):
            total.locate(self)
            self.diverted.update(dict.fromkeys(total.atomics, (total, chunk)))
            self.scratch.append(Scratch(total.partial, total.shape(cut.chunks), total.identity))
            turn = sum(other.box.root is total.box.root for other in cut.sums[:k])  # Boxes at an edge may overlap.
            merges.setdefault((total.box.sizes, turn), []).append(total)
        bounds, body, self.span = self.renamed(s.bounds), self.rewritten(s.body), s.span
        self.add(
            Shared(
                s.indices,
                bounds,
                body,
                True,
                self.footprints.extents(s),
                chunk,
                *cut[:2],
                block_dim=s.block_dim,
                span=s.span,
            )
        )
        for sums in merges.values():
            self.merge(sums, cut.chunks)

    def merge(self, sums: list[Sum], chunks: int) -> None:
        sizes = sums[0].box.sizes
        point = tuple(ir.Index(i32, "k") for _ in sizes)
        with self.into([]) as body:
            for total in sums:
                total.merge(self, point, chunks)
        bounds = tuple((self.constant(0), self.constant(size)) for size in sizes)
        is_long = bool(sizes) and sum(total.scalars for total in sums) * chunks * _MERGING >= _WORTH_SHARING
        self.emit(Merge, point, bounds, body, True, sizes, ir.Index(i32, "chunk"), 1, is_long)


class _Use(NamedTuple):
    is_leaders: bool
    touched: set[ir.Root]
    written: set[ir.Root]

    def conflicts(self, other: _Use) -> bool:
        meet = self.written & other.touched or other.written & self.touched
        return bool(meet) and not (self.is_leaders and other.is_leaders)


def _with_barriers(body: ir.Block) -> ir.Block:
    roots = tuple(root for root in effects(body).writes if isinstance(root, ir.Buffer))
    ordered: ir.Block = []
    since_barrier: list[_Use] = []
    for s in body:
        written = set(roots).intersection(effects([s]).writes)
        is_leaders = s.is_for_leader if isinstance(s, Shared) else bool(written)
        use = _Use(is_leaders, {x.place.root for x in accesses([s])}.intersection(roots), set(written))
        if any(map(use.conflicts, since_barrier)):
            ordered.append(Barrier(roots, span=s.span))
            since_barrier = []
        ordered.append(s)
        since_barrier += [use] if use.touched else []
    return ordered
