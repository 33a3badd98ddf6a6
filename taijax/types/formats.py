"""`ti.Format`, and what each format keeps in a texel."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

from taijax.errors import TaichiValueError
from taijax.types.compound import Type, shaped
from taijax.types.scalar import ScalarType, f16, f32, i8, i16, i32, u8, u16, u32


class Format(enum.Enum):
    """Channels, the bits of each, and a suffix: `u`, `i` or `f` for the type, or none for a fraction from 0 to 1."""

    unknown = 0
    r8, rg8, rgba8, rgba8srgb, bgra8, bgra8srgb = range(1, 7)
    r8u, rg8u, rgba8u = range(7, 10)
    r8i, rg8i, rgba8i = range(10, 13)
    r16, rg16, rgb16, rgba16 = range(13, 17)
    r16u, rg16u, rgb16u, rgba16u = range(17, 21)
    r16i, rg16i, rgb16i, rgba16i = range(21, 25)
    r16f, rg16f, rgb16f, rgba16f = range(25, 29)
    r32u, rg32u, rgb32u, rgba32u = range(29, 33)
    r32i, rg32i, rgb32i, rgba32i = range(33, 37)
    r32f, rg32f, rgb32f, rgba32f = range(37, 41)
    depth16, depth24stencil8, depth32f = range(41, 44)


class Texel(NamedTuple):
    channels: str
    """In the order of a GPU's memory, such as "bgra". Ours is always that of "rgba"."""
    dtype: ScalarType
    is_normalised: bool
    is_srgb: bool

    @property
    def type(self) -> Type:
        return shaped((len(self.channels),) if len(self.channels) > 1 else (), self.dtype)


_NAME = re.compile(r"([rgba]+)(\d+)(u|i|f|srgb|)")
_DTYPES = {str(dtype): dtype for dtype in (u8, u16, u32, i8, i16, i32, f16, f32)}


def texel_of(fmt: object) -> Texel:
    if not isinstance(fmt, Format):
        raise TaichiValueError(f"a texture's format is a ti.Format, such as ti.Format.rgba8, not {fmt!r}")
    if not (parts := _NAME.fullmatch(fmt.name)):
        raise TaichiValueError(f"a texture cannot have {fmt}; only formats of colours are supported [texture.create]")
    channels, bits, suffix = parts.groups()
    is_normalised = suffix in ("", "srgb")
    return Texel(channels, _DTYPES[("u" if is_normalised else suffix) + bits], is_normalised, suffix == "srgb")
