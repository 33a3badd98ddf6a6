"""Writes the IR that tests, activates and deactivates cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from taijax.ir import nodes as ir
from taijax.ir.sparse import Array, Grid, Node
from taijax.jax_backend.sparse.pages import OFTEN, Index, Pager
from taijax.types.scalar import i32


def state_of(node: Node) -> Array:
    assert node.state
    return node.state


def contents(node: Node) -> tuple[dict[Grid, list[Array]], list[Node]]:
    """What is in a cell: arrays by their grids, and the pointers and dynamic nodes that hold the rest."""
    arrays: dict[Grid, list[Array]] = {}
    pending, holders = [node], list[Node]()
    for inner in pending:
        for array in inner.fields + [state_of(inner)] if inner.kind == "bitmasked" else inner.fields:
            arrays.setdefault(inner.grid, []).append(array)
        for child in inner.children:
            (holders if child.kind in ("pointer", "dynamic") else pending).append(child)
    return arrays, holders


class Activator(Pager):
    def state(self, node: Node, index: Index, grid: Grid) -> ir.Value:
        return self.cast(self.get(state_of(node), self.coarser(index, grid, state_of(node).grid)), i32)

    def length(self, node: Node, index: Index, grid: Grid) -> ir.Value:
        """What is stored goes on counting when the list is full."""
        return self.apply("min", self.state(node, index, grid), node.capacity)

    def is_active(self, node: Node, index: Index, grid: Grid) -> ir.Value:
        at = self.coarser(index, grid, node.grid)[node.axis] if node.kind == "dynamic" else 0
        return self.apply("gt", self.state(node, index, grid), at)

    def activate(self, levels: Sequence[Node], index: Index, grid: Grid) -> None:
        """Where pages may be needed it looks first. Otherwise it reads nothing, so that threads can share the loop."""
        if not any(state_of(level).pool or (level.pool and level.kind == "pointer") for level in levels):
            return self.raise_states(levels, index, grid)
        telling = [level for level in levels if level is levels[-1] or level.kind == "bitmasked"]
        with self.when(self.apply("invert", self.all_of([self.is_active(level, index, grid) for level in telling]))):
            return self.raise_states(levels, index, grid)

    def raise_states(self, levels: Sequence[Node], index: Index, grid: Grid) -> None:
        for level in levels:
            state, is_list = state_of(level), level.kind == "dynamic"
            if level.pool and not is_list:
                self.provide(level.pool, index, grid)
            if not (level.pool and not is_list and state.pool is level.pool.table.pool):  # Or the slot came with one.
                self.prepare(state, index, grid)
            least = self.plus(self.coarser(index, grid, level.grid)[level.axis], 1) if is_list else 1
            self.update("max", state, self.coarser(index, grid, state.grid), least)

    def extend(self, node: Node, index: Index) -> ir.Value:
        self.prepare(state_of(node), index, state_of(node).grid)
        length = self.update("add", state_of(node), index, 1)
        self.require(self.apply("lt", length, node.capacity), "mem.capacity", node.full)
        return length

    def deactivate(self, node: Node, index: Index) -> None:
        """Of a cell or a list. Of the lanes that name one, only the first finds anything to empty."""
        if node.kind == "bitmasked":
            self.update("min", state_of(node), index, 0)
            return
        count = self.cast(self.update("exchange", state_of(node), index, 0), i32)
        if node.kind == "dynamic":
            with self.loop_over([self.apply("min", count, node.capacity)]) as (at,):
                self.empty(node, [*index[: node.axis], at, *index[node.axis :]])
        else:
            with self.when(self.apply("ne", count, 0)), self.nested():
                self.empty(node, index)

    def empty(self, node: Node, cell: Index) -> None:
        arrays, holders = contents(node)
        for grid, some in arrays.items():
            with self.finer(cell, node.grid, grid) as index:
                self.erase(some, index)
        for holder in holders:
            with self.finer(cell, node.grid, state_of(holder).grid) as index:
                self.deactivate(holder, index)

    def erase(self, arrays: Sequence[Array], index: Index) -> None:
        for array in arrays:
            self.emit(ir.Store, self.place(array, index), self.zero(array.buffer.type))

    # Loops

    @contextmanager
    def loop_over(self, extents: Sequence[ir.Value | int], owned: tuple[ir.Root, ...] = ()) -> Iterator[Index]:
        """It is parallel if it can be."""
        indices = tuple(ir.Index(i32, "k") for _ in extents)
        bounds = tuple((self.constant(0), self.constant(extent)) for extent in extents)
        loop = self.add(ir.For(indices, bounds, [], self.is_outermost, span=self.span, owned=owned))
        with self.into(loop.body), self.nested(OFTEN):
            yield indices

    @contextmanager
    def finer(self, cell: Index, coarse: Grid, fine: Grid, owned: tuple[ir.Root, ...] = ()) -> Iterator[Index]:
        """Over the cells inside one cell."""
        if not (extents := [size for size in fine.block(coarse) if size > 1]):
            yield self.inside(cell, coarse, fine, ())
            return
        with self.loop_over(extents, owned) as steps:
            yield self.inside(cell, coarse, fine, steps)

    def inside(self, cell: Index, coarse: Grid, fine: Grid, steps: Index) -> Index:
        """There is a step for each axis along which the cell holds more than one."""
        corner, remaining, index = dict(zip(coarse.axes, cell)), iter(steps), []
        for axis, size in zip(fine.axes, fine.block(coarse)):
            if size == 1:
                index.append(corner.get(axis, self.constant(0)))
            elif axis in corner:
                index.append(self.apply("add", self.apply("mul", corner[axis], size), next(remaining)))
            else:
                index.append(next(remaining))
        return index
