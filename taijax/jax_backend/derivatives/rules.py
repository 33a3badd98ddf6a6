"""The derivative of each op. The interpreter has its own, in `refinterp/calculus.py`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from taijax.ir import nodes as ir
from taijax.ir.editing import Writer
from taijax.types.scalar import ScalarType


def _operator(op: str, reflected: bool = False) -> Callable[[Term, Any], Term]:
    return lambda x, y: x.with_op(op, y, x) if reflected else x.with_op(op, x, y)


@dataclass(frozen=True)
class Term:
    """A scalar of the IR, on which Python's operators write more IR."""

    out: Writer
    value: ir.Value

    def _operand(self, operand: Term | float) -> ir.Value:
        return operand.value if isinstance(operand, Term) else ir.Const(self.value.type, operand)

    def with_op(self, op: str, *operands: Term | float) -> Term:
        return Term(self.out, self.out.apply(op, *map(self._operand, operands)))

    def to(self, op: str) -> Term:
        return self.with_op(op, self)

    def cast(self, dtype: ScalarType) -> Term:
        return Term(self.out, self.out.cast(self.value, dtype))

    def times(self, slope: Term) -> Term:
        """For a tangent. If that is zero the result is too, even where the slope is not finite."""
        return self.with_op("mul" if isinstance(slope.value, ir.Const) else "scale", self, slope)

    def where(self, condition: Term) -> Term:
        return self.with_op("select", condition, self, 0)

    def unless(self, condition: Term) -> Term:
        return self.with_op("select", condition, 0, self)

    def __neg__(self) -> Term:
        return self.to("neg")

    __add__, __sub__, __mul__, __truediv__ = _operator("add"), _operator("sub"), _operator("mul"), _operator("div")
    __rsub__, __rtruediv__ = _operator("sub", reflected=True), _operator("div", reflected=True)
    __lt__, __gt__, __or__ = _operator("lt"), _operator("gt"), _operator("or")
    equals, differs = _operator("eq"), _operator("ne")


Rule = Callable[..., Term]
"""From an operand's tangent, the result and the operands, to that operand's share of the result's tangent."""


def _choice(first_wins: Callable[[Term, Term], Term]) -> tuple[Rule, Rule]:
    """A tie goes to the second operand, and a NaN never wins."""
    return (
        lambda d, r, x, y: d.where(first_wins(x, y) | y.differs(y)),
        lambda d, r, x, y: d.unless(first_wins(x, y) | y.differs(y)),
    )


def _whole_power(d: Term, r: Term, x: Term, n: Term) -> Term:
    if isinstance(n.value, ir.Const):
        count = n.value.value
        lower = x.with_op("powi", x, Term(n.out, ir.Const(n.value.type, count - 1 if count else 0)))
        return d.times(lower * float(count))
    return d.times(n.cast(x.value.type.dtype).times(x.with_op("powi", x, n - 1)))


RULES: dict[str, tuple[Rule | None, ...]] = {
    "neg": (lambda d, r, x: -d,),
    "abs": (lambda d, r, x: d.where(x > 0) - d.where(x < 0),),
    "add": (lambda d, r, x, y: d, lambda d, r, x, y: d),
    "sub": (lambda d, r, x, y: d, lambda d, r, x, y: -d),
    "mul": (lambda d, r, x, y: d.times(y), lambda d, r, x, y: d.times(x)),
    "scale": (lambda d, r, x, y: d.times(y), lambda d, r, x, y: d.with_op("scale", x, d)),
    "div": (lambda d, r, x, y: d.times(1 / y), lambda d, r, x, y: d.times(-r * (1 / y))),
    "mod": (lambda d, r, x, y: d, lambda d, r, x, y: d.times(-x.with_op("floordiv", x, y))),
    "min": _choice(lambda x, y: x < y),
    "max": _choice(lambda x, y: x > y),
    "exp": (lambda d, r, x: d.times(r),),
    "log": (lambda d, r, x: d.times(1 / x),),
    "sqrt": (lambda d, r, x: d.times(0.5 / r),),
    "sin": (lambda d, r, x: d.times(x.to("cos")),),
    "cos": (lambda d, r, x: d.times(-x.to("sin")),),
    "tan": (lambda d, r, x: d.times(r * r + 1),),
    "tanh": (lambda d, r, x: d.times(1 - r * r),),
    "asin": (lambda d, r, x: d.times(1 / (1 - x * x).to("sqrt")),),
    "acos": (lambda d, r, x: d.times(-1 / (1 - x * x).to("sqrt")),),
    "atan2": (lambda d, r, y, x: d.times(x / (x * x + y * y)), lambda d, r, y, x: d.times(-y / (x * x + y * y))),
    "pow": (
        lambda d, r, x, y: d.times(y.times(x.with_op("pow", x, y - 1))),
        lambda d, r, x, y: d.times(r.times(x.to("log"))),
    ),
    "powi": (_whole_power, None),
    "select": (None, lambda d, r, c, x, y: d.where(c), lambda d, r, c, x, y: d.unless(c)),
    "cast": (lambda d, r, x: d.cast(r.value.type.dtype),),
    "variation": (lambda d, r, x: d,),
    "bit_cast": (lambda d, r, x: d,),
    "graft": (None, lambda d, r, x, y: r.with_op("graft", 0, d)),
}
"""For ops with a float result, a rule for each operand. The ops that are missing have no slope anywhere."""
