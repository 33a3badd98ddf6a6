"""Types that a field stores in fewer bits than a kernel computes with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from taijax.types.base import DataType
from taijax.types.scalar import ScalarType


@dataclass(frozen=True)
class QuantInt(DataType):
    bits: int
    signed: bool
    compute: ScalarType

    def __repr__(self) -> str:
        return f"quant.int({self.bits}, signed={self.signed})"


@dataclass(frozen=True)
class QuantFixed(DataType):
    """An integer number of steps of size `scale`."""

    bits: int
    signed: bool
    compute: ScalarType
    scale: float

    def __repr__(self) -> str:
        return f"quant.fixed({self.bits}, signed={self.signed}, scale={self.scale})"


@dataclass(frozen=True)
class QuantFloat(DataType):
    exp: int
    frac: int
    """It counts the sign."""
    signed: bool
    compute: ScalarType

    @property
    def digits(self) -> int:
        return self.frac - self.signed

    def __repr__(self) -> str:
        return f"quant.float({self.exp}, {self.frac}, signed={self.signed})"


QuantScalar: TypeAlias = QuantInt | QuantFixed | QuantFloat
