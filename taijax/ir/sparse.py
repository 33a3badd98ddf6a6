"""Sparse SNodes in the IR, and the ordinary buffers that hold them.

What is active is kept in an array for each sparse node. Where the cells are kept is another matter: an array of
moderate size is one buffer of its full shape, and a larger one is cut into *pages* that come from a pool.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sized
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from taijax.ir import nodes as ir

Kind: TypeAlias = Literal["dense", "pointer", "bitmasked", "dynamic"]


class Grid(NamedTuple):
    """A division into cells. An index has a coordinate for each of its axes, from zero."""

    axes: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def block(self, coarse: Grid) -> tuple[int, ...]:
        """Its cells in one of a coarser grid's."""
        extents = dict(zip(*coarse))
        return tuple(-(-extent // extents.get(axis, 1)) for axis, extent in zip(*self))

    def divisors(self, coarse: Grid) -> list[tuple[int, int]]:
        """For each coordinate in a coarser grid, which of its own gives that, and divided by what."""
        block = self.block(coarse)
        return [(k, block[k]) for k in map(self.axes.index, coarse.axes)]


@dataclass(frozen=True, eq=False)
class Bookkeeping(ir.Buffer):
    """What it holds depends on the order in which iterations ran, and no program can see it."""

    is_for_pages: bool


@dataclass(frozen=True, eq=False)
class Array:
    """An element for each cell of a grid. With a pool, its buffer's index is a slot and a position in the page."""

    grid: Grid
    buffer: ir.Buffer
    pool: Pool | None

    def buffers(self) -> Iterator[ir.Buffer]:
        """All that it takes to read it."""
        yield self.buffer
        yield from (self.pool.owners, *self.pool.table.buffers()) if self.pool else ()


@dataclass(frozen=True, eq=False)
class Pool:
    """Gives out slots, each of which is a page in all the arrays that use it.

    Slot zero stays empty, and stands for every page that has none. The last takes the writes once the others run out.
    """

    table: Array
    """The slot of each page."""
    owners: ir.Buffer
    """The index of each slot's page."""
    count: ir.Buffer
    """Of the slots that have been asked for."""
    flags: Array | None
    """Those of the pointer whose cells the pages are, if they are. An active one always has a slot."""
    exhausted: str


@dataclass(eq=False)
class Node:
    """An SNode. The cells of an inactive pointer cell, and those past the end of a list, hold zeros."""

    kind: Kind
    grid: Grid
    parent: Node | None
    state: Array | None = None
    """A flag for each cell, or for a dynamic node the length of each list."""
    pool: Pool | None = None
    """Of a pointer or a dynamic node, if an array below it needs one."""
    listing: Listing | None = None
    children: list[Node] = field(default_factory=list)
    fields: list[Array] = field(default_factory=list)

    def path(self) -> list[Node]:
        """The sparse nodes from the root down to this one."""
        return [*(self.parent.path() if self.parent else ()), *([self] if self.state else ())]

    def below(self) -> Iterator[Node]:
        """Itself, and then its descendants."""
        yield self
        for child in self.children:
            yield from child.below()

    @property
    def axis(self) -> int:
        """The position, in an index, of a dynamic node's own axis."""
        assert self.state
        return next(k for k, axis in enumerate(self.grid.axes) if axis not in self.state.grid.axes)

    @property
    def capacity(self) -> int:
        return self.grid.shape[self.axis]

    @property
    def full(self) -> str:
        return f"a list of a dynamic SNode is full: it holds {self.capacity} elements"


@dataclass(frozen=True)
class Listing:
    """The active cells of a node, kept from one loop to the next."""

    cells: ir.Buffer
    count: ir.Buffer
    """One more than there are, or zero if the list is out of date."""


@dataclass(frozen=True, eq=False)
class Field(ir.Buffer):
    """A field under a sparse node. A write activates its cell. No launch is given one, but the buffers that hold it."""

    node: Node
    array: Array
    companions: Sized
    """Those that hold its derivatives."""


@dataclass(frozen=True, eq=False)
class Structural(ir.Instruction):
    """Asks about a cell or a list, or changes whether it is active. Its index is in `grid`."""

    op: Literal["is_active", "activate", "deactivate", "length", "extend"]
    """To "extend" is to add one cell to a list, in one step, and to give the length that it had."""
    node: Node
    index: tuple[ir.Value, ...]

    @property
    def grid(self) -> Grid:
        assert self.node.state
        return self.node.grid if self.op in ("is_active", "activate") else self.node.state.grid


@dataclass(frozen=True, eq=False)
class ActiveFor(ir.For):
    """Its bounds are all the cells of a node, from some offset, but it visits only those that are active."""

    node: Node
