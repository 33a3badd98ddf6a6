"""An element of a quantised vector or matrix field, in a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from taijax.frontend import typed
from taijax.frontend.expr import Expr, Reference, Selection, declare, lower
from taijax.ir import nodes as ir
from taijax.runtime.quant.elements import Element, Word, when
from taijax.runtime.quant.slots import Seat


class Components(Selection):
    def _selection(self, parts: list[Expr], shape: tuple[int, ...]) -> Expr:
        return Components(parts, shape)

    def _component(self, at: Sequence[ir.Value]) -> Expr:
        is_known = all(isinstance(value, ir.Const) for value in at)
        return super()._component(at) if is_known else _Chosen(self, typed.component(self.type, at))

    def store(self, value: Any) -> None:
        """Those that share a word are stored together."""
        changes: dict[Word, dict[Seat, Expr]] = {}
        for part, scalar in zip(self.parts, Expr(self._fit(value))._components()):
            if isinstance(part, Element):
                changes.setdefault(part.word, {})[part.seat] = scalar
            else:
                part.store(scalar)
        for word, values in changes.items():
            word.store(values)


class _Chosen(Reference):
    """A component whose index is known only at run time."""

    def __init__(self, whole: Components, at: Sequence[ir.Value]) -> None:
        super().__init__(whole.dtype)
        self.whole, self.at = whole, at

    @property
    def value(self) -> ir.Value:
        return self._found_by(lambda part: part).value

    def _found_by(self, access: Callable[[Expr], Any]) -> Expr:
        kind = self.whole.type
        numbers = typed.compose([lower(number + 1) for number in range(kind.size)], kind.shape)
        chosen = Expr(typed.extract(numbers, self.at))  # An index that is outside is then found as on any tensor.
        found = declare("found", lower(0, self.dtype))
        for number, part in enumerate(self.whole.parts):
            with when(chosen == number + 1):
                if (result := access(part)) is not None:
                    found.store(result)
        return Expr(found.value)

    def store(self, value: Any) -> None:
        scalar = Expr(self._fit(value))
        self._found_by(lambda part: part.store(scalar))

    def atomic(self, op: str, operand: Any, expected: Any = None) -> Expr:
        return self._found_by(lambda part: part.atomic(op, operand, expected))
