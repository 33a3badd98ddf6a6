"""Forward mode: beside each statement that has a slope, one that does the same to tangents."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.editing import Writer, with_blocks
from taijax.jax_backend.derivatives.activity import Name, dependents, is_local
from taijax.jax_backend.derivatives.rules import RULES, Term


def with_tangents(body: ir.Block, tangents: Mapping[ir.Buffer, ir.Buffer]) -> ir.Block:
    """For the body of an ordered kernel. Its simple statements stay the same objects."""
    return _Lineariser(dependents(body, tangents, is_local), tangents).extended(body)


class _Lineariser(Writer):
    def __init__(self, active: set[Name], tangents: Mapping[ir.Buffer, ir.Buffer]) -> None:
        super().__init__()
        self.active = active
        self.roots: dict[ir.Root, ir.Root] = dict(tangents.items())
        self.values: dict[ir.Value, ir.Value] = {}

    def extended(self, block: ir.Block) -> ir.Block:
        with self.into([]) as both:
            for s in block:
                self.add(with_blocks(s, self.extended))
                self.span = s.span
                self.differentiate(s)
        return both

    def tangent(self, value: ir.Value) -> ir.Value:
        return self.values[value] if value in self.active else self.zero(value.type)

    def place(self, place: ir.Place) -> ir.Place:
        return replace(place, root=self.roots[place.root])

    def differentiate(self, s: ir.Statement) -> None:
        match s:
            case ir.Declare() if s.var in self.active:
                self.roots[s.var] = replace(s.var, name=f"d{s.var.name}")
                self.emit(ir.Declare, self.roots[s.var], self.tangent(s.value))
            case ir.Store() if s.place.root in self.active:
                self.emit(ir.Store, self.place(s.place), self.tangent(s.value))
            case ir.Atomic() if s.place.root in self.active and s.operand in self.active:
                self.emit(ir.Atomic, s.type, "add", self.place(s.place), self.tangent(s.operand))
            case ir.Load() if s in self.active:
                self.values[s] = self.emit(ir.Load, s.type, self.place(s.place))
            case ir.Compose() if s in self.active:
                self.values[s] = self.emit(ir.Compose, s.type, tuple(map(self.tangent, s.components)))
            case ir.Apply() if s in self.active:
                self.values[s] = self.chain(s)

    def chain(self, s: ir.Apply) -> ir.Value:
        terms = [Term(self, x) for x in (s, *s.operands)]
        rules = ((rule, x) for rule, x in zip(RULES[s.op], s.operands) if rule and x in self.active)
        return functools.reduce(Term.__add__, [rule(Term(self, self.values[x]), *terms) for rule, x in rules]).value
