"""What a `for` can run over."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from taijax.errors import TaichiSyntaxError, TaichiTypeError
from taijax.frontend.expr import Expr, declare
from taijax.frontend.matrix import Matrix
from taijax.frontend.operand import Operand
from taijax.ir import nodes as ir
from taijax.ir.sparse import Node
from taijax.types.scalar import defaults


class Box:
    """A range of indices along each axis."""

    _can_be_inner = False
    """A loop over it may stand inside a run-time `if` or loop."""
    _node: Node | None = None
    """If it is sparse, a loop visits only the active cells of this."""

    def _box(self) -> list[tuple[Any, Any]]:
        raise NotImplementedError

    def _targets(self, indices: list[Expr]) -> list[Any]:
        """What the names of a `for` stand for in an iteration."""
        return list(indices)

    def _buffers(self) -> dict[str, ir.Buffer]:
        """Those of a field, each by what follows the field's name in its own."""
        return {}


class ndrange(Box):
    """The product of ranges, each given by its end or as `(begin, end)`. `axes` lists them, slowest first."""

    _can_be_inner = True

    def __init__(self, *ranges: Any, axes: Sequence[int] | None = None) -> None:
        self._bounds = [self._pair(given) for given in ranges]
        self.order = list(range(len(ranges)) if axes is None else axes)
        if sorted(self.order, key=str) != sorted(range(len(ranges)), key=str):
            raise TaichiSyntaxError(f"axes={axes} must name each of the {len(ranges)} ranges once, from 0")

    @staticmethod
    def _pair(given: Any) -> tuple[Any, Any]:
        is_pair = isinstance(given, list | tuple) or (isinstance(given, Operand) and given.ndim)
        pair = tuple(given) if is_pair else (0, given)
        if len(pair) != 2:
            raise TaichiSyntaxError("each argument of ti.ndrange is an end or a pair (begin, end)")
        if any(x.dtype.is_float if isinstance(x, Expr) else not hasattr(x, "__index__") for x in pair):
            raise TaichiTypeError("the bounds of ti.ndrange must be integers")
        return pair

    def _box(self) -> list[tuple[Any, Any]]:
        return self._bounds

    def _targets(self, indices: list[Expr]) -> list[Any]:
        """As in Taichi, they are variables."""
        return [declare("index", index.cast(defaults.integer).value) for index in indices]

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        ranges = [range(*self._bounds[axis]) for axis in self.order]
        strides = [math.prod(map(len, ranges[k + 1 :])) for k in range(len(ranges))]
        for number in range(math.prod(map(len, ranges))):  # `itertools.product` would first copy each range.
            point = {axis: at[number // stride % len(at)] for axis, at, stride in zip(self.order, ranges, strides)}
            yield tuple(point[axis] for axis in sorted(point))

    def grouped(self) -> grouped:
        return grouped(self)


class grouped:
    """The same indices as one vector."""

    def __init__(self, box: Box) -> None:
        if not isinstance(box, Box):
            raise TaichiTypeError(f"ti.grouped takes a field, an ndarray or a ti.ndrange, not {type(box).__name__}")
        self.box = box

    def __iter__(self) -> Iterator[Matrix]:
        if not isinstance(self.box, ndrange):
            raise TaichiSyntaxError("a loop over a field or an ndarray cannot be unrolled; use ti.ndrange")
        return (Matrix._compose(list(point)) for point in self.box)
