"""What the interpreter holds."""

from __future__ import annotations

from typing import Any, TypeAlias

from taijax.ir import nodes as ir

Components: TypeAlias = list[Any]
"""A value: its scalars, row by row. It is never changed in place."""

Position: TypeAlias = tuple[int, ...]
"""Of an element in its buffer, from zero. That of a local is empty."""

Jump: TypeAlias = ir.Break | ir.Continue | ir.Return | None


class Values(dict[ir.Value | ir.Var, Components]):
    """What each name holds now. No statement computes a constant, so it enters when first used."""

    def __missing__(self, name: ir.Value | ir.Var) -> Components:
        if not isinstance(name, ir.Const):
            raise KeyError(name)
        return self.setdefault(name, [name.value])
