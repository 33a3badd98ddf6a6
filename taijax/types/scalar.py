"""The scalar types and their promotion."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from taijax.errors import TaichiTypeError
from taijax.types.base import DataType


class ScalarType(DataType):
    """One of the twelve scalar types. It is also a tensor type of shape `()`, so code need not ask."""

    shape: tuple[int, ...] = ()
    size = 1

    def __init__(self, kind: str, bits: int) -> None:
        self.name, self.bits = f"{kind}{bits}", bits
        self.is_float, self.is_signed = kind == "f", kind != "u"
        self.numpy: np.dtype[Any] = np.dtype(bool if bits == 1 else f"{kind}{bits // 8}")
        self._struct = struct.Struct(self.numpy.char)
        # The range of an integer type.
        self.lowest = -(1 << bits - 1) if self.is_signed else 0
        self.highest = self.lowest + (1 << bits) - 1

    @property
    def dtype(self) -> ScalarType:
        return self

    def with_dtype(self, dtype: ScalarType) -> ScalarType:
        return dtype

    def wrap(self, integer: int) -> int:
        """The value of this integer type that has the same low bits."""
        if type(integer) is int and self.lowest <= integer <= self.highest:
            return integer
        return (integer - self.lowest) % (1 << self.bits) + self.lowest

    def round(self, real: Any) -> float:
        """The nearest value of this float type."""
        if type(real) is float and -65504 < real < 65504:  # No float type overflows, so NumPy is not needed.
            rounded: float = self._struct.unpack(self._struct.pack(real))[0]
            return rounded
        if abs(real) < 65504:  # Nor is its slow `errstate`.
            return float(self.numpy.type(real))
        with np.errstate(over="ignore"):
            return float(self.numpy.type(real))

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name  # Types are compared by identity, so copies and pickles are the original.

    to_string = __repr__


u1, u8, u16, u32, u64 = (ScalarType("u", bits) for bits in (1, 8, 16, 32, 64))
i8, i16, i32, i64 = (ScalarType("i", bits) for bits in (8, 16, 32, 64))
f16, f32, f64 = (ScalarType("f", bits) for bits in (16, 32, 64))
SCALAR_TYPES = (u1, u8, u16, u32, u64, i8, i16, i32, i64, f16, f32, f64)
_BY_NUMPY = {dtype.numpy: dtype for dtype in SCALAR_TYPES}


@dataclass
class Defaults:
    """What `int`, `float` and literals mean. `ti.init` sets it."""

    integer: ScalarType = i32
    real: ScalarType = f32

    @property
    def unsigned(self) -> ScalarType:
        return unsigned(self.integer)


defaults = Defaults()


def from_numpy(dtype: np.dtype[Any]) -> ScalarType:
    if dtype not in _BY_NUMPY:
        hint = "" if dtype.isnative else ", whose byte order is not this machine's; convert it with astype()"
        raise TaichiTypeError(f"kernels have no type for NumPy's {dtype}{hint}")
    return _BY_NUMPY[dtype]


def unsigned(dtype: ScalarType) -> ScalarType:
    """The unsigned integer type of the same width."""
    return next(other for other in SCALAR_TYPES if other.bits == dtype.bits)


def promote(left: ScalarType, right: ScalarType) -> ScalarType:
    """Float beats integer, then the wider wins, then the unsigned, then the right. `u1` ranks as `u8`."""
    return max(right, left, key=lambda dtype: (dtype.is_float, max(dtype.bits, 8), not dtype.is_signed))
