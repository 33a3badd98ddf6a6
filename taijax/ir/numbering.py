"""Tells when two integers are the same, however they have been passed around."""

from __future__ import annotations

from collections.abc import Hashable

from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, walk


class Numbering:
    """Scalars that are both in scope, and have one number, have one value. It sees through the locals of a block."""

    def __init__(self, block: ir.Block) -> None:
        assigned = {s.place.root for s in accesses(block) if not isinstance(s, ir.Load)}
        declarations = (s for s in walk(block) if isinstance(s, ir.Declare))
        self.constants: dict[ir.Root, ir.Value] = {s.var: s.value for s in declarations if s.var not in assigned}
        self.numbers: dict[Hashable, int] = {}
        self.found: dict[tuple[ir.Value, int], int] = {}

    def of(self, value: ir.Value, component: int = 0) -> int:
        if (key := (value, component % value.type.size)) not in self.found:
            self.found[key] = self.find(*key)
        return self.found[key]

    def find(self, value: ir.Value, component: int) -> int:
        form: Hashable = value, component
        match value:
            case ir.Const():
                form = value.type, value.value
            case ir.Compose():
                return self.of(value.components[component])
            case ir.Extract(component=[ir.Const(value=at)]):
                return self.of(value.tensor, int(at))
            case ir.Load(place=ir.Place(root=var, component=[])) if var in self.constants:
                return self.of(self.constants[var], component)
            case ir.Load(place=ir.Place(root=var, component=[ir.Const(value=at)])) if var in self.constants:
                return self.of(self.constants[var], int(at))
            case ir.Apply(op="add" | "sub" | "mul") if not value.type.dtype.is_float:
                form = value.op, *(self.of(operand, component) for operand in value.operands)
        return self.numbers.setdefault(form, len(self.numbers))
