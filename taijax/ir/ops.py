"""The op table: the names and types of the scalar operations. Each backend has its own arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from taijax.types.scalar import ScalarType, u1


class Domain(Enum):
    ANY = "numbers"
    INTEGER = "integers"
    FLOAT = "floats"

    def admits(self, dtype: ScalarType) -> bool:
        return self is Domain.ANY or dtype.is_float == (self is Domain.FLOAT)


class Typing(Enum):
    SAME = auto()  # (T, ...) -> T
    COMPARE = auto()  # (T, T) -> u1
    SELECT = auto()  # (u1, T, T) -> T
    POWER = auto()  # (T, any integer type) -> T
    FIRST = auto()  # (T, any float type) -> T
    CONVERT = auto()  # T -> any type
    REINTERPRET = auto()  # T -> any type of the same width


@dataclass(frozen=True)
class Op:
    name: str
    arity: int
    domain: Domain = Domain.ANY
    typing: Typing = Typing.SAME
    ulps: int = 0
    """How far a float result may lie from the correctly rounded one, in units in the last place."""

    def accepts(self, operands: Sequence[ScalarType], result: ScalarType) -> bool:
        if len(operands) != self.arity or not self.domain.admits(operands[0]):
            return False
        match self.typing:
            case Typing.SAME:
                return all(dtype is result for dtype in operands)
            case Typing.COMPARE:
                return operands[0] is operands[1] and result is u1
            case Typing.SELECT:
                return list(operands) == [u1, result, result]
            case Typing.POWER:
                return operands[0] is result and not operands[1].is_float
            case Typing.FIRST:
                return operands[0] is result and operands[1].is_float
            case Typing.CONVERT:
                return True
            case Typing.REINTERPRET:
                return operands[0].bits == result.bits


OPS = {
    op.name: op
    for op in [
        *(Op(name, 1) for name in ("neg", "abs")),
        *(Op(name, 2) for name in ("add", "sub", "mul", "floordiv", "mod", "min", "max")),
        *(Op(name, 2, typing=Typing.COMPARE) for name in ("lt", "le", "gt", "ge", "eq", "ne")),
        *(Op(name, 1, Domain.INTEGER) for name in ("invert", "popcnt", "clz")),
        *(Op(name, 2, Domain.INTEGER) for name in ("and", "or", "xor", "shl", "shr", "raw_div", "raw_mod")),
        *(Op(name, 1, Domain.FLOAT) for name in ("floor", "ceil", "round")),
        *(Op(name, 1, Domain.FLOAT, ulps=4) for name in ("exp", "log", "sin", "cos", "tan", "asin", "acos")),
        Op("tanh", 1, Domain.FLOAT, ulps=8),
        Op("sqrt", 1, Domain.FLOAT, ulps=1),
        Op("div", 2, Domain.FLOAT, ulps=1),
        Op("atan2", 2, Domain.FLOAT, ulps=4),
        Op("pow", 2, Domain.FLOAT, ulps=4),
        Op("powi", 2, typing=Typing.POWER),
        Op("select", 3, typing=Typing.SELECT),
        Op("cast", 1, typing=Typing.CONVERT),
        Op("bit_cast", 1, typing=Typing.REINTERPRET),
        # A product that is zero if its first operand is, even where the second is infinite: a step of the chain rule.
        Op("scale", 2, Domain.FLOAT),
        # Its operand, as a constant.
        Op("detach", 1, Domain.FLOAT),
        # Zero, with the derivatives of its operand.
        Op("variation", 1, Domain.FLOAT),
        # Its first operand. Derivatives are those of the second, which is nearly equal, and are taken in its type.
        Op("graft", 2, Domain.FLOAT, Typing.FIRST),
    ]
}

ATOMIC_OPS = {
    **{name: OPS[name].domain for name in ("add", "mul", "min", "max", "and", "or", "xor")},
    "exchange": Domain.ANY,
}
"""What an `Atomic` may do. An exchange just stores; the rest are associative and commutative. `-=` adds a negation."""

ON_BITS = {"add": "xor", "mul": "and", "min": "and", "max": "or"}
"""What those come to on a u1."""

DIVISIONS = frozenset({"floordiv", "mod", "raw_div", "raw_mod"})
"""The ops for which an integer divisor of zero is undefined."""
