"""The transposes of simple linear statements.

A load becomes a sum, a sum becomes a load, and a store takes the adjoint and leaves zero.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace
from typing import NamedTuple

from taijax.ir import nodes as ir
from taijax.ir.analysis import operands
from taijax.jax_backend.derivatives.activity import Name, dependents
from taijax.jax_backend.derivatives.replay import Replayer
from taijax.jax_backend.plain.footprint import Footprints
from taijax.jax_backend.routines import Stack

_SINGULAR = frozenset({"div", "sqrt", "log", "pow", "powi", "asin", "acos"})


class Adjoint(NamedTuple):
    value: ir.Value
    sources: tuple[ir.Value, ...]
    """The adjoints of places and of selections that it comes from. If all are zero, nothing used its value."""
    is_suspect: bool = False
    """It has passed a slope that may be infinite."""


def _fresh(value: ir.Value) -> Adjoint:
    return Adjoint(value, (value,))


class Adjoints(Replayer):
    def __init__(self, footprints: Footprints, linear: set[Name]) -> None:
        super().__init__(footprints, linear)
        outline = self.outline
        uses = ((s, value) for s in outline.order for value in operands(s) if value in linear)
        self.crossing = {x for s, x in uses if outline.around[s] != outline.around[outline.definitions[x]]}
        """The values that are used inside a branch or a loop. Their adjoints need locals."""
        singular = [s for s in outline.order if isinstance(s, ir.Apply) and _may_be_infinite(s)]
        self.unbounded = dependents(outline.block, singular)
        self.cells: dict[Name, ir.Root] = {}
        self.sums: dict[ir.Value, Adjoint] = {}

    def open_cells(self, block: ir.Block) -> None:
        for s in block:
            if isinstance(s, ir.Declare) and s.var in self.linear:
                zero = self.zero(s.var.type.dtype if isinstance(s.var, Stack) else s.var.type)
                self.cells[s.var] = self.emit(ir.Declare, replace(s.var), zero).var
            elif isinstance(s, ir.Instruction) and s in self.crossing:
                self.cells[s] = self.declare("adjoint", self.zero(s.type))

    def _place(self, place: ir.Place) -> ir.Place:
        root = self.cells.get(place.root, place.root)
        return ir.Place(root, self.renamed(place.index), self.renamed(place.component))

    def _send(self, value: ir.Value, share: Adjoint) -> None:
        if value in self.crossing:
            self.emit(ir.Atomic, value.type, "add", ir.Place(self.cells[value]), self._cleared(share))
        elif earlier := self.sums.get(value):
            sources = tuple(dict.fromkeys(earlier.sources + share.sources))
            parts = [x if len(x.sources) == len(sources) else Adjoint(self._cleared(x), ()) for x in (earlier, share)]
            total = self.apply("add", *(part.value for part in parts))
            self.sums[value] = Adjoint(total, sources, any(part.is_suspect for part in parts))
        elif value in self.linear:
            self.sums[value] = share

    def transpose(self, s: ir.Statement, may_collide: bool) -> None:
        match s:
            case ir.Declare(value=ir.Compose() as tensor):
                for part, at in zip(tensor.components, itertools.product(*map(range, tensor.type.shape))):
                    self._send(part, _fresh(self.load(self.cells[s.var], *at)))
            case ir.Declare() if s.value in self.linear:
                self._send(s.value, _fresh(self.load(self.cells[s.var])))
            case ir.Store() if may_collide:
                place = self._place(s.place)
                self._send(s.value, _fresh(self.emit(ir.Atomic, place.type, "exchange", place, self.zero(place.type))))
            case ir.Store():
                place = self._place(s.place)
                self._send(s.value, _fresh(self.emit(ir.Load, place.type, place)))
                self.emit(ir.Store, place, self.zero(place.type))
            case ir.Atomic():
                self._send(s.operand, _fresh(self.emit(ir.Load, s.type, self._place(s.place))))
            case ir.Load() | ir.Apply():
                total = _fresh(self.load(self.cells[s])) if s in self.crossing else self.sums.pop(s, None)
                if total and isinstance(s, ir.Load):
                    self.emit(ir.Atomic, s.type, "add", self._place(s.place), self._cleared(total))
                elif total and isinstance(s, ir.Apply):
                    for position in (k for k, operand in enumerate(s.operands) if operand in self.linear):
                        self._send(s.operands[position], self._share(s, position, total))

    def _share(self, s: ir.Apply, position: int, total: Adjoint) -> Adjoint:
        match s.op, position:
            case ("add" | "variation", _) | ("sub", 0):
                return total
            case "neg" | "sub", _:
                return total._replace(value=self.apply("neg", total.value))
            case "cast", _:
                return total._replace(value=self.cast(total.value, s.operands[0].type.dtype))
            case "select", _:
                arms = [self._cleared(total) if position == arm else self.zero(s.type) for arm in (1, 2)]
                return _fresh(self.apply("select", self.name(s.operands[0]), *arms))
            case "mul" | "scale", _:
                slope = s.operands[1 - position]
                product = self.apply("mul", total.value, self.name(slope))
                return Adjoint(product, total.sources, total.is_suspect or slope in self.unbounded)
        raise TypeError(s)

    def _cleared(self, adjoint: Adjoint) -> ir.Value:
        """Where nothing used a value, as before a branch that was not taken, its slopes must leave no NaN."""
        value = adjoint.value
        if not adjoint.is_suspect:
            return value
        is_used = [self.apply("ne", source, self.zero(source.type)) for source in adjoint.sources]
        stays = functools.reduce(functools.partial(self.apply, "or"), [*is_used, self.apply("eq", value, value)])
        return self.apply("select", stays, value, self.zero(value.type))


def _may_be_infinite(s: ir.Apply) -> bool:
    """At ordinary operands."""
    last = s.operands[-1]
    return s.op in _SINGULAR and not (isinstance(last, ir.Const) and last.value > 0)
