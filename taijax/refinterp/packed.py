"""Races on a word of quantised elements, each of which counts as a scalar of its own [quant.neighbours]."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from taijax.ir import nodes as ir
from taijax.refinterp.interpreter import Interpreter
from taijax.refinterp.races import Access, Races


def scalars_in(run: Interpreter, place: ir.Place, scalar: Hashable) -> list[Hashable]:
    return [(scalar, mask) for mask in run.scalars(place.bits.masks)] if place.bits else [scalar]


def noted(
    run: Interpreter, races: Races, s: ir.Access, scalar: Hashable, old: Any, new: Any
) -> tuple[Access, Access] | None:
    """`races.note`, for each element that the access is about."""
    if not (bits := s.place.bits):
        return races.note(s, scalar, old, new)
    if bits.stored:
        s, new = ir.Store(s.place, bits.stored, span=s.span), run.values[bits.stored][0]
    for mask in run.scalars(bits.masks):
        if type(mask) is type(old) is type(new) is int:  # The oracle may know only a range.
            codes = [(word & mask) // (mask & -mask) for word in (old, new)]
            if pair := races.note(s, (scalar, mask), *codes):
                return pair
    return None
