"""What it means for the cells of sparse SNodes to be active. Python scope goes by this account too."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taijax.ir import nodes as ir
from taijax.ir.sparse import Array, Grid, Node, Pool
from taijax.refinterp.mistakes import Undefined

Index: TypeAlias = tuple[int, ...]


def coarser(index: Index, fine: Grid, coarse: Grid) -> Index:
    return tuple([index[k] // divisor for k, divisor in fine.divisors(coarse)])


def finer(index: Index, coarse: Grid, fine: Grid) -> Iterator[Index]:
    """The cells inside one cell."""
    corner = dict(zip(coarse.axes, index))
    starts = ((corner.get(axis, 0) * size, size) for axis, size in zip(fine.axes, fine.block(coarse)))
    return itertools.product(*[range(start, start + size) for start, size in starts])


class Structure:
    """`arrays` has the contents of buffers, or something that can be indexed as they can."""

    def __init__(self, arrays: Mapping[ir.Buffer, Any]) -> None:
        self.arrays = arrays

    # Pages

    def position(self, array: Array, index: Index) -> Index:
        """In the array's buffer."""
        if not (pool := array.pool):
            return index
        slot = self.get(pool.table, coarser(index, array.grid, pool.table.grid))
        return slot, *[at % size for at, size in zip(index, array.grid.block(pool.table.grid))]

    def get(self, array: Array, index: Index) -> int:
        return int(self.arrays[array.buffer][self.position(array, index)])

    def put(self, array: Array, index: Index, value: int) -> None:
        self.provide(array.pool, index, array.grid)
        self.arrays[array.buffer][self.position(array, index)] = value

    def provide(self, pool: Pool | None, index: Index, grid: Grid) -> None:
        """See that a cell's page has a slot."""
        if pool and not self.get(pool.table, page := coarser(index, grid, pool.table.grid)):
            slot = self.arrays[pool.count][()] = int(self.arrays[pool.count][()]) + 1
            if slot >= self.arrays[pool.owners].shape[0] - 1:
                raise Undefined("mem.capacity", pool.exhausted)
            self.put(pool.table, page, slot)
            for axis, at in enumerate(page):
                self.arrays[pool.owners][slot, axis] = at

    # Activity

    def state(self, node: Node, index: Index, grid: Grid) -> int:
        assert node.state
        return self.get(node.state, coarser(index, grid, node.state.grid))

    def change(self, node: Node, index: Index, grid: Grid, value: int) -> None:
        assert node.state
        self.put(node.state, coarser(index, grid, node.state.grid), value)
        for listing in (below.listing for below in node.below()):
            if listing:
                self.arrays[listing.count][()] = 0

    def is_active(self, node: Node, index: Index, grid: Grid) -> bool:
        """Whether the node's own cell is, whatever those above it are [sparse.query]."""
        at = coarser(index, grid, node.grid)[node.axis] if node.kind == "dynamic" else 0
        return self.state(node, index, grid) > at

    def activate(self, node: Node, index: Index) -> None:
        """[sparse.activate]"""
        for level in node.path():
            if not self.is_active(level, index, node.grid):
                is_list = level.kind == "dynamic"
                self.provide(None if is_list else level.pool, index, node.grid)
                self.change(
                    level, index, node.grid, coarser(index, node.grid, level.grid)[level.axis] + 1 if is_list else 1
                )

    def extend(self, node: Node, index: Index) -> int:
        """[sparse.append]"""
        assert node.state
        if (length := self.get(node.state, index)) >= node.capacity:
            raise Undefined("mem.capacity", node.full, "give dynamic() a larger size, or append less")
        self.activate(node, (*index[: node.axis], length, *index[node.axis :]))
        return length

    def deactivate(self, node: Node, index: Index, erase: Callable[[Array, Index], None]) -> None:
        """Of a cell, or of a whole list. Only a bitmasked cell keeps what is in it [sparse.deactivate]."""
        assert node.state
        if self.get(node.state, index):
            for cell in () if node.kind == "bitmasked" else list(self.cells_of(node, index)):
                self.empty(node, cell, erase)
            self.change(node, index, node.state.grid, 0)

    def cells_of(self, node: Node, index: Index) -> Iterator[Index]:
        """Those that one element of its state makes active."""
        assert node.state
        return itertools.islice(finer(index, node.state.grid, node.grid), self.get(node.state, index))

    def empty(self, node: Node, cell: Index, erase: Callable[[Array, Index], None]) -> None:
        for field in node.fields:
            erase(field, cell)
        for child in node.children:
            for inner in finer(cell, node.grid, child.state.grid if child.state else child.grid):
                if child.state:
                    self.deactivate(child, inner, erase)
                if child.kind in ("dense", "bitmasked"):
                    self.empty(child, inner, erase)

    def active_cells(self, node: Node) -> Iterator[Index]:
        """Block by block, as they are now [sparse.loop]."""
        *above, last = node.path()
        assert last.state
        cells = [cell for index in sorted(self.nonzero(last.state)) for cell in self.cells_of(last, index)]
        cells = [cell for cell in cells if all(self.is_active(level, cell, last.grid) for level in above)]
        return (inner for cell in cells for inner in finer(cell, last.grid, node.grid))

    def nonzero(self, array: Array) -> Iterator[Index]:
        for position in np.argwhere(self.arrays[array.buffer]).tolist():
            if pool := array.pool:
                page = dict(zip(pool.table.grid.axes, self.arrays[pool.owners][position[0]].tolist()))
                sizes = zip(array.grid.axes, array.grid.block(pool.table.grid), position[1:])
                position = [page.get(axis, 0) * size + at for axis, size, at in sizes]
            yield tuple(position)


class Paged:
    """An array that is kept in pages, seen as one of its full shape."""

    def __init__(self, structure: Structure, array: Array) -> None:
        self.structure, self.array = structure, array
        self.pages: NDArray[Any] = structure.arrays[array.buffer]
        self.shape = array.grid.shape + array.buffer.type.shape

    def __getitem__(self, index: Index) -> Any:
        return self.pages[self.structure.position(self.array, index)]

    def __setitem__(self, index: Index, value: Any) -> None:
        self.pages[self.structure.position(self.array, index)] = value

    def item(self, index: Index) -> Any:
        return self[index].item()
