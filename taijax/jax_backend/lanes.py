"""One scalar for each lane of a tile, and what is known about it before it is computed.

A value is *constant*, *uniform* (the same in all lanes), *affine* in a lane's position, or just varying.
Affine indices turn gathers into slices; intervals remove bounds checks and decide comparisons.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from taijax.ir.nodes import Scalar
from taijax.ir.ops import OPS, Typing
from taijax.jax_backend.lane_ops import Array, evaluate, is_concrete, namespace
from taijax.types.scalar import ScalarType, i32, u1, u32

Interval: TypeAlias = tuple[int, int]
Facts: TypeAlias = tuple[tuple["Lanes", int, int], ...]
"""Varying integers, each with an interval that it lies in."""

MOST_CASES, _MOST_FACTS = 4, 16
_COMPARISONS = frozenset(name for name, op in OPS.items() if op.typing is Typing.COMPARE)


class Ramp(NamedTuple):
    """`first + sum(stride * position)` over the axes of the tile."""

    first: Lanes
    strides: tuple[int, ...]

    @property
    def unit_axis(self) -> int | None:
        """The one axis that it follows, if it does so step for step."""
        return self.strides.index(1) if [stride for stride in self.strides if stride] == [1] else None


class Cases(NamedTuple):
    """A value that in each lane is one of a few ramps or uniform values, as a clamped or a wrapped index is."""

    number: int
    find: Callable[[], list[tuple[Lanes, Lanes]]]
    """Conditions and values, of which the first that holds counts. Nothing is computed until they are needed."""


def _operator(op: str) -> Callable[[Lanes, Lanes | int], Lanes]:
    return lambda x, y: apply(op, x, y if isinstance(y, Lanes) else _integer(y, x.dtype))


class Lanes:
    """`data` broadcasts to the tile's shape. An integer lies in `[low, high]` in every lane that is active."""

    __slots__ = ("cases", "data", "dtype", "high", "if_false", "if_true", "is_uniform", "known", "low", "ramp")

    def __init__(
        self, data: Array, dtype: ScalarType, interval: Interval | None = None, ramp: Ramp | None = None
    ) -> None:
        self.data, self.dtype, self.ramp, self.is_uniform = data, dtype, ramp, not data.shape
        self.cases: Cases | None = None
        self.if_true: Facts = ()
        self.if_false: Facts = ()
        if self.is_uniform and not dtype.is_float and is_concrete(data):
            interval = (int(data),) * 2
        self.low, self.high = interval or (dtype.lowest, dtype.highest)
        self.known = self.low if self.low == self.high else None
        """The value of a constant integer."""

    def within(self, low: int, high: int) -> Lanes:
        """The same value, from a caller that knows more about it."""
        narrower = Lanes(self.data, self.dtype, (max(low, self.low), min(high, self.high)), self.ramp)
        narrower.cases = self.cases
        return narrower

    def as_cases(self) -> Cases | None:
        return Cases(1, lambda: [(TRUE, self)]) if self.ramp or self.is_uniform else self.cases

    def equals(self, other: Lanes | int) -> Lanes:
        return apply("eq", self, other if isinstance(other, Lanes) else _integer(other, self.dtype))

    def any(self) -> Lanes:
        return self if self.is_uniform else Lanes(namespace(self.data).any(self.data), u1)

    def __invert__(self) -> Lanes:
        return apply("invert", self)

    __add__, __sub__, __mul__ = _operator("add"), _operator("sub"), _operator("mul")
    __floordiv__, __mod__ = _operator("floordiv"), _operator("mod")
    __and__, __or__ = _operator("and"), _operator("or")
    __lt__, __ge__ = _operator("lt"), _operator("ge")
    minimum, maximum = _operator("min"), _operator("max")


def constant(value: Scalar, dtype: ScalarType = i32) -> Lanes:
    return Lanes(dtype.numpy.type(value), dtype) if dtype.is_float else _integer(value, dtype)


@functools.lru_cache(maxsize=4096)
def _integer(value: int, dtype: ScalarType) -> Lanes:
    return Lanes(dtype.numpy.type(value), dtype)


TRUE, FALSE = constant(True, u1), constant(False, u1)


def select(condition: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return apply("select", condition, then, otherwise)


def apply(op: str, *operands: Lanes, result: ScalarType | None = None) -> Lanes:
    """`result` is needed only by conversions."""
    source = operands[0].dtype
    if not source.is_float and (same := _shortcut(op, *operands)):
        return same
    if op == "select" and operands[1].dtype is u1:  # Far quicker than a blend of bytes.
        condition, then, otherwise = operands
        return (condition & then) | (FALSE if otherwise is condition else ~condition & otherwise)
    if result is None:
        result = u1 if op in _COMPARISONS else operands[op == "select"].dtype
    interval = None if source.is_float or result.is_float else _interval(op, result, *operands)
    if interval and not result.lowest <= interval[0] <= interval[1] <= result.highest:
        interval = None  # It may wrap.
    if interval and interval[0] == interval[1]:
        return _integer(interval[0], result)
    if op in ("floordiv", "mod") and source is i32 and _needs_no_signs(*operands):
        data = evaluate(op, u32, u32, *[x.data.astype(np.uint32) for x in operands]).astype(np.int32)
    else:
        data = evaluate(op, result, source, *[x.data for x in operands])
    lanes = Lanes(data, result, interval)
    if result is i32 and data.shape:
        lanes.ramp = _ramp(op, *operands)
        lanes.cases = None if lanes.ramp else _cases(op, *operands)
    elif result is u1 and data.shape and not source.is_float:
        lanes.if_true, lanes.if_false = _facts(op, *operands)
    return lanes


def _needs_no_signs(x: Lanes, y: Lanes) -> bool:
    """A division by a varying number stays signed, since that can be done in floats."""
    return x.low >= 0 and y.low > 0 and (x.is_uniform or y.known is not None)


def _shortcut(op: str, x: Lanes, y: Lanes | None = None, z: Lanes | None = None) -> Lanes | None:
    """The operand that the op would give back."""
    if y is None or op in _COMPARISONS:
        return None
    if op == "select":
        return y if x.known == 1 or y is z else z if x.known == 0 else None
    for a, b in (x, y), (y, x):
        if (
            (op in ("add", "or", "xor") and b.known == 0)
            or (op == "mul" and b.known == 1)
            or (op == "and" and a.dtype is u1 and b.known == 1)
            or (op in ("and", "or") and a is b)
            or (op == "min" and a.high <= b.low)
            or (op == "max" and a.low >= b.high)
        ):
            return a
    unchanged = (op, y.known) in (("sub", 0), ("floordiv", 1)) or (op == "mod" and 0 <= x.low <= x.high < y.low)
    return x if unchanged else None


_MONOTONIC: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in ("neg", "add", "sub", "mul", "lt", "le", "gt", "ge")},
    "min": min,
    "max": max,
}


def _interval(op: str, result: ScalarType, *operands: Lanes) -> Interval | None:
    x, y = operands[0], operands[-1]
    if op == "sub" and x is y:
        return 0, 0
    function = _MONOTONIC.get(op)
    if op == "floordiv" and y.low > 0:
        function = operator.floordiv
    elif op == "shr" and 0 <= y.low <= y.high < result.bits:
        function = operator.rshift
    elif op == "cast":
        function = int
    elif result is u1 and op in ("and", "or", "invert"):
        function = operator.not_ if op == "invert" else _MONOTONIC["min" if op == "and" else "max"]
    if function:  # Monotonic in each operand, so the extremes are at the corners.
        if x.known is not None and y.known is not None:
            return (int(function(*[v.low for v in operands])),) * 2
        corners = list(itertools.starmap(function, itertools.product(*[(v.low, v.high) for v in operands])))
        return int(min(corners)), int(max(corners))
    if op == "select":
        return min(operands[1].low, y.low), max(operands[1].high, y.high)
    if op == "mod" and y.low > 0:
        return 0, y.high - 1
    if op == "and" and max(x.low, y.low) >= 0:
        return 0, min(v.high for v in operands if v.low >= 0)
    if op in ("eq", "ne") and (x.high < y.low or y.high < x.low):
        return (int(op == "ne"),) * 2
    return None


def _ramp(op: str, *operands: Lanes) -> Ramp | None:
    if op not in ("add", "sub", "mul") or not all(x.ramp or x.is_uniform for x in operands):
        return None
    x, y = operands
    left, right = (v.ramp.strides if v.ramp else () for v in operands)
    if op == "mul":
        factor = y.known if x.ramp else x.known
        if factor is None:
            return None
        strides = tuple(stride * factor for stride in left or right)
    else:
        strides = tuple(itertools.starmap(_MONOTONIC[op], itertools.zip_longest(left, right, fillvalue=0)))
    return Ramp(apply(op, *(v.ramp.first if v.ramp else v for v in operands)), strides)


def _cases(op: str, *operands: Lanes) -> Cases | None:
    if op not in ("select", "min", "max", "mod", "add", "sub"):
        return None
    x, y = operands[-2:]
    if not ((left := x.as_cases()) and (right := y.as_cases())):
        return None
    if op == "mod":
        if not (y.known and y.known > 0 and x.ramp) or len(laps := range(x.low // y.low, x.high // y.low + 1)) > 3:
            return None
        return Cases(len(laps), lambda: [(x >= max(x.low, k * y.low), x - i32.wrap(k * y.low)) for k in laps[::-1]])

    def combined() -> list[tuple[Lanes, Lanes]]:
        return [(a & b, apply(op, first, second)) for a, first in left.find() for b, second in right.find()]

    def either() -> list[tuple[Lanes, Lanes]]:
        is_left = operands[0] if op == "select" else x < y if op == "min" else x >= y
        return [*((is_left & holds, value) for holds, value in left.find()), *right.find()]

    is_sum = op in ("add", "sub")
    number = left.number * right.number if is_sum else left.number + right.number
    return Cases(number, combined if is_sum else either) if number <= MOST_CASES else None


def _facts(op: str, x: Lanes, y: Lanes | None = None, *_: Lanes) -> tuple[Facts, Facts]:
    """What follows from a condition where it is true, and where it is false."""
    if y is None:
        return (x.if_false, x.if_true) if op == "invert" else ((), ())
    if op == "and":
        return (x.if_true + y.if_true)[-_MOST_FACTS:], ()
    if op == "or":
        return (), (x.if_false + y.if_false)[-_MOST_FACTS:]
    if op not in ("lt", "le", "gt", "ge"):
        return (), ()

    def ordered(less: Lanes, more: Lanes, gap: int) -> Facts:
        bounds = (less, less.low, more.high - gap), (more, less.low + gap, more.high)
        return tuple(fact for fact in bounds if not fact[0].is_uniform)

    (less, more), is_strict = (x, y) if op[0] == "l" else (y, x), op[1] == "t"
    return ordered(less, more, is_strict), ordered(more, less, not is_strict)
