"""Between what a texel keeps and the four `f32` channels that a kernel sees."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from taijax.frontend.expr import Expr, lower
from taijax.frontend.intrinsics import max, min, round, select
from taijax.types.formats import Texel
from taijax.types.scalar import ScalarType, f32

_MISSING = (0.0, 0.0, 0.0, 1.0)


def single(value: Any) -> Expr:
    """As `f32`, whatever `default_fp` is."""
    return Expr(lower(value, f32))


def decode(kept: Expr, texel: Texel) -> Expr:
    """Only the channels that the format has [texture.format]."""
    channels = single(kept)
    if texel.is_normalised:
        channels /= texel.dtype.highest
    return _on_colours(_from_srgb, channels) if texel.is_srgb else channels


def completed(channels: Expr) -> Expr:
    """[texture.channels]"""
    present = channels._components()
    return single([*present, *_MISSING[len(present) :]])


def encode(rgba: Expr, texel: Texel) -> Expr:
    """[texture.store]"""
    channels = single(rgba[: texel.type.size] if texel.type.shape else rgba[0])
    if texel.dtype.is_float:
        return channels.cast(texel.dtype)
    if not texel.is_normalised:
        return _saturated(channels, texel.dtype)
    fractions = min(max(channels, 0), 1)  # A NaN becomes 0 [op.max].
    if texel.is_srgb:
        fractions = _on_colours(_to_srgb, fractions)
    return single(round(fractions * texel.dtype.highest)).cast(texel.dtype)


def _saturated(channels: Expr, dtype: ScalarType) -> Expr:
    too_large = np.float32(dtype.highest + 1)
    fitting = min(max(channels, 0), single(np.nextafter(too_large, np.float32(0))))
    if dtype.is_signed:  # Each side of 0 is clamped apart, so that a NaN becomes 0.
        fitting += max(min(channels, 0), dtype.lowest)
    return Expr(lower(select(channels >= single(too_large), Expr(lower(dtype.highest, dtype)), fitting.cast(dtype))))


def _on_colours(curve: Callable[[Expr], Any], rgba: Expr) -> Expr:
    return single([*curve(rgba[:3]), rgba[3]])


def _from_srgb(x: Expr) -> Any:
    return select(x <= single(0.04045), x / single(12.92), ((x + single(0.055)) / single(1.055)) ** single(2.4))


def _to_srgb(x: Expr) -> Any:
    return select(x <= single(0.0031308), x * single(12.92), single(1.055) * x ** single(1 / 2.4) - single(0.055))
