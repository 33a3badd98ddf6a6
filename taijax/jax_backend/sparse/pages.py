"""Writes the IR that finds a cell in its buffer, and that gives its page a slot."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from taijax.ir import nodes as ir
from taijax.ir.editing import Rewriter
from taijax.ir.sparse import Array, Grid, Pool
from taijax.types.scalar import i32

Index: TypeAlias = Sequence[ir.Value]

Runs: TypeAlias = tuple[tuple[ir.Value, ir.Value] | None, ...]
"""How often a statement runs: the bounds of each loop around it, or `None` for one that has none."""

Demands: TypeAlias = dict[Pool, Counter[Runs]]
"""The statements that may ask a pool for a slot."""

OFTEN: Runs = (None,)


class Pager(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.demands: Demands = defaultdict(Counter)
        self.runs: Runs = ()
        self.is_outermost = True
        """The next statement could be a parallel loop."""

    @contextmanager
    def nested(self, trips: Runs = (), is_outermost: bool = False) -> Iterator[None]:
        outer = self.runs, self.is_outermost
        self.runs, self.is_outermost = self.runs + trips, is_outermost
        yield
        self.runs, self.is_outermost = outer

    # Indices

    def plus(self, at: ir.Value, number: int) -> ir.Value:
        return self.apply("add", at, number) if number else at

    def quotient(self, at: ir.Value, divisor: int) -> ir.Value:
        if divisor.bit_count() > 1:
            return self.apply("floordiv", at, divisor)
        return self.apply("shr", at, divisor.bit_length() - 1) if divisor > 1 else at

    def remainder(self, at: ir.Value, divisor: int) -> ir.Value:
        return self.apply("mod", at, divisor) if divisor.bit_count() > 1 else self.apply("and", at, divisor - 1)

    def coarser(self, index: Index, fine: Grid, coarse: Grid) -> list[ir.Value]:
        return [self.quotient(index[k], divisor) for k, divisor in fine.divisors(coarse)]

    def all_of(self, conditions: Sequence[ir.Value]) -> ir.Value:
        return functools.reduce(functools.partial(self.apply, "and"), conditions or [self.constant(True)])

    def is_inside(self, index: Index, grid: Grid) -> ir.Value:
        sides = [(self.apply("ge", at, 0), self.apply("lt", at, extent)) for at, extent in zip(index, grid.shape)]
        return self.all_of([side for pair in sides for side in pair])

    def require(self, holds: ir.Value, rule: str, cause: str) -> None:
        self.emit(ir.If, holds, [], [ir.Fault(rule, cause, span=self.span)])

    def require_inside(self, index: Index, grid: Grid) -> None:
        self.require(self.is_inside(index, grid), "mem.bounds", f"an index is outside shape {grid.shape}")

    # Pages

    def last_slot(self, pool: Pool) -> ir.Value:
        return self.apply("sub", self.emit(ir.Extent, i32, pool.owners, 0), 1)

    def position(self, array: Array, index: Index) -> list[ir.Value]:
        if not (pool := array.pool):
            return list(index)
        pages = pool.table.grid
        slot = self.get(pool.table, self.coarser(index, array.grid, pages))
        sizes = zip(index, array.grid.axes, array.grid.block(pages))
        return [slot, *(self.remainder(at, size) if axis in pages.axes else at for at, axis, size in sizes)]

    def place(self, array: Array, index: Index) -> ir.Place:
        return ir.Place(array.buffer, tuple(self.position(array, index)))

    def get(self, array: Array, index: Index) -> ir.Value:
        return self.emit(ir.Load, array.buffer.type, self.place(array, index))

    def update(self, op: str, array: Array, index: Index, operand: ir.Value | int) -> ir.Value:
        dtype = array.buffer.type.dtype
        return self.emit(ir.Atomic, dtype, op, self.place(array, index), self.cast(self.constant(operand), dtype))

    def prepare(self, array: Array, index: Index, grid: Grid) -> None:
        """For a write, once the pointers above it are active."""
        if array.pool and not array.pool.flags:
            self.provide(array.pool, index, grid)

    def provide(self, pool: Pool, index: Index, grid: Grid) -> None:
        """One of the lanes that miss a page gets it a slot. The others wait for it only because they are in lockstep.

        That holds, since threads never share a loop that uses the result of an atomic like these.
        """
        self.demands[pool][self.runs] += 1
        page = self.coarser(index, grid, pool.table.grid)
        with self.when(self.all_of([self.apply("eq", self.get(pool.table, page), 0), self.is_inside(index, grid)])):
            self.prepare(pool.table, page, pool.table.grid)
            with self.when(self.apply("eq", self.update("max", pool.table, page, 1), 0)):
                wanted = self.plus(self.emit(ir.Atomic, i32, "add", ir.Place(pool.count), self.constant(1)), 1)
                self.require(self.apply("lt", wanted, last := self.last_slot(pool)), "mem.capacity", pool.exhausted)
                self.emit(ir.Store, self.place(pool.table, page), slot := self.apply("min", wanted, last))
                for axis, at in enumerate(page):
                    self.store(pool.owners, at, slot, axis)
