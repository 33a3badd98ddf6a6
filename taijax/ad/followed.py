"""A scalar that Python has read from a field, so that `loss[None] /= n` inside a Tape is differentiated."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from typing import Any, TypeGuard

from taijax.runtime import program


def _operator(op: Callable[[Any, Any], Any], slopes: Callable[[Any, Any], tuple[float, float]]) -> tuple[Any, Any]:
    def apply(x: Any, y: Any) -> Any:
        if not (isinstance(x, int | float) and isinstance(y, int | float)):
            return NotImplemented
        result, operands = op(float(x), float(y)), zip((x, y), slopes(float(x), float(y)))
        scope: Any = program.current().session
        edges = [(operand, slope) for operand, slope in operands if is_followed(operand, scope)]
        return scope.follow(result, edges) if edges else result

    return apply, lambda x, y: apply(y, x)


def is_followed(value: object, scope: object) -> TypeGuard[Followed]:
    return isinstance(value, Followed) and value.follower() is scope


class Followed(float):
    """Its scope is told of each `+`, `-`, `*` and `/` that takes it. Anything else gives a plain float."""

    follower: weakref.ref[Any]
    flow: float
    """Its tangent or its adjoint."""

    def __new__(cls, value: float, follower: Any, flow: float = 0.0) -> Followed:
        followed = super().__new__(cls, value)
        followed.follower, followed.flow = weakref.ref(follower), flow
        return followed

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)

    def __neg__(self) -> Any:
        return self * -1

    __add__, __radd__ = _operator(operator.add, lambda x, y: (1, 1))
    __sub__, __rsub__ = _operator(operator.sub, lambda x, y: (1, -1))
    __mul__, __rmul__ = _operator(operator.mul, lambda x, y: (y, x))
    __truediv__, __rtruediv__ = _operator(operator.truediv, lambda x, y: (1 / y, -x / y / y))
