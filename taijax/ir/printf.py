"""How a kernel's `print` writes a scalar: as C's `printf` does."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from fractions import Fraction

from taijax.types.scalar import ScalarType, f64, u1

_SPEC = re.compile(r"([-+ #0]*)(\d{0,4})(?:\.(\d{0,4}))?[hl]*([diuoxXaAeEfFgG]?)")


@dataclass(frozen=True)
class Format:
    flags: str
    width: int
    digits: int | None
    kind: str

    @staticmethod
    def parse(spec: str, dtype: ScalarType) -> Format | None:
        """What is left out is taken from the type. None if the spec is not one of `printf`'s for that type."""
        kinds = "faAeEFgG" if dtype.is_float else "di" if dtype.is_signed else "uoxX" + "di" * (dtype is u1)
        found = _SPEC.fullmatch(spec)
        if not found or found[4] not in kinds:
            return None
        flags, width, digits, kind = found.groups()
        precision = int(digits or 0) if digits is not None else 12 if dtype is f64 else None
        return Format(flags, int(width or 0), precision, kind or kinds[0])

    def __repr__(self) -> str:
        return f"%{self.flags}{self.width or ''}{'' if self.digits is None else f'.{self.digits}'}{self.kind}"

    def __call__(self, value: float) -> str:
        is_integer = self.kind in "diuoxX"
        prefix, body = self._integer(abs(int(value))) if is_integer else self._real(abs(value))
        if value < 0 or (value == 0 and math.copysign(1, value) < 0):
            prefix = "-" + prefix
        elif self.kind not in "uoxX":
            prefix = ("+" if "+" in self.flags else " " if " " in self.flags else "") + prefix
        if self.kind.isupper():
            prefix, body = prefix.upper(), body.upper()
        if "-" in self.flags:
            return (prefix + body).ljust(self.width)
        if "0" in self.flags and (self.digits is None if is_integer else math.isfinite(value)):
            body = body.zfill(self.width - len(prefix))
        return (prefix + body).rjust(self.width)

    def _integer(self, size: int) -> tuple[str, str]:
        base = self.kind.lower() if self.kind in "oxX" else "d"
        body = format(size, base).lstrip("0").zfill(1 if self.digits is None else self.digits)
        if "#" in self.flags and base == "o" and not body.startswith("0"):
            body = "0" + body
        return "0x" * ("#" in self.flags and base == "x" and size > 0), body

    def _real(self, size: float) -> tuple[str, str]:
        if self.kind not in "aA" or not math.isfinite(size):
            kind = "f" if self.kind in "aA" else self.kind.lower()
            return "", format(size, f"{'#' * ('#' in self.flags)}.{6 if self.digits is None else self.digits}{kind}")
        mantissa, exponent = size.hex()[2:].split("p")
        whole, fraction = mantissa.split(".")
        if self.digits is None:
            fraction = fraction.rstrip("0")
        else:
            scaled = round(Fraction(int(whole + fraction, 16) * 16**self.digits, 16 ** len(fraction)))
            digits = format(scaled, f"0{self.digits + 1}x")
            whole, fraction = digits[0], digits[1:]
        return "0x", f"{whole}{'.' * bool(fraction or '#' in self.flags)}{fraction}p{exponent}"
