"""Writes the IR that tests, activates and deactivates cells."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from taijax.ir import nodes as ir
from taijax.ir.sparse import Array, Grid, Node
from taijax.jax_backend.sparse.pages import Index, Pager
from taijax.types.scalar import i32


def state_of(node: Node) -> Array:
    assert node.state
    return node.state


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
        """By atomics whose results go unused, so that threads can share the loop."""
        for level in levels:
            state, is_list = state_of(level), level.kind == "dynamic"
            if level.pool and not is_list:
                self.provide(level.pool, index, grid)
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
            with self.when(self.apply("ne", count, 0)), self.nested(1):
                self.empty(node, index)

    def empty(self, node: Node, cell: Index) -> None:
        arrays: dict[Grid, list[Array]] = {}
        holders: dict[Grid, list[Node]] = {}
        pending = [node]
        for inner in pending:
            own = [inner.state] if inner.kind == "bitmasked" and inner.state else []
            arrays.setdefault(inner.grid, []).extend([*inner.fields, *own])
            for child in inner.children:
                is_holder = child.kind in ("pointer", "dynamic")
                (holders.setdefault(state_of(child).grid, []) if is_holder else pending).append(child)
        for grid in dict.fromkeys([*(grid for grid in arrays if arrays[grid]), *holders]):
            with self.finer(cell, node.grid, grid) as index:
                for array in arrays.get(grid, ()):
                    self.emit(ir.Store, self.place(array, index), self.zero(array.buffer.type))
                for holder in holders.get(grid, ()):
                    self.deactivate(holder, index)

    # Loops

    @contextmanager
    def loop_over(self, extents: Sequence[ir.Value | int], owned: tuple[ir.Root, ...] = ()) -> Iterator[Index]:
        """It is parallel if it can be."""
        indices = tuple(ir.Index(i32, "k") for _ in extents)
        bounds = tuple((self.constant(0), self.constant(extent)) for extent in extents)
        loop = self.add(ir.For(indices, bounds, [], self.is_outermost, span=self.span, owned=owned))
        with self.into(loop.body), self.nested(math.inf):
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
