"""Computes again the ordinary values that the way back needs."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.ir.editing import Rewriter
from taijax.jax_backend.derivatives.activity import Name
from taijax.jax_backend.plain.footprint import Footprints
from taijax.jax_backend.plain.outline import Outline
from taijax.jax_backend.routines import Stack
from taijax.types.scalar import i32


def is_register(root: ir.Root) -> bool:
    return isinstance(root, ir.Var) and not root.type.shape


class Replayer(Rewriter):
    """Copies the statements that are `kept`, with locals and indices of their own."""

    def __init__(self, footprints: Footprints, linear: set[Name]) -> None:
        super().__init__()
        self.footprints, self.outline, self.linear = footprints, footprints.outline, linear
        self.kept: Container[ir.Statement] = ()
        self.before: Callable[[ir.Statement], None] = lambda _: None
        """Is told of each write and loop, except those in the loops."""
        self.undone = {root for root, writes in self.outline.writes.items() if writes and self._is_reread(root)}
        """The buffers and tensors that the way back must restore as it goes."""
        self.stacks: ir.Block = []
        self.prologue: ir.Block = []
        self._hidden: dict[ir.Value, tuple[ir.Block, ir.Block]] = {}
        self._carriers: dict[ir.Value, ir.Var] = {}
        self._revealed: dict[tuple[ir.Value, int], ir.Value] = {}

    def _is_reread(self, root: ir.Root) -> bool:
        """Whether a loop that is run again reads it."""
        outline, is_own = self.outline, isinstance(root, ir.Buffer | Stack)
        loops = (loop for load in outline.loads[root] for loop in outline.loops(load) if isinstance(loop, ir.For))
        return not (root in self.linear or is_register(root)) and any(
            not (outline.is_defined_in(root, loop) or (loop.parallel and is_own)) for loop in loops
        )

    def is_linear(self, s: ir.Statement) -> bool:
        name = s.var if isinstance(s, ir.Declare) else s.place.root if isinstance(s, ir.Write) else s
        return name in self.linear

    def is_undone(self, s: ir.Statement) -> bool:
        return isinstance(s, ir.Write) and s.place.root in self.undone

    def needs(self, block: ir.Block) -> set[ir.Statement]:
        """What must be replayed for the way back through a block."""
        outline = Outline(block)
        wanted = [s for s in walk(block) if self.is_linear(s) or self.is_undone(s)]
        return {s for s in outline.slice(wanted, lambda s: outline.writes[s.place.root]) if not self.is_linear(s)}

    @contextmanager
    def setting(self, **attributes: Any) -> Iterator[None]:
        saved = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        yield
        vars(self).update(saved)

    def statement(self, s: ir.Statement) -> None:
        if s not in self.kept:
            return
        if isinstance(s, ir.Write | ir.For):
            self.before(s)
        if isinstance(s, ir.Declare):
            self.names[s.var] = replace(s.var)
        if isinstance(s, ir.For):
            self.names.update((index, replace(index)) for index in s.indices)
            with self.setting(before=lambda _: None):
                self.copy(s)
        else:
            self.copy(s)

    # The way back through a branch is another branch, which cannot see the values of the first.

    def hide(self, arm: ir.Block) -> None:
        self._hidden.update((s, (arm, self.prologue)) for s in arm if isinstance(s, ir.Value))

    def name(self, original: Any) -> Any:
        return self.visible(super().name(original))

    def visible(self, value: Any) -> Any:
        if value not in self._hidden:
            return value
        if (key := (value, id(self.block))) not in self._revealed:
            if isinstance(value, ir.Apply) and value.type is i32 and value.op in ("add", "sub", "mul"):
                # Computed anew, an index is still seen to be affine.
                self._revealed[key] = self.apply(value.op, *map(self.visible, value.operands))
            else:
                self._revealed[key] = self.load(self._carrier(value))
        return self._revealed[key]

    def _carrier(self, value: ir.Value) -> ir.Var:
        if value not in self._carriers:
            arm, prologue = self._hidden[value]
            with self.into(prologue):
                self._carriers[value] = self.declare("kept", self.zero(value.type))
            with self.into(arm):
                self.store(self._carriers[value], value)
        return self._carriers[value]
