"""What a `for` can run over."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from taijax.errors import TaichiSyntaxError, TaichiTypeError
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, element
from taijax.frontend.matrix import Matrix
from taijax.frontend.operand import Operand
from taijax.ir import nodes as ir
from taijax.types.scalar import i32


class Box:
    """A range of indices along each axis."""

    @property
    def bounds(self) -> list[tuple[Any, Any]]:
        raise NotImplementedError


class ndrange(Box):
    """The product of ranges, each given by its end or as `(begin, end)`."""

    def __init__(self, *ranges: Any) -> None:
        self._bounds = [self._pair(given) for given in ranges]

    @staticmethod
    def _pair(given: Any) -> tuple[Any, Any]:
        is_pair = isinstance(given, list | tuple) or (isinstance(given, Operand) and given.ndim)
        pair = tuple(given) if is_pair else (0, given)
        if len(pair) != 2:
            raise TaichiSyntaxError("each argument of ti.ndrange is an end or a pair (begin, end)")
        if any(x.dtype.is_float if isinstance(x, Expr) else not hasattr(x, "__index__") for x in pair):
            raise TaichiTypeError("the bounds of ti.ndrange must be integers")
        return pair

    @property
    def bounds(self) -> list[tuple[Any, Any]]:
        return self._bounds

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(*(range(*pair) for pair in self.bounds))

    def grouped(self) -> grouped:
        return grouped(self)


class grouped:
    """The same indices as one vector."""

    def __init__(self, box: Box) -> None:
        if not isinstance(box, Box):
            raise TaichiTypeError(f"ti.grouped takes a field, an ndarray or a ti.ndrange, not {type(box).__name__}")
        self.box = box

    def __iter__(self) -> Iterator[Matrix]:
        return (Matrix._compose(list(point)) for point in ndrange(*self.box.bounds))


class ArrayParameter(Box):
    """An ndarray or a NumPy array, as the kernel that takes it sees it."""

    def __init__(self, buffer: ir.Buffer) -> None:
        self.buffer, self.element_shape, self.dtype = buffer, buffer.type.shape, buffer.type.dtype

    @property
    def shape(self) -> tuple[Expr, ...]:
        axes = range(len(self.buffer.offset))
        return tuple(Expr(current().emit(ir.Extent, i32, self.buffer, axis)) for axis in axes)

    @property
    def bounds(self) -> list[tuple[Any, Any]]:
        return [(0, extent) for extent in self.shape]

    def __getitem__(self, key: Any) -> Expr:
        return element(self.buffer, key)

    def __iter__(self) -> Any:
        raise TaichiSyntaxError("an ndarray cannot be unrolled at compile time")

    def __len__(self) -> int:
        raise TaichiTypeError("the length of an ndarray is known only at run time, as .shape[0]")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"in a kernel an ndarray has elements and a .shape, but no .{name}")

    def __repr__(self) -> str:
        return f"<ndarray {self.buffer.name}>"
