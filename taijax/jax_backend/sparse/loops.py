"""Writes the IR of a loop over the active cells of a node."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from taijax.ir import nodes as ir
from taijax.ir.sparse import Grid, Listing, Node
from taijax.jax_backend.sparse.activity import Activator, contents, state_of
from taijax.jax_backend.sparse.pages import Index
from taijax.types.scalar import i32


class Visitor(Activator):
    @contextmanager
    def active_cells(self, node: Node, is_parallel: bool, owned: tuple[ir.Root, ...]) -> Iterator[Index]:
        """It goes through a list of blocks, and through all of each but for the ends of its dynamic lists."""
        path = node.path()
        blocks = [x for x in path if x.listing and (x.kind == "pointer" or x.grid.size < node.grid.size)][-1:]
        rest = path[path.index(blocks[0]) + 1 :] if blocks else path
        lists = [level for level in rest if level.kind == "dynamic"]
        grid, *grids = [*(state_of(level).grid for level in lists), node.grid]
        if blocks and (listing := blocks[0].listing):
            self.refresh(blocks[0], listing)
        with ExitStack() as loops:
            loops.enter_context(self.nested(is_outermost=is_parallel))
            if blocks and listing:
                cell = loops.enter_context(self.listed(blocks[0], listing, grid, owned))
            else:
                cell = loops.enter_context(self.finer((), Grid(), grid, owned))
            for level, below in zip(lists, grids):
                (at,) = loops.enter_context(self.loop_over([self.length(level, cell, grid)], owned))
                entry = [*cell[: level.axis], at, *cell[level.axis :]]
                cell, grid = loops.enter_context(self.finer(entry, level.grid, below)), below
            if node.grid.size == 1 and not (blocks or lists):  # So that `continue` has a loop to go on with.
                loops.enter_context(self.loop_over([1]))
            if masks := [self.is_active(level, cell, grid) for level in rest if level.kind == "bitmasked"]:
                loops.enter_context(self.when(self.all_of(masks)))
            yield cell

    @contextmanager
    def listed(self, node: Node, listing: Listing, fine: Grid, owned: tuple[ir.Root, ...]) -> Iterator[Index]:
        sizes = [size for size in fine.block(node.grid) if size > 1]
        with self.loop_over([self.plus(self.load(listing.count), -1), *sizes], owned) as (number, *steps):
            cell = [self.load(listing.cells, number, axis) for axis in range(len(node.grid.axes))]
            yield self.inside(cell, node.grid, fine, steps)

    def refresh(self, node: Node, listing: Listing) -> None:
        """A loop over the flags, which takes no trip if the list is up to date."""
        flags, count = state_of(node), self.load(listing.count)
        self.store(listing.count, self.apply("max", count, 1))
        first: ir.Value
        first, *rest = (self.emit(ir.Extent, i32, flags.buffer, axis) for axis in range(len(flags.buffer.offset)))
        if flags.pool:
            first = self.apply("min", first, self.plus(self.load(flags.pool.count), 1))
        with self.loop_over([self.apply("select", self.apply("eq", count, 0), first, 0), *rest]) as position:
            cell = position
            if pool := flags.pool:
                pages, (slot, *steps) = pool.table.grid, position
                page = [self.load(pool.owners, slot, axis) for axis in range(len(pages.axes))]
                cell = self.inside(
                    page, pages, node.grid, [at for at, n in zip(steps, node.grid.block(pages)) if n > 1]
                )
            is_set = self.apply("ne", self.cast(self.load(flags.buffer, *position), i32), 0)
            with self.when(is_set):
                masks = [
                    self.is_active(level, cell, node.grid) for level in node.path()[:-1] if level.kind == "bitmasked"
                ]
                with self.when(self.all_of(masks)):
                    number = self.plus(self.emit(ir.Atomic, i32, "add", ir.Place(listing.count), self.constant(1)), -1)
                    for axis, at in enumerate(cell):
                        self.store(listing.cells, at, number, axis)

    def clear(self, node: Node) -> None:
        """Deactivate every cell of a pointer from the leaves up, which gives each element a lane of its own."""
        assert node.listing
        self.refresh(node, node.listing)
        arrays, holders = contents(node)
        for holder in holders:
            if holder.kind == "pointer":
                self.clear(holder)
            else:
                with self.listed(node, node.listing, state_of(holder).grid, ()) as index:
                    self.deactivate(holder, index)
        arrays.setdefault(node.grid, []).append(state_of(node))
        for grid, some in arrays.items():
            with self.listed(node, node.listing, grid, tuple(array.buffer for array in some)) as index:
                self.erase(some, index)

    def outdate(self, changed: Iterable[Node]) -> None:
        for listing in dict.fromkeys(below.listing for node in changed for below in node.below()):
            if listing:
                self.store(listing.count, 0)
