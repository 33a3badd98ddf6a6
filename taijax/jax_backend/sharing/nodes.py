"""The statements that a kernel has only once it is written for a team. Every worker runs all of the kernel."""

from __future__ import annotations

from dataclasses import dataclass

from taijax.ir import nodes as ir
from taijax.types.scalar import i32

WORKER, WORKERS = SEAT = ir.Argument(i32, "worker"), ir.Argument(i32, "workers")
"""Its first arguments. Worker zero is the *leader*."""

FLAGS = ir.Buffer("flags", i32, (0,))
"""Counts the barriers that each worker has reached."""

FLAG_SPACING = 32  # So that no two share a cache line.


@dataclass(frozen=True, eq=False)
class Shared(ir.For):
    """A parallel loop whose first axis is cut into chunks, which are dealt to the workers in turn."""

    extents: tuple[int | None, ...]
    """Where one is given, no lane may point past it, even if it is masked off."""
    chunk: ir.Index
    chunks: int
    is_per_worker: bool = False
    """There are that many for each worker, since nothing depends on where they are cut."""

    @property
    def is_for_leader(self) -> bool:
        return self.chunks == 1 and not self.is_per_worker


@dataclass(frozen=True, eq=False)
class Merge(Shared):
    """Adds up partial sums. It has no source of its own."""


@dataclass(frozen=True, eq=False)
class Barrier(ir.Statement):
    """Waits for all the workers."""

    roots: tuple[ir.Root, ...]
    """What may be written on either side of it."""


@dataclass(frozen=True, eq=False)
class Partial(ir.Buffer):
    """What each chunk has to add to a box of some buffer. Its first index tells apart copies that have margins."""


@dataclass(frozen=True, eq=False)
class Check(ir.Statement):
    """The fault, if there is one, of a write that has been sent to a `Partial` instead."""

    place: ir.Place
