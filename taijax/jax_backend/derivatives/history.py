"""Visits the trips of a serial loop from last to first, each in the state in which it began.

On the way forward each trip notes what it changes, in one row of a shelf. If there may be more trips than rows, they
are taken in *segments*, each of which is run again from a checkpoint. That of segment `s` has row `popcnt(s)`, so
those of the prefixes of `s` in binary are always at hand. Then n trips take O(n log n) time and O(log n) memory.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator

from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, walk
from taijax.ir.editing import place_at
from taijax.jax_backend.derivatives.counting import ends_in_break
from taijax.jax_backend.derivatives.replay import Replayer, is_register
from taijax.jax_backend.derivatives.shelf import Shelf, scalars_in
from taijax.jax_backend.plain.footprint import Box

_SERIAL_SHELF, _LANE_SHELF = 1 << 22, 1 << 13  # scalars
_SEGMENT = 1024  # trips


def outer_registers(out: Replayer, loop: ir.For, kept: Container[ir.Statement]) -> list[ir.Root]:
    roots = dict.fromkeys(s.place.root for s in accesses(loop.body) if s in kept)
    return [root for root in roots if is_register(root) and not out.outline.is_defined_in(root, loop)]


class History:
    def __init__(self, out: Replayer, loop: ir.For) -> None:
        """Emits the way forward."""
        self.out, self.loop = out, loop
        self.trip = loop.body[:-1] if ends_in_break(loop) else loop.body
        self.needs = out.needs(self.trip)
        self.at_entry = {root: out.load(out.name(root)) for root in outer_registers(out, loop, self.needs)}
        written = {s.place.root for s in walk(loop.body) if isinstance(s, ir.Write) and s in self.needs}
        self.changing = [root for root in self.at_entry if root in written]
        self.sites = {s: self._boxes(s) if isinstance(s, ir.For) else [] for s in self._sites(self.trip)}
        """The writes to memory and the inner loops that have some, with the boxes that those may change."""
        self.boxes = self._boxes(loop)
        self._build_shelves()

        self.begin, end = out.renamed(loop.bounds[0])
        self.count = out.apply("max", out.apply("sub", end, self.begin), 0)
        counter = out.declare("trips", 0) if ends_in_break(loop) else None
        self._run(0, self.count, loop.body, counter)
        if counter:
            self.count = out.load(counter)

    def _writes(self, s: ir.Statement) -> list[ir.Access]:
        out = self.out
        return [w for w in accesses([s]) if out.is_undone(w) and not out.outline.is_defined_in(w.place.root, self.loop)]

    def _boxes(self, loop: ir.For) -> list[Box]:
        return [box for box, _ in self.out.footprints.boxes(self._writes(loop), loop)]

    def _sites(self, block: ir.Block) -> Iterator[ir.Statement]:
        for s in block:
            if isinstance(s, ir.If):
                yield from self._sites(s.then + s.otherwise)
            elif self._writes(s):
                yield s

    def _build_shelves(self) -> None:
        out, trips = self.out, self.out.footprints.most_trips(self.loop)
        width = len(self.changing) + sum(1 + sum(map(scalars_in, boxes)) for boxes in self.sites.values())
        in_lane = any(isinstance(outer, ir.For) and outer.parallel for outer in out.outline.around[self.loop])
        affordable = (_LANE_SHELF if in_lane else _SERIAL_SHELF) // width if width else trips
        worth_a_checkpoint = sum(map(scalars_in, self.boxes)) // max(1, width)
        rows = max(2, min(_SEGMENT, affordable), worth_a_checkpoint)
        self.rows = trips if trips <= max(affordable, rows) else 1 << rows.bit_length() - 1
        self.shelf = Shelf(out, self.rows, out.stacks)
        self.checkpoints = Shelf(out, (trips // self.rows).bit_length() + 1, out.stacks) if trips > self.rows else None

    def restored_boxes(self) -> list[Box]:
        """They may hold elements that this loop never wrote."""
        return [*(box for boxes in self.sites.values() for box in boxes), *(self.boxes if self.checkpoints else ())]

    # The way forward

    def _run(self, first: ir.Value | int, count: ir.Value, body: ir.Block, counter: ir.Var | None = None) -> None:
        out = self.out
        with out.over(count) as (step,):
            number, row = out.apply("add", first, step), out.visible(step)
            out.names[self.loop.indices[0]] = out.apply("add", out.visible(self.begin), number)
            if counter:
                out.store(counter, out.apply("add", number, 1))
            if self.checkpoints:
                row = out.apply("mod", step, self.rows)  # `first` starts a segment, and may differ between lanes.
                with out.when(out.apply("eq", row, 0)):
                    self._checkpoint(self.checkpoints, out.apply("popcnt", out.apply("floordiv", number, self.rows)))
            self._put_registers(self.shelf, row)
            for site in filter(self._is_conditional, self.sites):
                self.shelf.put(row, (site, "ran"), out.constant(False))
            with out.setting(before=lambda s: self._note(s, row)):
                out.statements(body)

    def _put_registers(self, shelf: Shelf, row: ir.Value) -> None:
        for root in self.changing:
            shelf.put(row, root, self.out.load(self.out.name(root)))

    def _checkpoint(self, shelf: Shelf, row: ir.Value) -> None:
        self._put_registers(shelf, row)
        for box in self.boxes:
            shelf.put_box(row, box, box)

    def _is_conditional(self, site: ir.Statement) -> bool:
        return self.out.outline.around[site][-1] is not self.loop

    def _recomputed(self, coordinate: ir.Value) -> ir.Value | None:
        """A coordinate that depends on nothing in the trip but its index."""
        reach = self.out.footprints.reach(coordinate, self.loop, self.loop.indices)
        return reach.start(self.out) if reach and reach.size == 1 else None

    def _note(self, site: ir.Statement, row: ir.Value) -> None:
        out, shelf = self.out, self.shelf
        if site in self.sites and self._is_conditional(site):
            shelf.put(row, (site, "ran"), out.constant(True))
        for box in self.sites.get(site, ()):
            shelf.put_box(row, (site, box), box)
        if site in self.sites and isinstance(site, ir.Write):
            shelf.put(row, site, out.emit(ir.Load, site.place.type, out.renamed(site.place)))
            for at in site.place.coordinates:
                shelf.put(row, (site, at), out.name(at))  # Dropped later if it is recomputed.

    # The way back

    def go_back(self, visit: Callable[[ir.Block], None]) -> None:
        """`visit` emits what is done with each trip. It must leave memory as it finds it."""
        out, count = self.out, self.out.visible(self.count)
        if not self.checkpoints:
            return self._go_back_through(0, count, visit)
        last = out.apply("floordiv", out.apply("sub", count, 1), self.rows)
        with out.over(out.apply("add", last, 1)) as (step,):
            segment = out.apply("sub", last, step)
            first = out.apply("mul", segment, self.rows)
            with out.when(out.apply("gt", step, 0)):
                prefix = out.apply("and", segment, out.apply("add", segment, 1))
                row, start = out.apply("popcnt", prefix), out.apply("mul", prefix, self.rows)
                self._take_registers(self.checkpoints, row)
                for box in self.boxes:
                    self.checkpoints.restore_box(row, box, box)
                with out.setting(kept=self.needs):
                    self._run(start, out.apply("add", out.apply("sub", first, start), self.rows), self.trip)
            return self._go_back_through(first, out.apply("min", out.apply("sub", count, first), self.rows), visit)

    def _go_back_through(self, first: ir.Value | int, count: ir.Value, visit: Callable[[ir.Block], None]) -> None:
        out = self.out
        with out.over(count) as (step,):
            row = out.apply("sub", out.apply("sub", count, 1), step)
            out.names[self.loop.indices[0]] = out.apply("add", out.apply("add", out.visible(self.begin), first), row)
            self._take_registers(self.shelf, row)
            for site in reversed(self.sites):
                with out.when(self.shelf.get(row, (site, "ran")) if self._is_conditional(site) else out.constant(True)):
                    self._undo(site, row)
            visit(self.trip)

    def _take_registers(self, shelf: Shelf, row: ir.Value) -> None:
        out = self.out
        for root, value in self.at_entry.items():
            out.names[root] = out.declare(
                root.name, shelf.get(row, root) if root in self.changing else out.visible(value)
            )

    def _undo(self, site: ir.Statement, row: ir.Value) -> None:
        out, shelf = self.out, self.shelf
        for box in self.sites[site]:
            shelf.restore_box(row, (site, box), box)
        if isinstance(site, ir.Write):
            coordinates = [self._recomputed(at) or shelf.get(row, (site, at)) for at in site.place.coordinates]
            out.emit(ir.Store, place_at(out.name(site.place.root), coordinates), shelf.get(row, site))
