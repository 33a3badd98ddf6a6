"""How the iterations of a parallel loop work together as threads.

In index order, each `block_dim` of them are a *block*, and each 32 of a block are a *warp*. The threads that are
*together* at a statement are those that reach it in the same trip of every loop around it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from taijax.ir import nodes as ir

WARP = 32

Scope: TypeAlias = Literal["warp", "block"]


@dataclass(frozen=True, eq=False)
class SharedArray(ir.Buffer):
    """Each block has its own. No launch is given one."""

    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Cooperation(ir.Statement):
    """A parallel loop that holds one is *cooperative*."""


@dataclass(frozen=True, eq=False)
class Share(Cooperation):
    """Declares a shared array. It stands directly in the loop's body."""

    array: SharedArray


@dataclass(frozen=True, eq=False)
class Meet(Cooperation):
    """It is undefined unless the threads of the scope are together here."""

    scope: Scope
    operands: tuple[ir.Value, ...]
    """For a warp, a u32 with a bit for each thread that must be."""


@dataclass(frozen=True, eq=False)
class Fence(Cooperation):
    """What the threads here have done to memory comes before all that the others of the scope do next."""

    scope: Scope | Literal["grid"]
    operands: tuple[ir.Value, ...]
    """A warp's may have a mask, and is then only among the threads that give the same one."""


@dataclass(frozen=True, eq=False)
class Collective(ir.Instruction, Cooperation):
    """A scalar from the first operands of the threads of a scope that are together."""

    operands: tuple[ir.Value, ...]


@dataclass(frozen=True, eq=False)
class Shuffle(Collective):
    """That of the thread whose number in the warp is the second operand, or zero if no such thread is here."""


@dataclass(frozen=True, eq=False)
class Reduce(Collective):
    """All of them, combined by an atomic op."""

    op: str
    scope: Scope


@dataclass(frozen=True, eq=False)
class Scan(Collective):
    """Those of the warp up to this thread's own, combined likewise."""

    op: str
