"""Calls to machine code that taijax has not compiled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from taijax.ir import nodes as ir
from taijax.types.compound import Type


class Parameter(NamedTuple):
    type: Type
    is_pointer: bool
    """To its scalars, row by row, which the function may change. If not, it is a scalar that is passed by value."""


@dataclass(frozen=True, eq=False)
class Function:
    """A C function that returns nothing."""

    name: str
    parameters: tuple[Parameter, ...]
    address: int


@dataclass(frozen=True, eq=False)
class Call(ir.Instruction):
    """Its operands are the scalars of each parameter in turn. Only `Output`s use its value."""

    operands: tuple[ir.Value, ...]
    function: Function


@dataclass(frozen=True, eq=False)
class Output(ir.Instruction):
    """What a call, its one operand, has left of one of its own operands."""

    operands: tuple[ir.Value, ...]
    position: int
