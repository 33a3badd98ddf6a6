"""Images, and shapes of one colour.

Positions run from 0 to 1, radii are in pixels and colours are 0xRRGGBB. One radius or colour may serve all shapes.
"""

from __future__ import annotations

import math

import numpy as np

from taijax.display.arguments import Array
from taijax.display.painting.native import native


@native
def _between(low: float, high: float, size: int) -> tuple[int, int]:
    """The range of the indices from `low` to `high` that exist. NaN gives none."""
    if low <= high and high >= 0 and low < size:
        return math.ceil(low) if low > 0 else 0, int(high) + 1 if high < size else size
    return 0, 0


@native
def _channels(color: int) -> tuple[float, float, float]:
    return (color >> 16 & 255) * (1 / 255), (color >> 8 & 255) * (1 / 255), (color & 255) * (1 / 255)


@native
def _cover(pixels: Array, i: int, j: int, rgb: tuple[float, float, float], share: float) -> None:
    share = (share if share < 1 else 1.0) if share > 0 else 0.0
    x, y = np.uint64(i), np.uint64(j)  # Numba tests a signed index for being negative.
    for k in range(3):
        pixels[x, y, k] = pixels[x, y, k] * (1 - share) + rgb[k] * share


@native
def disc(pixels: Array, x: float, y: float, radius: float, color: int, sharpness: float) -> None:
    """The rim fades over one pixel, divided by `sharpness`. Pixels are sampled at their lower left corners."""
    width, height, _ = pixels.shape
    x, y, rgb = x * width, y * height, _channels(color)
    left, right = _between(x - radius, x + radius, width)
    bottom, top = _between(y - radius, y + radius, height)
    for i in range(left, right):
        for j in range(bottom, top):
            _cover(pixels, i, j, rgb, (radius - math.sqrt((i - x) * (i - x) + (j - y) * (j - y))) * sharpness)


@native
def discs(pixels: Array, centres: Array, radii: Array, colors: Array, sharpness: float) -> None:
    for n in range(len(centres)):
        radius, color = radii[min(n, len(radii) - 1)], colors[min(n, len(colors) - 1)]
        disc(pixels, np.float64(centres[n, 0]), np.float64(centres[n, 1]), radius, color, sharpness)


@native
def stroke(pixels: Array, x: float, y: float, to_x: float, to_y: float, radius: float, color: int) -> None:
    """A line with round ends, whose rim fades over one pixel."""
    width, height, _ = pixels.shape
    run, rise, rgb = (to_x - x) * width, (to_y - y) * height, _channels(color)
    x, y = x * width - 0.5, y * height - 0.5
    if not math.isfinite(run + rise):
        return
    inverse_square = 1 / (run * run + rise * rise + 1e-30)
    slope = rise / run if abs(run) > 1e-6 else 0.0
    reach = radius * math.sqrt(1 + slope * slope) if abs(run) > 1e-6 else math.inf
    left, right = _between(x + min(run, 0.0) - radius, x + max(run, 0.0) + radius, width)
    low, high = min(rise, 0.0) - radius, max(rise, 0.0) + radius
    for i in range(left, right):
        middle = (i - x) * slope
        bottom, top = _between(y + max(low, middle - reach), y + min(high, middle + reach), height)
        for j in range(bottom, top):
            along = min(max(((i - x) * run + (j - y) * rise) * inverse_square, 0.0), 1.0)
            dx, dy = i - x - along * run, j - y - along * rise
            _cover(pixels, i, j, rgb, radius - math.sqrt(dx * dx + dy * dy))


@native
def strokes(pixels: Array, starts: Array, ends: Array, radii: Array, colors: Array) -> None:
    for n in range(len(starts)):
        radius, color = radii[min(n, len(radii) - 1)], colors[min(n, len(colors) - 1)]
        stroke(pixels, starts[n, 0], starts[n, 1], ends[n, 0], ends[n, 1], radius, color)


@native
def triangle(pixels: Array, ax: float, ay: float, bx: float, by: float, cx: float, cy: float, color: int) -> None:
    width, height, _ = pixels.shape
    ax, bx, cx = ax * width - 0.5, bx * width - 0.5, cx * width - 0.5
    ay, by, cy = ay * height - 0.5, by * height - 0.5, cy * height - 0.5
    if not math.isfinite(ax + bx + cx + ay + by + cy):
        return
    left, right = _between(min(ax, bx, cx), max(ax, bx, cx), width)
    rgb = _channels(color)
    for i in range(left, right):
        low, high = math.inf, -math.inf
        for x, y, to_x, to_y in (ax, ay, bx, by), (bx, by, cx, cy), (cx, cy, ax, ay):
            if x != to_x and (i - x) * (i - to_x) <= 0:
                crossing = y + (to_y - y) * (i - x) / (to_x - x)
                low, high = min(low, crossing), max(high, crossing)
        bottom, top = _between(low, high, height)
        for j in range(bottom, top):
            pixels[i, j, 0], pixels[i, j, 1], pixels[i, j, 2] = rgb


@native
def triangles(pixels: Array, a: Array, b: Array, c: Array, colors: Array) -> None:
    for n in range(len(a)):
        triangle(pixels, a[n, 0], a[n, 1], b[n, 0], b[n, 1], c[n, 0], c[n, 1], colors[min(n, len(colors) - 1)])


@native
def copy_channels(source: Array, target: Array, missing: float) -> None:
    """Between arrays with a row for each pixel. One channel is grey, and otherwise absent ones are `missing`."""
    given, wanted = source.shape[1], target.shape[1]
    for n in range(len(source)):
        target[n, 0] = source[n, 0]
        target[n, 1] = source[n, 1] if given > 1 else source[n, 0]
        target[n, 2] = source[n, 2] if given > 2 else missing if given == 2 else source[n, 0]
        if wanted > 3:
            target[n, 3] = missing


@native
def stretch(source: Array, target: Array) -> None:
    """Bilinear, between RGB images."""
    (columns, rows, _), (width, height, _) = source.shape, target.shape
    for i in range(width):
        x = max((i + 0.5) * (columns / width) - 0.5, 0.0)
        left, right, across = source[int(x)], source[min(int(x) + 1, columns - 1)], x - int(x)
        for j in range(height):
            y = max((j + 0.5) * (rows / height) - 0.5, 0.0)
            below, above, up = int(y), min(int(y) + 1, rows - 1), y - int(y)
            for k in range(3):
                low = left[below, k] + (right[below, k] - left[below, k]) * across
                high = left[above, k] + (right[above, k] - left[above, k]) * across
                target[i, j, k] = low + (high - low) * up


@native
def quantise(levels: Array, out: Array, rounding: np.float32) -> None:
    for n in range(len(levels)):
        level = levels[n] * np.float32(255) + rounding
        out[n] = np.int32((level if level < 255 else np.float32(255)) if level > 0 else np.float32(0))
