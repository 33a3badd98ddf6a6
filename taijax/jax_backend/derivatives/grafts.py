"""Reads each `graft` as a derivative does: as its second operand."""

from __future__ import annotations

from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.ir.editing import Rewriter
from taijax.jax_backend.derivatives.activity import Name, dependents, is_local
from taijax.types.scalar import ScalarType, f64


def with_grafts(kernel: ir.Kernel) -> ir.Kernel:
    """For a plain kernel. What follows from an f64 graft is computed in f64, since large terms cancel in it."""
    grafts = [s for s in walk(kernel.body) if isinstance(s, ir.Apply) and s.op == "graft"]
    wide = dependents(kernel.body, [s for s in grafts if s.operands[1].type is f64], is_local)
    return _Grafter(wide, is_derived=not grafts).kernel(kernel)


class _Grafter(Rewriter):
    def __init__(self, wide: set[Name], is_derived: bool) -> None:
        super().__init__()
        self.wide, self.is_derived = wide, is_derived

    def name(self, original: Name) -> Name:
        if isinstance(original, ir.Gap) and self.is_derived:
            return replace(original, value=original.value ** (2 / 3))
        found: Name = super().name(original)
        return found

    def dtype(self, name: Name) -> ScalarType:
        return f64 if name in self.wide else name.type.dtype

    def fitted(self, value: ir.Value, dtype: ScalarType) -> ir.Value:
        new: ir.Value = self.renamed(value)
        if not new.type.dtype.is_float or new.type.dtype is dtype:
            return new
        if isinstance(new, ir.Compose):
            return self.emit(ir.Compose, new.type.with_dtype(dtype), tuple(self.cast(x, dtype) for x in new.components))
        return self.cast(new, dtype)

    def statement(self, s: ir.Statement) -> None:
        match s:
            case ir.Apply(op="graft"):
                self.names[s] = self.fitted(s.operands[1], self.dtype(s))
            case ir.Apply() if not self.wide.isdisjoint(s.operands):
                # What has no slope, such as a comparison, is decided on values that are rounded as in the launch.
                values = tuple(self.fitted(x, f64 if s in self.wide else x.type.dtype) for x in s.operands)
                self.names[s] = self.emit(ir.Apply, self.dtype(s), s.op, values)
            case ir.Compose() if s in self.wide:
                components = tuple(self.fitted(x, f64) for x in s.components)
                self.names[s] = self.emit(ir.Compose, s.type.with_dtype(f64), components)
            case ir.Declare() if s.var in self.wide:
                self.names[s.var] = replace(s.var, type=s.var.type.with_dtype(f64))
                self.emit(ir.Declare, self.names[s.var], self.fitted(s.value, f64))
            case ir.Load():
                place = self.renamed(s.place)
                self.names[s] = self.emit(ir.Load, place.type, place)
            case ir.Store():
                self.emit(ir.Store, self.renamed(s.place), self.fitted(s.value, self.dtype(s.place.root)))
            case ir.Atomic() if s.type.dtype.is_float:
                place = self.renamed(s.place)
                self.emit(ir.Atomic, place.type, s.op, place, self.fitted(s.operand, place.type.dtype))
            case _:
                self.copy(s)
