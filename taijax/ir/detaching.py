"""Stops derivatives from flowing out of some buffers."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.ir.editing import Rewriter


def detached(kernel: ir.Kernel, stops: Sequence[tuple[ir.Block, Collection[ir.Root]]]) -> ir.Kernel:
    """Each stop is a block of the kernel, and the buffers that are constants for the loads in it."""
    loads = {s for block, roots in stops for s in walk(block) if isinstance(s, ir.Load) and s.place.root in roots}
    return _Detacher(loads).kernel(kernel) if loads else kernel


class _Detacher(Rewriter):
    def __init__(self, loads: set[ir.Load]) -> None:
        super().__init__()
        self.loads = loads

    def statement(self, s: ir.Statement) -> None:
        self.copy(s)
        if isinstance(s, ir.Load) and s in self.loads and s.type.dtype.is_float:
            self.names[s] = self.apply("detach", self.names[s])
