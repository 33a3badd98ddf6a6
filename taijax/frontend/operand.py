"""Operators and matrix methods, written once for run-time values and for Python-scope matrices."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from taijax.errors import TaichiSyntaxError, TaichiTypeError

_SWIZZLES = {
    "".join(letters[k] for k in positions): positions
    for letters in ("xyzw", "rgba", "stpq")
    for length in range(1, 5)
    for positions in itertools.product(range(4), repeat=length)
}

# What an op means on Python values alone: whatever it means to Python or NumPy.
HOST_OPS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("neg", "abs", "invert", "add", "sub", "mul", "floordiv")},
    **{name: getattr(operator, name) for name in ("mod", "pow", "xor", "lt", "le", "gt", "ge", "eq", "ne")},
    **{name: getattr(np, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "floor", "ceil")},
    **{name: getattr(np, f"arc{name[1:]}") for name in ("asin", "acos", "atan2")},
    "round": np.round,
    "div": operator.truediv,
    "matmul": operator.matmul,
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": np.fmin,
    "max": np.fmax,
    "select": np.where,
    "raw_div": lambda x, y: (x - np.fmod(x, y)) // y if np.result_type(x, y).kind != "f" else x / y,
    "raw_mod": np.fmod,
    "popcnt": np.bitwise_count,
}


def leader(values: Iterable[Any]) -> type[Operand] | None:
    """The class that computes with these values: a run-time one beats a matrix, which beats a number."""
    found = (leader(v) if isinstance(v, list | tuple) else type(v) for v in values)
    classes = [kind for kind in found if kind and issubclass(kind, Operand)]
    return max(classes, key=lambda kind: kind._precedence, default=None)


def apply(op: str, *operands: Any) -> Any:
    if kind := leader(operands):
        return kind._apply(op, *operands)
    result = HOST_OPS[op](*operands)
    return result.item() if isinstance(result, np.generic | np.ndarray) and not result.shape else result


def fold(op: str, values: Iterable[Any]) -> Any:
    return functools.reduce(functools.partial(apply, op), values)


def _binary(op: str) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    return lambda self, other: apply(op, self, other), lambda self, other: apply(op, other, self)


class Operand:
    """A subclass says how to apply an op, read a component and build a tensor."""

    _precedence: ClassVar[int]

    @classmethod
    def _apply(cls, op: str, *operands: Any) -> Any:
        raise NotImplementedError

    @classmethod
    def _compose(cls, rows: list[Any]) -> Any:
        raise NotImplementedError

    def get_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("sub")
    __mul__, __rmul__ = _binary("mul")
    __truediv__, __rtruediv__ = _binary("div")
    __floordiv__, __rfloordiv__ = _binary("floordiv")
    __mod__, __rmod__ = _binary("mod")
    __pow__, __rpow__ = _binary("pow")
    __matmul__, __rmatmul__ = _binary("matmul")
    __and__, __rand__ = _binary("and")
    __or__, __ror__ = _binary("or")
    __xor__, __rxor__ = _binary("xor")
    __lshift__, __rlshift__ = _binary("shl")
    __rshift__, __rrshift__ = _binary("shr")
    __lt__, __le__, __gt__, __ge__ = (_binary(op)[0] for op in ("lt", "le", "gt", "ge"))

    def __eq__(self, other: object) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else apply("eq", self, other)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if other is None or isinstance(other, str) else apply("ne", self, other)

    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return apply("neg", self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return apply("abs", self)

    def __invert__(self) -> Any:
        return apply("invert", self)

    # Shape and components

    @property
    def ndim(self) -> int:
        return len(self.get_shape())

    @property
    def n(self) -> int:
        if not self.ndim:
            raise TaichiTypeError("a vector or a matrix is needed here, not a scalar")
        return self.get_shape()[0]

    @property
    def m(self) -> int:
        return self.get_shape()[1] if self.ndim == 2 else 1

    def __len__(self) -> int:
        return self.n

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_list())

    def to_list(self) -> list[Any]:
        if self.ndim == 2:
            return [[self[i, j] for j in range(self.m)] for i in range(self.n)]
        return [self[i] for i in range(self.n)]

    def _like(self, rows: list[Any]) -> Any:
        return (leader(rows) or type(self))._compose(rows)

    def _components(self) -> list[Any]:
        return [self[at] for at in itertools.product(*map(range, self.get_shape()))] if self.ndim else [self]

    def _swizzle(self, name: str) -> int | list[int]:
        """The key for which `v.y` or `v.zx` is short."""
        if name not in _SWIZZLES:
            raise AttributeError(f"vectors, matrices and scalars have no attribute {name!r}")
        positions, shape = _SWIZZLES[name], self.get_shape()
        if len(shape) != 1 or max(positions) >= shape[0]:
            raise TaichiSyntaxError(f"a value of shape {shape} has no component .{name}")
        return list(positions) if len(name) > 1 else positions[0]

    def __getattr__(self, name: str) -> Any:
        return self[self._swizzle(name)]

    # Reductions

    def sum(self) -> Any:
        return fold("add", self._components())

    def min(self) -> Any:
        return fold("min", self._components())

    def max(self) -> Any:
        return fold("max", self._components())

    def any(self) -> Any:
        return (self != 0).max()

    def all(self) -> Any:
        return (self != 0).min()

    def norm_sqr(self) -> Any:
        return (self * self).sum()

    def norm(self, eps: Any = None) -> Any:
        return apply("sqrt", self.norm_sqr() if eps is None else self.norm_sqr() + eps)

    def norm_inv(self, eps: Any = None) -> Any:
        return 1 / self.norm(eps)

    def normalized(self, eps: Any = None) -> Any:
        self._require_vectors("normalized", self)
        return self * apply("div", np.float64(1), self.norm() if eps is None else self.norm() + eps)

    # Vectors

    def _require_vectors(self, method: str, other: Any, same_length: bool = True) -> Any:
        other = other if isinstance(other, Operand) else self._like(other)
        if self.ndim != 1 or other.ndim != 1 or (same_length and self.n != other.n):
            raise TaichiTypeError(f"{method}() cannot take shapes {self.get_shape()} and {other.get_shape()}")
        return other

    def dot(self, other: Any) -> Any:
        return (self * self._require_vectors("dot", other)).sum()

    def cross(self, other: Any) -> Any:
        a, b = self, self._require_vectors("cross", other)
        if a.n not in (2, 3):
            raise TaichiTypeError(f"cross() needs vectors of 2 or 3 components, not {a.n}")
        planes = [(0, 1)] if a.n == 2 else [(1, 2), (2, 0), (0, 1)]
        areas = [a[i] * b[j] - a[j] * b[i] for i, j in planes]
        return areas[0] if a.n == 2 else self._like(areas)

    def outer_product(self, other: Any) -> Any:
        columns = self._require_vectors("outer_product", other, same_length=False).to_list()
        return self._like([[x * y for y in columns] for x in self])

    # Matrices

    def _square_rows(self, method: str, largest: int | None = None) -> list[list[Any]]:
        if self.ndim != 2 or self.n != self.m or self.n > (largest or self.n):
            limit = f" of at most {largest} rows" if largest else ""
            raise TaichiTypeError(f"{method}() needs a square matrix{limit}, not shape {self.get_shape()}")
        return self.to_list()

    def transpose(self) -> Any:
        if self.ndim != 2:
            raise TaichiTypeError("only a matrix can be transposed; for two vectors see outer_product()")
        return self._like([list(column) for column in zip(*self)])

    def trace(self) -> Any:
        return fold("add", (row[i] for i, row in enumerate(self._square_rows("trace"))))

    def determinant(self) -> Any:
        return determinant(self._square_rows("determinant", 4))

    def inverse(self) -> Any:
        """The inverse of a matrix of up to 12x12. That of a singular one is not finite."""
        from taijax.frontend.inversion import inverse  # It builds on the subclasses of this class.

        return self._like(inverse(self._square_rows("inverse", 12)))

    def frobenius_inner(self, other: Any) -> Any:
        """The sum of the products of corresponding components."""
        other = self._like(list(other)) if isinstance(other, list | tuple) else other
        shape = other.get_shape() if isinstance(other, Operand) else np.shape(other)
        if not shape or shape != self.get_shape():
            raise TaichiTypeError(f"frobenius_inner() cannot take shapes {self.get_shape()} and {shape}")
        return (self * other).sum()


def cofactor(rows: list[list[Any]], i: int, j: int) -> Any:
    minor = determinant([row[:j] + row[j + 1 :] for row in rows[:i] + rows[i + 1 :]])
    return -minor if (i + j) % 2 else minor


def determinant(rows: list[list[Any]]) -> Any:
    if len(rows) <= 1:
        return rows[0][0] if rows else 1
    return fold("add", (entry * cofactor(rows, 0, j) for j, entry in enumerate(rows[0])))
