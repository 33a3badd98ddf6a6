"""Run-time values as Python objects, and the references that can be assigned to."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from taijax.errors import TaichiIndexError, TaichiSyntaxError, TaichiTypeError
from taijax.frontend import typed
from taijax.frontend.builder import current
from taijax.frontend.operand import Operand
from taijax.ir import nodes as ir
from taijax.ir.ops import ATOMIC_OPS
from taijax.types.compound import TensorType, Type, resolve_scalar
from taijax.types.scalar import ScalarType

NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_READ_ONLY = "this is read-only: copy an argument or a loop index into a variable to change it [var.read-only]"


def lower(value: Any, dtype: ScalarType | None = None) -> ir.Value:
    """The IR value of a number, a run-time value or nested sequences of them, as `dtype` if given.

    A literal of the same kind as `dtype` takes that type directly, without passing through the default.
    """
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Expr):
        lowered = value.value
    elif isinstance(value, int | float):
        direct = dtype and dtype.bits > 1 and dtype.is_float == isinstance(value, float)
        lowered = typed.literal(value, dtype if direct else None)
    elif isinstance(value, Operand | list | tuple):
        shape, scalars = flatten(value)
        if len(shape) > 2 or not scalars:
            raise TaichiTypeError(f"a vector or a matrix cannot have shape {shape}")
        lowered = typed.compose([lower(scalar, dtype) for scalar in scalars], shape)
    else:
        raise TaichiTypeError(f"a number, vector or matrix is needed here, not {type(value).__name__}")
    return typed.cast(lowered, dtype) if dtype else lowered


def flatten(value: Any) -> tuple[tuple[int, ...], list[Any]]:
    """The shape of nested sequences and tensors, and their scalars row by row."""
    if isinstance(value, np.ndarray):
        return value.shape, value.ravel().tolist()
    if isinstance(value, Operand):
        return value.get_shape(), value._components()
    if not isinstance(value, (list, tuple, range)):
        return (), [value]
    if all(isinstance(item, NUMBERS) for item in value):
        return (len(value),), list(value)
    rows = [flatten(row) for row in value]
    shapes = {shape for shape, _ in rows}
    if len(shapes) > 1:
        raise TaichiTypeError("the rows of a matrix must have the same length")
    return (len(rows), *max(shapes, default=())), [scalar for _, row in rows for scalar in row]


class Expr(Operand):
    """A scalar, vector or matrix that is known only when the kernel runs."""

    _precedence = 2
    __array_priority__ = 200  # Makes `np.float64(2) * expr` come to us.

    def __init__(self, value: ir.Value) -> None:
        self._value, self.type = value, value.type

    @property
    def value(self) -> ir.Value:
        return self._value

    @property
    def dtype(self) -> ScalarType:
        return self.type.dtype

    @classmethod
    def _apply(cls, op: str, *operands: Any) -> Expr:
        return Expr(typed.operate(op, *map(lower, operands)))

    @classmethod
    def _compose(cls, rows: list[Any]) -> Expr:
        return Expr(lower(rows))

    def get_shape(self) -> tuple[int, ...]:
        return self.type.shape

    def cast(self, dtype: object) -> Expr:
        return Expr(typed.cast(self.value, resolve_scalar(dtype)))

    def constant(self) -> ir.Scalar:
        value = self.value
        if not isinstance(value, ir.Const):
            raise TaichiTypeError(
                "a value known only at run time is used where Python needs one at compile time: "
                "in ti.static(), a list index or a plain Python function"
            )
        return value.value

    def __bool__(self) -> bool:
        return bool(self.constant())

    def __float__(self) -> float:
        return float(self.constant())

    def __index__(self) -> int:
        return int(Expr(typed.index(self.value)).constant())

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TaichiTypeError("NumPy cannot take a run-time value; use the function of the same name in `ti`")

    def __round__(self) -> Any:
        raise TaichiTypeError("round() cannot take a run-time value; use ti.round()")

    def __repr__(self) -> str:
        return f"<run-time {self.type}>"

    def __getitem__(self, key: Any) -> Expr:
        keys = subscripts(key)
        if len(keys) != self.ndim or not keys:
            raise TaichiIndexError(f"a value of type {self.type} takes {self.ndim} indices, not {len(keys)}")
        axes = [_sliced(extent, k) if isinstance(k, slice) else k for k, extent in zip(keys, self.type.shape)]
        shape = tuple(len(axis) for axis in axes if isinstance(axis, range | list))
        points = itertools.product(*(axis if isinstance(axis, range | list) else [axis] for axis in axes))
        parts = [self._component([lower(at) for at in point]) for point in points]
        return self._selection(parts, shape) if shape else parts[0]

    def _component(self, at: Sequence[ir.Value]) -> Expr:
        return Expr(typed.extract(self.value, at))

    def _selection(self, parts: list[Expr], shape: tuple[int, ...]) -> Expr:
        return Expr(typed.compose([part.value for part in parts], shape))

    def store(self, value: Any) -> None:
        raise TaichiSyntaxError(_READ_ONLY)

    def atomic(self, op: str, operand: Any, expected: Any = None) -> Expr:
        raise TaichiSyntaxError(_READ_ONLY)

    def fill(self, value: Any) -> None:
        self.store(value)


def _sliced(extent: int, key: slice) -> range:
    if any(bound is not None and operator.index(bound) < 0 for bound in (key.start, key.stop)):
        raise TaichiSyntaxError("in a kernel the bounds of a slice cannot be negative")
    if not (taken := range(extent)[key]):
        raise TaichiIndexError(f"this slice of {extent} components is empty")
    return taken


def subscripts(key: Any) -> list[Any]:
    """One entry for each axis: `x[I, k]` spreads the vector `I`, and `x[None]` has none."""
    keys = key if isinstance(key, tuple) else () if key is None else (key,)
    return [at for k in keys for at in (k if isinstance(k, Operand) and k.ndim else [k])]


class Reference(Expr):
    """Something that can be assigned to. Each use of its value reads it anew."""

    def __init__(self, kind: Type) -> None:
        self.type = kind

    def _selection(self, parts: list[Expr], shape: tuple[int, ...]) -> Expr:
        return Selection(parts, shape)

    def _fit(self, value: Any) -> ir.Value:
        return typed.convert(lower(value), self.type)

    def packed(self, bits: ir.Bits) -> Reference:
        """The same element of a field of words, for an access to some of its bits."""
        raise NotImplementedError


class PlaceReference(Reference):
    def __init__(self, place: ir.Place) -> None:
        super().__init__(place.type)
        self.place = place

    @property
    def value(self) -> ir.Value:
        return current().emit(ir.Load, self.type, self.place)

    def _component(self, at: Sequence[ir.Value]) -> Expr:
        return PlaceReference(ir.Place(self.place.root, self.place.index, typed.component(self.type, at)))

    def packed(self, bits: ir.Bits) -> Reference:
        return PlaceReference(replace(self.place, bits=bits))

    def store(self, value: Any) -> None:
        current().emit(ir.Store, self.place, self._fit(value))

    def atomic(self, op: str, operand: Any, expected: Any = None) -> Expr:
        value = self._fit(operand)
        if op == "sub":
            op, value = "add", typed.operate("neg", value)
        if not ATOMIC_OPS[op].admits(self.dtype):
            raise TaichiTypeError(f"a bitwise {op} takes integers, not {self.type}")
        if expected is not None and self.dtype.is_float:
            raise TaichiTypeError(f"atomic_cas takes integers, not {self.type}")
        condition = None if expected is None else self._fit(expected)
        return Expr(current().emit(ir.Atomic, self.type, op, self.place, value, condition))


class Selection(Reference):
    """A swizzle or a slice of a reference."""

    def __init__(self, parts: list[Expr], shape: tuple[int, ...]) -> None:
        super().__init__(TensorType(shape, parts[0].dtype))
        self.parts = parts

    @property
    def value(self) -> ir.Value:
        return typed.compose([part.value for part in self.parts], self.type.shape)

    def _component(self, at: Sequence[ir.Value]) -> Expr:
        if not all(isinstance(value, ir.Const) for value in at):
            return super()._component(at)  # It can only be read.
        indices = [Expr(value).__index__() for value in typed.component(self.type, at)]
        return self.parts[np.ravel_multi_index(indices, self.type.shape)]

    def store(self, value: Any) -> None:
        for part, scalar in zip(self.parts, Expr(self._fit(value))._components()):
            part.store(scalar)

    def atomic(self, op: str, operand: Any, expected: Any = None) -> Expr:
        columns = [Expr(self._fit(x))._components() for x in (operand, expected) if x is not None]
        old = [part.atomic(op, *row).value for part, *row in zip(self.parts, *columns)]
        return Expr(typed.compose(old, self.type.shape))


def declare(name: str, value: ir.Value) -> PlaceReference:
    var = ir.Var(name, value.type)
    current().emit(ir.Declare, var, value)
    return PlaceReference(ir.Place(var))


def argument(name: str, kind: Type) -> Expr:
    """A value whose scalars come with the launch."""
    scalars = [ir.Argument(kind.dtype, name) for _ in range(kind.size)]
    current().arguments += scalars
    return Expr(typed.compose(scalars, kind.shape) if kind.shape else scalars[0])


def element_index(rank: int, key: Any) -> tuple[ir.Value, ...]:
    keys = subscripts(tuple(key) if isinstance(key, list) else key)
    if any(isinstance(k, slice) for k in keys):
        raise TaichiSyntaxError("fields and ndarrays cannot be sliced")
    if len(keys) != rank:
        hint = "" if rank else "; write x[None]"
        raise TaichiIndexError(f"this has {rank} dimensions but got {len(keys)} indices{hint} [mem.index]")
    return tuple(typed.index(lower(k)) for k in keys)


def element(buffer: ir.Buffer, key: Any) -> PlaceReference:
    """`x[key]` for a field or an array argument."""
    current().buffers[buffer] = None
    return PlaceReference(ir.Place(buffer, element_index(len(buffer.offset), key)))
