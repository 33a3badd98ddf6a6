"""Chooses how the arrays of a sparse SNode are kept, and allocates them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from taijax.errors import TaichiValueError
from taijax.ir import nodes as ir
from taijax.ir.sparse import Array, Bookkeeping, Grid, Listing, Node, Pool
from taijax.limits import MOST_SCALARS
from taijax.runtime.memory import Memory
from taijax.runtime.pools import Account, Pools
from taijax.runtime.program import Program
from taijax.types.compound import Type
from taijax.types.scalar import i32, u8

MOST_WHOLE_CELLS, MOST_WHOLE_FLAGS = 1 << 24, 1 << 20
"""An array of more is cut into pages. A pointer's flags are searched, so they have a lower limit."""

FIRST_POOL_SCALARS = 1 << 22
_FEWEST_PAGES = 8
_HALVINGS = 6  # From a table to its pages, which so have 64 entries.
_FOR_LISTS, _FOR_PAGES = (functools.partial(Bookkeeping, is_for_pages=flag) for flag in (False, True))


class Housing:
    def __init__(self, node: Node, above: Housing | None, running: Program) -> None:
        self.node, self.running, self.pools = node, running, running.made(Pools)
        self.path: list[Housing] = [self, *(above.path if above else ())]
        """From this one upwards."""
        self.buffers: list[ir.Buffer] = []
        self.own_pools: list[Pool] = []
        self.table_pools: dict[Grid, Pool] = {}
        match node.kind, node.parent:
            case "dynamic", Node(grid=lists):
                node.state = self.table("lengths", i32, lists, MOST_WHOLE_CELLS)
            case "pointer", _:
                node.state = self.table("flags", u8, node.grid, MOST_WHOLE_FLAGS)
            case "bitmasked", _:
                node.state = self.contents("flags", u8)
        for level in self.path:
            has_blocks = level.node.kind == "bitmasked" and level.node.grid.size < node.grid.size
            if (has_blocks or level.node.kind == "pointer") and not level.node.listing:
                level.add_listing()

    def buffer(
        self, name: str, element: Type, shape: tuple[int, ...], kind: Callable[..., ir.Buffer] = ir.Buffer
    ) -> ir.Buffer:
        if math.prod(shape) * element.size > MOST_SCALARS:
            raise TaichiValueError(f"shape {shape} must hold fewer than 2**31 scalars; put a pointer SNode above it")
        buffer, storage = kind(name, element, (0,) * len(shape)), self.running.backend.allocate(shape, element)
        self.running.sparse_memories[buffer] = Memory(name, element, shape, storage, storage)
        self.buffers.append(buffer)
        return buffer

    def array(self, name: str, element: Type, grid: Grid, pool: Pool | None) -> Array:
        if not pool:
            return Array(grid, self.buffer(name, element, grid.shape), None)
        slots = self.running.sparse_memories[pool.owners].shape[0]
        buffer = self.buffer(name, element, (slots, *grid.block(pool.table.grid)))
        self.pools.accounts[pool].pages.append(buffer)
        return Array(grid, buffer, pool)

    def contents(self, name: str, element: Type) -> Array:
        """An element for each cell. If they are many, it gets the pages of the nearest pointer or list with enough."""
        grid, pool = self.node.grid, None
        holders = (x for x in self.path if x.node.kind in ("pointer", "dynamic") and x.pages.size >= _FEWEST_PAGES)
        if grid.size * max(1, element.size / 4) > MOST_WHOLE_CELLS and (holder := next(holders, None)):
            pool = holder.node.pool or holder.open_own_pool(grid.size * element.size // holder.pages.size)
        return self.array(name, element, grid, pool)

    def table(self, name: str, element: Type, grid: Grid, most: int) -> Array:
        """If it has more than `most` cells it gets small pages, since few of its entries may be near one another."""
        if grid.size > most and grid not in self.table_pools:
            self.table_pools[grid] = self.pool(_small_pages(grid), FIRST_POOL_SCALARS >> _HALVINGS, None)
        return self.array(name, element, grid, self.table_pools.get(grid))

    @property
    def pages(self) -> Grid:
        """A pointer's cells, or chunks of lists. Most lists are far shorter than they may be, so chunks are short."""
        node, shape = self.node, list(self.node.grid.shape)
        if node.kind == "dynamic":
            bits = node.capacity.bit_length()
            shape[node.axis] = -(-node.capacity >> min(bits // 2, max(4, bits - 8)))
        return node.grid._replace(shape=tuple(shape))

    def open_own_pool(self, page_scalars: int) -> Pool:
        node, slots = self.node, FIRST_POOL_SCALARS // page_scalars
        if [level.kind for level in node.path()] == ["dynamic"]:  # Each list is likely to want a chunk.
            slots = max(slots, min(32 * slots, node.grid.size // node.capacity))
        node.pool = self.pool(self.pages, slots, node.state if node.kind == "pointer" else None)
        return node.pool

    def pool(self, pages: Grid, slots: int, flags: Array | None) -> Pool:
        table = self.table("slots", i32, pages, MOST_WHOLE_CELLS)
        owners = self.buffer("owners", i32, (min(pages.size, max(1, slots)) + 2, len(pages.axes)), _FOR_PAGES)
        exhausted = (
            f"the {self.node.kind} SNode of shape {self.node.grid.shape} has run out of blocks, and cannot get more "
            "inside a ti.functional function; call its reserve(blocks) first"
        )
        self.own_pools.append(pool := Pool(table, owners, self.buffer("count", i32, (), _FOR_PAGES), flags, exhausted))
        self.pools.accounts[pool] = Account()
        return pool

    def add_listing(self) -> None:
        flags = self.node.state
        assert flags
        shape = math.prod(self.running.sparse_memories[flags.buffer].shape), len(flags.grid.axes)
        cells = self.buffer("cells", i32, shape, _FOR_LISTS)
        self.node.listing = Listing(cells, self.buffer("listed", i32, (), _FOR_LISTS))
        for buffer in cells, self.node.listing.count:
            self.running.sparse_memories[buffer].is_derived = True
        if flags.pool:
            self.pools.accounts[flags.pool].lists.append(cells)

    def for_each_pool(self, slots: int) -> dict[Pool, float]:
        """Of those that one of its cells may need."""
        return {pool: slots for level in self.path for pool in level.own_pools}

    def free(self) -> None:
        for buffer in self.buffers:
            del self.running.sparse_memories[buffer]
        for pool in self.own_pools:
            del self.pools.accounts[pool]


def _small_pages(grid: Grid) -> Grid:
    """Those at the edges may be part empty."""
    shape = list(grid.shape)
    for _ in range(_HALVINGS):
        longest = shape.index(max(shape))
        shape[longest] = -(-shape[longest] // 2)
    return grid._replace(shape=tuple(shape))
