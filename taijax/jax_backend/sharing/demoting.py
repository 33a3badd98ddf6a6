"""Each worker has its own locals. Those that only some workers assign must move to memory."""

from __future__ import annotations

from taijax.ir import nodes as ir
from taijax.ir.analysis import effects, parallel_loops
from taijax.ir.editing import Rewriter
from taijax.jax_backend.routines import Stack


def demoted(kernel: ir.Kernel) -> tuple[ir.Kernel, list[ir.Buffer]]:
    """Afterwards a statement at the top level changes buffers or locals, and never both. Also gives the new buffers."""
    writes = {s: {root for root in effects([s]).writes if not isinstance(root, Stack)} for s in kernel.body}
    loops = parallel_loops(kernel.body)
    moved = {root for s, roots in writes.items() for root in roots if isinstance(root, ir.Buffer) or s in loops}
    while more := set().union(*(roots - moved for roots in writes.values() if roots & moved)):
        moved |= more
    demoter = _Demoter(kernel)
    variables = [s.var for s in kernel.body if isinstance(s, ir.Declare) and s.var in moved]
    demoter.names.update((var, ir.Buffer(var.name, var.type, ())) for var in variables)
    buffers = [demoter.name(var) for var in variables]
    return demoter.kernel(kernel), buffers


class _Demoter(Rewriter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self.top = set(kernel.body)

    def statement(self, s: ir.Statement) -> None:
        if isinstance(s, ir.Declare) and s.var in self.names:
            self.store(self.name(s.var), self.name(s.value))
        elif isinstance(s, ir.Atomic) and s in self.top:  # The leader makes it, but all may want what it finds.
            found = self.emit(ir.Load, s.type, self.renamed(s.place))
            self.copy(s)
            self.names[s] = found
        else:
            self.copy(s)
