"""Sparse SNodes and those under them. They choose how their arrays are kept."""

from __future__ import annotations

import functools
import math
from typing import Any

from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.frontend.expr import subscripts
from taijax.ir import nodes as ir
from taijax.ir.sparse import Array, Bookkeeping, Grid, Kind, Listing, Node, Pool
from taijax.limits import MOST_SCALARS
from taijax.runtime import program
from taijax.runtime.memory import Memory
from taijax.runtime.pools import Account, Pools
from taijax.runtime.snode import SNode
from taijax.sparse.field import SparseField
from taijax.sparse.functions import List
from taijax.sparse.kernels import deactivate_each
from taijax.types.compound import Type
from taijax.types.scalar import i32, u8

MOST_WHOLE_CELLS, MOST_WHOLE_FLAGS = 1 << 24, 1 << 20
"""An array of more is cut into pages. Flags are searched, so they have a lower limit."""

FIRST_POOL_SCALARS = 1 << 22
_FEWEST_PAGES, _MOST_FIRST_POOLS = 8, 32
_HALVINGS = 6  # From a table to its pages, which so have 64 entries.
_FOR_LISTS, _FOR_PAGES = (functools.partial(Bookkeeping, is_for_pages=flag) for flag in (False, True))


class SparseSNode(SNode):
    _own: Node

    def __init__(self, parent: SNode, extents: dict[int, int], kind: Kind) -> None:
        super().__init__(parent, extents)
        if max(self.shape) > MOST_SCALARS:
            raise TaichiValueError(f"shape {self.shape} gives indices that do not fit in i32")
        self._program = program.current()
        self._pools, self._placed, self._is_sealed = self._program.made(Pools), list[Any](), False
        self._above = parent if isinstance(parent, SparseSNode) else None
        self._top: SparseSNode = self._above._top if self._above else self
        self._owned: list[ir.Buffer] = []
        self._table_pools: dict[Grid, Pool] = {}
        outer = self._above._own if self._above else Node("dense", _grid(parent), None)
        self._own = node = Node(kind, _grid(self), outer)
        outer.children.append(node)
        self._program.sparse_snodes[self] = None
        match kind:
            case "dynamic":
                node.state = self._table("lengths", i32, outer.grid, MOST_WHOLE_CELLS)
            case "pointer":
                node.state = self._table("flags", u8, node.grid, MOST_WHOLE_FLAGS)
            case "bitmasked":
                node.state = self._contents("flags", u8, MOST_WHOLE_CELLS)
        for snode in self._sparse_path():
            is_block = snode._own.kind == "bitmasked" and snode._own.grid.size < node.grid.size
            if (is_block or snode._own.kind == "pointer") and not snode._own.listing:
                snode._add_listing()

    def _sparse_path(self) -> list[SparseSNode]:
        return [snode for snode in self._path() if isinstance(snode, SparseSNode)]

    @property
    def _node(self) -> Node:  # type: ignore[override]
        self._seal()
        return self._own

    def _seal(self) -> None:
        """Whoever uses a node counts on knowing all that is under it."""
        if not (self._program.is_running and self in self._program.sparse_snodes):
            raise TaichiRuntimeError("this SNode has been destroyed, or was created before the last ti.init()")
        self._top._is_sealed = True

    def _require_open(self) -> None:
        super()._require_open()
        self._require_unsealed()

    def _require_unsealed(self) -> None:
        if self._top._is_sealed:
            raise TaichiRuntimeError("nothing can be added under a sparse SNode once it has been used")

    def _child(self, extents: dict[int, int]) -> SNode:
        self._require_open()
        return SparseSNode(self, self._extents | extents, "dense")

    def _took(self, field: Any) -> None:
        self._placed += [field] * getattr(field, "_is_primal", True)

    def _sparse_nodes(self) -> list[Node]:
        return self._own.path()

    def _house(self, field: Any, offset: tuple[int, ...]) -> None:
        self._require_unsealed()
        most = MOST_WHOLE_CELLS * 4 // max(4, field.element_type.size)
        array = self._contents(field._name, field.element_type, most)
        self._own.fields.append(array)
        SparseField.adopt(field, self, array, offset)

    # Memory

    def _buffer(self, name: str, element: Type, shape: tuple[int, ...], kind: Any = ir.Buffer) -> ir.Buffer:
        if math.prod(shape) * element.size > MOST_SCALARS:
            raise TaichiValueError(f"shape {shape} must hold fewer than 2**31 scalars; put a pointer SNode above it")
        buffer: ir.Buffer = kind(name, element, (0,) * len(shape))
        storage = self._program.backend.allocate(shape, element)
        self._program.sparse_memories[buffer] = Memory(name, element, shape, storage, storage)
        self._owned.append(buffer)
        return buffer

    def _contents(self, name: str, element: Type, most: int) -> Array:
        """If it has more than `most` cells, it gets the pages of the nearest pointer or list that has enough."""
        grid = self._own.grid
        holders = (x for x in self._sparse_path() if x._own.kind in ("pointer", "dynamic"))
        if grid.size > most and (holder := next((x for x in holders if x._pages().size >= _FEWEST_PAGES), None)):
            node = holder._own
            flags = node.state if node.kind == "pointer" else None
            node.pool = node.pool or holder._pool(holder._pages(), flags, grid.size * element.size)
            return self._array(name, element, grid, node.pool)
        return self._array(name, element, grid, None)

    def _table(self, name: str, element: Type, grid: Grid, most: int) -> Array:
        """If it has more than `most` cells it gets small pages, since few of its entries may be near one another."""
        if grid.size > most and grid not in self._table_pools:
            self._table_pools[grid] = self._pool(
                _small_pages(grid), None, grid.size * (1 if self._own.kind == "dynamic" else 4)
            )
        return self._array(name, element, grid, self._table_pools.get(grid))

    def _array(self, name: str, element: Type, grid: Grid, pool: Pool | None) -> Array:
        if not pool:
            return Array(grid, self._buffer(name, element, grid.shape), None)
        slots = self._program.sparse_memories[pool.owners].shape[0]
        buffer = self._buffer(name, element, (slots, *grid.block(pool.table.grid)))
        self._pools.accounts[pool].pages.append(buffer)
        return Array(grid, buffer, pool)

    def _pages(self) -> Grid:
        """A pointer's cells, or chunks of lists. Most lists are far shorter than they may be, so chunks are short."""
        node, shape = self._own, list(self.shape)
        if node.kind == "dynamic":
            bits = node.capacity.bit_length()
            shape[node.axis] = -(-node.capacity >> min(bits // 2, max(4, bits - 8)))
        return node.grid._replace(shape=tuple(shape))

    def _pool(self, pages: Grid, flags: Array | None, scalars: int) -> Pool:
        table = self._table("slots", i32, pages, MOST_WHOLE_CELLS)
        slots = FIRST_POOL_SCALARS * pages.size // scalars
        if [node.kind for node in self._own.path()] == ["dynamic"] and pages == self._pages():  # A chunk for each list.
            slots = max(slots, min(_MOST_FIRST_POOLS * slots, self._own.grid.size // self._own.capacity))
        slots = min(pages.size, max(1, slots)) + 2
        owners = self._buffer("owners", i32, (slots, len(pages.axes)), _FOR_PAGES)
        exhausted = (
            f"the SNode of shape {self.shape} has run out of blocks, and cannot get more inside a ti.functional "
            "function; call its reserve(blocks) first"
        )
        pool = Pool(table, owners, self._buffer("count", i32, (), _FOR_PAGES), flags, exhausted)
        self._pools.accounts[pool] = Account()
        return pool

    def _add_listing(self) -> None:
        flags = self._own.state
        assert flags
        shape = math.prod(self._program.sparse_memories[flags.buffer].shape), len(self.shape)
        self._own.listing = Listing(
            self._buffer("cells", i32, shape, _FOR_LISTS), self._buffer("listed", i32, (), _FOR_LISTS)
        )
        if flags.pool:
            self._pools.accounts[flags.pool].lists.append(self._own.listing.cells)

    @user_facing
    def reserve(self, blocks: int) -> None:
        """Make room for this many more active cells of a pointer, or chunks of a dynamic node's lists.

        Only a `ti.functional` function needs that: elsewhere memory grows by itself.
        """
        if self._program.session.is_tracing:
            raise TaichiRuntimeError("reserve() must be called before the ti.functional function, not inside it")
        owned = {buffer for snode in self._sparse_path() for buffer in snode._owned}
        self._pools.make_room({pool: blocks for pool in self._pools.accounts if pool.count in owned})

    def _free(self) -> None:
        del self._program.sparse_snodes[self]
        for buffer in self._owned:
            del self._program.sparse_memories[buffer]
        self._pools.accounts = {
            x: y for x, y in self._pools.accounts.items() if x.count in self._program.sparse_memories
        }

    def _deactivate_under(self, ancestor: SNode) -> None:
        """Its share of the ancestor's `deactivate_all`. A pointer or a list empties all that is under it."""
        between = [snode for snode in self._sparse_path()[1:] if ancestor in snode._path()]
        if self._node.state and not any(snode._own.kind in ("pointer", "dynamic") for snode in between):
            deactivate_each(self, self._parent if self._own.kind == "dynamic" else self)

    def _list(self, field: Any, key: Any) -> List | None:
        """For the SNode of a field: `field[key]`, if that leaves out the index of a dynamic node just above."""
        index = subscripts(tuple(key) if isinstance(key, list) else key)
        if not (self._above and (node := self._above._node).kind == "dynamic" and len(index) < len(self.shape)):
            return None
        starts = [start for k, (start, _) in enumerate(field._box()) if k != node.axis]
        return List(field, [at - start if start else at for at, start in zip(index, starts)])

    def __repr__(self) -> str:
        return f"<{self._own.kind} SNode of shape {self.shape}>"


def _grid(snode: SNode) -> Grid:
    return Grid(tuple(sorted(snode._extents)), snode.shape)


def _small_pages(grid: Grid) -> Grid:
    """Those at the edges may be part empty."""
    shape = list(grid.shape)
    for _ in range(_HALVINGS):
        longest = shape.index(max(shape))
        shape[longest] = -(-shape[longest] // 2)
    return grid._replace(shape=tuple(shape))
