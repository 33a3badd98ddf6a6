"""The typing rules: from untyped operations on IR values to instructions with explicit casts."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from taijax.errors import TaichiIndexError, TaichiTypeError
from taijax.frontend.builder import current
from taijax.ir import nodes as ir
from taijax.ir.ops import OPS, Typing
from taijax.types.compound import Type, shaped, tensor
from taijax.types.scalar import ScalarType, defaults, f32, f64, i32, promote, u1

_SYMBOLS = {"and": "&", "or": "|", "xor": "^", "invert": "~", "shl": "<<", "shr": ">>"}
_SMALLEST_NORMAL = {f32: 2.0**-126, f64: 2.0**-1022}  # Taichi and XLA flush what is smaller, except in f16.


def literal(value: float, dtype: ScalarType | None = None) -> ir.Const:
    """A Python number as a constant, of the default type for its kind unless one is given."""
    if dtype is None:
        dtype = u1 if isinstance(value, bool) else defaults.integer if isinstance(value, int) else defaults.real
    if dtype.is_float:
        rounded = dtype.round(value)
        return ir.Const(dtype, rounded * 0.0 if abs(rounded) < _SMALLEST_NORMAL.get(dtype, 0) else rounded)
    if not dtype.lowest <= value <= dtype.highest:
        raise TaichiTypeError(
            f"the integer {value} does not fit in {dtype}; give it a type, as in ti.i64(...) [type.literal-range]"
        )
    return ir.Const(dtype, int(value))


def _apply(op: str, dtype: ScalarType, *operands: ir.Value) -> ir.Value:
    shapes = {operand.type.shape for operand in operands} - {()}
    if len(shapes) > 1:
        listed = " and ".join(str(operand.type.shape) for operand in operands if operand.type.shape)
        raise TaichiTypeError(f"shapes {listed} do not match; only scalars broadcast [tensor.componentwise]")
    return current().emit(ir.Apply, shaped(max(shapes, default=()), dtype), op, operands)


def cast(value: ir.Value, dtype: ScalarType) -> ir.Value:
    if value.type.dtype is dtype:
        return value
    if isinstance(value, ir.Const) and not value.type.dtype.is_float and 0 <= value.value < 128 and dtype is not u1:
        return literal(value.value, dtype)  # Exact in every type, and common enough to keep out of the IR.
    return _apply("cast", dtype, value)


def bit_cast(value: ir.Value, dtype: ScalarType) -> ir.Value:
    if value.type.dtype.bits != dtype.bits:
        raise TaichiTypeError(f"bit_cast cannot change the width, as from {value.type.dtype} to {dtype} [op.bit_cast]")
    return _apply("bit_cast", dtype, value)


def convert(value: ir.Value, target: Type) -> ir.Value:
    """The value as a place of type `target` takes it: cast, and repeated if it is a scalar."""
    if value.type.shape not in ((), target.shape):
        raise TaichiTypeError(f"a value of type {value.type} does not fit where {target} is expected")
    value = cast(value, target.dtype)
    return value if value.type == target else compose([value] * target.size, target.shape)


def common_dtype(values: Sequence[ir.Value]) -> ScalarType:
    return functools.reduce(promote, (value.type.dtype for value in values))


def truth(value: ir.Value) -> ir.Value:
    if value.type.dtype.is_float:
        raise TaichiTypeError(
            f"a condition must be an integer, not {value.type}; compare it, as in x != 0 [type.condition]"
        )
    return cast(value, u1)


def condition(value: ir.Value) -> ir.Value:
    if value.type.shape:
        raise TaichiTypeError(f"a condition must be a scalar, not {value.type}; use any() or all() [type.condition]")
    return truth(value)


def index(value: ir.Value) -> ir.Value:
    if value.type.shape or value.type.dtype.is_float:
        raise TaichiTypeError(f"an index must be an integer, not {value.type} [mem.index]")
    if isinstance(value, ir.Const):
        return ir.Const(i32, i32.wrap(int(value.value)))
    return cast(value, i32)


def operate(op: str, *operands: ir.Value) -> ir.Value:
    """An operator or a library function, after promoting its operands."""
    dtypes = [operand.type.dtype for operand in operands]
    if op == "matmul":
        return _matmul(*operands)
    if op == "select":
        dtype = common_dtype(operands[1:])
        return _apply(op, dtype, truth(operands[0]), *(cast(arm, dtype) for arm in operands[1:]))
    if op == "pow" and not dtypes[1].is_float:
        is_negative = isinstance(operands[1], ir.Const) and operands[1].value < 0
        if is_negative and not dtypes[0].is_float and not current().options.debug:  # Debug mode waits until it runs.
            raise TaichiTypeError("an integer cannot be raised to a negative power [op.negative-power]")
        return _apply("powi", dtypes[0], *operands)
    if op == "raw_div" and any(dtype.is_float for dtype in dtypes):
        op = "div"
    if op in ("div", "sqrt", "exp", "log", "atan2"):
        for_integers = f32 if op == "atan2" else defaults.real
        operands = tuple(x if x.type.dtype.is_float else cast(x, for_integers) for x in operands)
    dtype = common_dtype(operands)
    if not OPS[op].domain.admits(dtype):
        given = " and ".join(map(str, dtypes))
        raise TaichiTypeError(f"{_SYMBOLS.get(op, op)} takes {OPS[op].domain.value}, not {given} [op.domain]")
    if op in ("shl", "shr"):
        dtype = dtypes[0]
    return _apply(op, u1 if OPS[op].typing is Typing.COMPARE else dtype, *(cast(x, dtype) for x in operands))


def _matmul(left: ir.Value, right: ir.Value) -> ir.Value:
    a, b = left.type.shape, right.type.shape
    if not a or not b or a[-1] != b[0]:
        raise TaichiTypeError(f"@ cannot multiply {left.type} by {right.type} [tensor.product]")
    dtype = common_dtype([left, right])
    return current().emit(ir.MatMul, shaped(a[:-1] + b[1:], dtype), cast(left, dtype), cast(right, dtype))


def compose(scalars: Sequence[ir.Value], shape: tuple[int, ...]) -> ir.Value:
    dtype = common_dtype(scalars)
    return current().emit(ir.Compose, tensor(shape, dtype), tuple(cast(x, dtype) for x in scalars))


def component(kind: Type, at: Sequence[ir.Value]) -> tuple[ir.Value, ...]:
    """The checked indices of one of a tensor's scalars."""
    indices = tuple(map(index, at))
    for value, extent in zip(indices, kind.shape):
        if isinstance(value, ir.Const) and not 0 <= value.value < extent:
            raise TaichiIndexError(f"index {value.value} is outside a value of type {kind}")
    return indices


def extract(whole: ir.Value, at: Sequence[ir.Value]) -> ir.Value:
    indices = component(whole.type, at)
    known = [int(value.value) for value in indices if isinstance(value, ir.Const)]
    if isinstance(whole, ir.Compose) and len(known) == len(indices):
        return whole.components[np.ravel_multi_index(known, whole.type.shape)]
    return current().emit(ir.Extract, whole.type.dtype, whole, indices)
