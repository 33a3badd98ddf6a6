"""Between numbers and their *codes*: unsigned integers of a few bits. Kernels and the host run the same lines."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

from taijax.runtime.quant.numbers import Number, bit_cast, cast, holder, like, maximum, minimum, nearest, ones, select
from taijax.types.quantised import QuantFixed, QuantFloat, QuantInt, QuantScalar
from taijax.types.scalar import f32, i32, i64, u32

_DIGITS, _BIAS, _SIGN = 23, 127, 31  # Of an f32.
_LARGEST_FINITE_EXPONENT = 254


class Codec:
    """One code holds a number for each of `kinds`. The code of zeros is zero."""

    def __init__(self, kinds: Sequence[QuantScalar], bits: int) -> None:
        self.kinds, self.bits, self.dtype = kinds, bits, holder(bits)

    def encode(self, values: Sequence[Number]) -> Number:
        raise NotImplementedError

    def decode(self, code: Number, member: int) -> Number:
        raise NotImplementedError


class Integer(Codec):
    """Two's complement [quant.int], so codes add up as their numbers do."""

    def __init__(self, kind: QuantInt | QuantFixed) -> None:
        super().__init__([kind], kind.bits)
        self.is_signed, self.compute = kind.signed, kind.compute

    def encode(self, values: Sequence[Number]) -> Number:
        code = cast(values[0], self.dtype)
        return code & like(code, ones(self.bits))

    def decode(self, code: Number, member: int) -> Number:
        spare = self.dtype.bits - self.bits
        if self.is_signed:
            code = cast(code << spare, i32 if self.dtype is u32 else i64) >> spare
        elif spare and self.dtype is u32:  # Processors convert a signed integer to a float more quickly.
            code = cast(code, i32)
        return cast(code, self.compute)


class FixedPoint(Integer):
    """[quant.fixed]"""

    def __init__(self, kind: QuantFixed) -> None:
        super().__init__(kind)
        self.scale = kind.scale

    def encode(self, values: Sequence[Number]) -> Number:
        steps = nearest(values[0] * like(values[0], 1 / self.scale))
        return super().encode([cast(steps, i32 if self.bits < 31 else i64)])

    def decode(self, code: Number, member: int) -> Number:
        steps = super().decode(code, member)
        return steps * like(steps, self.scale)


def _rebias(kind: QuantFloat) -> int:
    """How much larger an f32's exponent field is than that of the same number in this type."""
    return _BIAS - ones(kind.exp - 1)


def _with_sign(kind: QuantFloat, bits: Number, source: Number, start: int, end: int) -> Number:
    """Bit `start` of the source becomes bit `end`, if the type has a sign."""
    return bits | (source >> start & 1) << end if kind.signed else bits


class Float(Codec):
    """An f32 with shorter fields [quant.float]. A carry out of the digits rightly raises the exponent."""

    def __init__(self, kind: QuantFloat) -> None:
        super().__init__([kind], kind.exp + kind.frac)
        self.kind, self.dropped, self.sign = kind, _DIGITS - kind.digits, kind.exp + kind.digits
        self.origin = _rebias(kind) << kind.digits

    def encode(self, values: Sequence[Number]) -> Number:
        bits = bit_cast(values[0], u32)
        rounded = (bits & ones(_SIGN)) + (1 << self.dropped >> 1) >> self.dropped
        code = _with_sign(self.kind, minimum(rounded - self.origin, ones(self.sign)), bits, _SIGN, self.sign)
        return select(rounded >= self.origin + (1 << self.kind.digits), code, 0)

    def decode(self, code: Number, member: int) -> Number:
        bits = _with_sign(self.kind, (code & ones(self.sign)) + self.origin << self.dropped, code, self.sign, _SIGN)
        return bit_cast(select(code == 0, 0, bits), f32)


class SharedExponent(Codec):
    """The exponent of the largest, and then the digits of each, with the leading one among them [quant.shared]."""

    def __init__(self, kinds: Sequence[QuantFloat]) -> None:
        self.floats, self.exp, self.rebias = kinds, kinds[0].exp, _rebias(kinds[0])
        *self.starts, bits = itertools.accumulate((kind.frac for kind in kinds), initial=self.exp)
        super().__init__(kinds, bits)
        self.largest = min(ones(self.exp) + self.rebias, _LARGEST_FINITE_EXPONENT) << _DIGITS | ones(_DIGITS)

    def encode(self, values: Sequence[Number]) -> Number:
        patterns = [bit_cast(value, u32) for value in values]
        sizes = [minimum(bits & ones(_SIGN), self.largest) for bits in patterns]
        top = functools.reduce(maximum, sizes) >> _DIGITS
        parts = [cast(top - self.rebias, self.dtype)]
        for kind, start, bits, size in zip(self.floats, self.starts, patterns, sizes):
            aligned = (size & ones(_DIGITS) | 1 << _DIGITS) >> minimum(top - (size >> _DIGITS), 31)
            dropped = _DIGITS + 1 - kind.digits
            digits = minimum(aligned + (1 << dropped - 1) >> dropped, ones(kind.digits))
            digits = select(size >> _DIGITS == 0, 0, digits)
            parts.append(cast(_with_sign(kind, digits, bits, _SIGN, kind.digits), self.dtype) << start)
        return select(top > self.rebias, functools.reduce(operator.or_, parts), 0)

    def decode(self, code: Number, member: int) -> Number:
        kind, own = self.floats[member], cast(code >> self.starts[member], u32)
        digits = cast(own & ones(kind.digits), i32)
        power = (cast(code, i32) & ones(self.exp)) + (self.rebias - _BIAS - kind.digits + 1)
        size = bit_cast(cast(digits, f32), i32) + (power << _DIGITS)
        size = select((digits != 0) & (size >= 1 << _DIGITS), size, 0)
        return bit_cast(_with_sign(kind, cast(size, u32), own, kind.digits, _SIGN), f32)


def codec_of(kind: QuantScalar) -> Codec:
    match kind:
        case QuantInt():
            return Integer(kind)
        case QuantFixed():
            return FixedPoint(kind)
    return Float(kind)
