"""Rewrites routines as the loops and branches that the vectoriser knows. The interpreter runs them as they are."""

from __future__ import annotations

from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.ir.editing import with_blocks
from taijax.jax_backend.routines.recursion import Stack, as_state_machine
from taijax.jax_backend.routines.returns import without_returns

__all__ = ["Stack", "without_routines"]


def without_routines(kernel: ir.Kernel) -> ir.Kernel:
    if not any(isinstance(s, ir.Routine) for s in walk(kernel.body)):
        return kernel
    return replace(kernel, body=_outermost(without_returns(kernel.body)))


def _outermost(block: ir.Block) -> ir.Block:
    """Stacks are declared out here, so that all the trips and tiles of a loop reuse them."""
    rewritten: ir.Block = []
    for s in block:
        if isinstance(s, ir.While) and s.outermost:
            rewritten.append(replace(s, body=_outermost(s.body)))
            continue
        stacks: list[Stack] = []
        body = _without_recursion([s], stacks)
        rewritten += [ir.Declare(stack, ir.Const(stack.type.dtype, 0), span=s.span) for stack in stacks] + body
    return rewritten


def _without_recursion(block: ir.Block, stacks: list[Stack]) -> ir.Block:
    rewritten: ir.Block = []
    for s in block:
        if isinstance(s, ir.Routine):
            rewritten += as_state_machine(s, stacks)
        else:
            rewritten.append(with_blocks(s, lambda inner: _without_recursion(inner, stacks)))
    return rewritten
