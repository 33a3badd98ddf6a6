"""Gives an order to the parallel loops whose derivatives depend on one.

Which iteration wins an `atomic_max`, or which slot it draws from a counter, must be the same on the way back.
"""

from __future__ import annotations

from collections.abc import Container

from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, used_values, walk
from taijax.ir.editing import Rewriter
from taijax.jax_backend.derivatives.activity import Name
from taijax.jax_backend.routines import Stack


def ordered(kernel: ir.Kernel, active: Container[Name]) -> ir.Kernel:
    """The atomics that are left give no result, and those that have a slope are sums."""
    return _Ordering(kernel, active).kernel(kernel)


class _Ordering(Rewriter):
    def __init__(self, kernel: ir.Kernel, active: Container[Name]) -> None:
        super().__init__()
        self.active, self.used = active, used_values(kernel)
        self.is_nested = False

    def takes_turns(self, s: ir.Statement) -> bool:
        return isinstance(s, ir.Atomic) and (s in self.used or (s.op != "add" and s.place.root in self.active))

    def is_ordered(self, loop: ir.For) -> bool:
        own = {s.var for s in walk(loop.body) if isinstance(s, ir.Declare)}
        tables = (s.place.root for s in accesses(loop.body) if not isinstance(s, ir.Load) and s.place.root.type.shape)
        shares_table = any(isinstance(x, ir.Var) and not isinstance(x, Stack) and x not in own for x in tables)
        return self.is_nested or shares_table or any(map(self.takes_turns, walk(loop.body)))

    def statement(self, s: ir.Statement) -> None:
        match s:
            case ir.For(parallel=True) if self.is_ordered(s):
                self.copy(s, parallel=False)
            case ir.While(outermost=True):
                outer, self.is_nested = self.is_nested, True
                self.copy(s, outermost=False)
                self.is_nested = outer
            case ir.Atomic() if self.takes_turns(s):
                place, operand = self.renamed(s.place), self.name(s.operand)
                old = self.names[s] = self.emit(ir.Load, s.type, place)
                new = operand if s.op == "exchange" else self.apply(s.op, old, operand)
                if s.expected:
                    new = self.apply("select", self.apply("eq", old, self.name(s.expected)), new, old)
                self.emit(ir.Store, place, new)
            case _:
                self.copy(s)
