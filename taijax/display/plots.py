"""Fields as colours and as arrows, for both kinds of window."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from taijax.display.arguments import Array, numbers
from taijax.errors import TaichiValueError
from taijax.tools._common import optional


def scalar_grid(data: Any, name: str) -> Array:
    return _grid(data, name, "(width, height)", ())


def vector_grid(data: Any, name: str) -> Array:
    return _grid(data, name, "(width, height, 2)", (2,))


def _grid(data: Any, name: str, wanted: str, element: tuple[int, ...]) -> Array:
    array = numbers(data, name, np.float32)
    if array.ndim < 2 or array.shape[2:] != element or not array.size:
        raise TaichiValueError(f"{name} must have shape {wanted}, not {array.shape}")
    return array


def spacing(value: Any) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise TaichiValueError(f"arrow_spacing must be a positive integer, not {value!r}")
    return int(value)


def resampled(values: Array, size: tuple[int, int]) -> Array:
    """Bilinear, with the corner values in the corner pixels."""
    for pixels in size:
        below, share = np.divmod(np.linspace(0, len(values) - 1, pixels), 1)
        low, high = (values.take(below.astype(int) + step, axis=0, mode="clip") for step in (0, 1))
        values = (low + (high - low) * share[:, None].astype(np.float32)).T
    return values


def colored(values: Array, color_map: str, normalize: bool) -> Array:
    color_maps = optional("matplotlib", "pictures").colormaps
    if color_map not in color_maps:
        raise TaichiValueError(f"Matplotlib has no colour map named {color_map!r}")
    if normalize:
        values = (values - values.min()) / (np.ptp(values) or 1)
    colors: Array = color_maps[color_map](values, bytes=True)
    return colors


def scaled(directions: Array, longest: float) -> Array:
    lengths = np.hypot(directions[..., 0], directions[..., 1])
    return directions * (longest / (float(lengths.max(initial=0, where=np.isfinite(lengths))) or 1))


def lattice(xs: Array, ys: Array) -> Array:
    return np.stack(np.meshgrid(xs, ys, indexing="ij"), axis=-1).reshape(-1, 2)


def arrows(tails: Array, directions: Array, tip_scale: float, angle: float) -> list[tuple[Array, Array]]:
    """The starts and ends of the shafts, and of the barbs on either side, which are `angle` degrees off."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    heads, turn = tails + directions, tip_scale * np.array([[cos, sin], [-sin, cos]])
    return [(tails, heads), (heads, heads - directions @ turn.T), (heads, heads - directions @ turn)]
