"""What is done to a kernel just before it is vectorised, when nothing will differentiate it any more."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.analysis import operands, walk
from taijax.ir.editing import Rewriter, only
from taijax.jax_backend.blocks import in_blocks
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.plain.collapsing import collapsed, has_nest
from taijax.jax_backend.plain.scalarise import scalarised
from taijax.jax_backend.plain.slots import with_single_draws
from taijax.jax_backend.routines import without_routines


def prepared(kernel: ir.Kernel, layouts: Sequence[Layout] | None = None) -> ir.Kernel:
    """In blocks, and without routines. If its buffers' shapes are settled, nests are collapsed where that pays."""
    kernel = with_single_draws(_without_variations(in_blocks(without_routines(kernel))))
    if layouts is None or any(layout.is_padded for layout in layouts) or not any(map(has_nest, kernel.body)):
        return kernel
    shapes = {buffer: layout.shape for buffer, layout in zip(kernel.buffers, layouts)}
    plain = scalarised(kernel, shapes)
    return kernel if (flatter := collapsed(plain, shapes)) is plain else flatter


def _without_variations(kernel: ir.Kernel) -> ir.Kernel:
    """Drops the arithmetic that is there only for its derivatives."""
    if not any(isinstance(s, ir.Apply) and s.op == "variation" for s in walk(kernel.body)):
        return kernel
    kernel = _Folder().kernel(kernel)
    needed: set[object] = set(kernel.results)
    for s in reversed(list(walk(kernel.body))):
        if s in needed or not (isinstance(s, ir.Instruction) and s.type.dtype.is_float) or isinstance(s, ir.Access):
            needed.update((s, *operands(s)))
    return replace(kernel, body=only(needed, kernel.body))


class _Vanished(ir.Const):
    """A zero that comes from a `variation`, and is never multiplied by anything infinite."""


class _Folder(Rewriter):
    def statement(self, s: ir.Statement) -> None:
        if isinstance(s, ir.Apply) and (folded := self.folded(s, *map(self.name, s.operands))):
            self.names[s] = folded
        else:
            self.copy(s)

    def folded(self, s: ir.Apply, x: ir.Value, y: ir.Value | None = None, *_: ir.Value) -> ir.Value | None:
        if s.op == "graft":
            return x
        if s.type.shape:
            return None
        zero = _Vanished(s.type, 0.0)
        match s.op, x, y:
            case ("variation", _, _) | ("neg" | "cast" | "div", _Vanished(), _):
                return zero if s.type.dtype.is_float else None
            case ("mul" | "scale", _Vanished(), _) | ("mul" | "scale", _, _Vanished()):
                return zero
            case ("add" | "sub", ir.Const(value=0), _Vanished()) | ("add" | "sub", _Vanished(), ir.Const(value=0)):
                return zero
            case ("add" | "sub", _, _Vanished()) | ("mul" | "scale", _, ir.Const(value=1)):
                return x
            case ("add", _Vanished(), _) | ("mul", ir.Const(value=1), _):
                return y
        return None
