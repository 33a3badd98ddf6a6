"""Images, and shapes of one colour.

Positions run from 0 to 1, radii are in pixels and colours are 0xRRGGBB. One radius or colour may serve all shapes.
"""

from __future__ import annotations

import math

import numpy as np

from taijax.display.arguments import Array
from taijax.display.painting.native import native

# Columns that are turned into rows together, so that both stay in the cache.
_BAND = 32


@native
def _between(low: float, high: float, size: int) -> tuple[int, int]:
    """The range of the indices from `low` to `high` that exist. NaN gives none."""
    if low <= high and high >= 0 and low < size:
        return math.ceil(low) if low > 0 else 0, int(high) + 1 if high < size else size
    return 0, 0


@native
def _channels(color: int) -> tuple[np.float32, np.float32, np.float32]:
    step = np.float32(1 / 255)
    return np.float32(color >> 16 & 255) * step, np.float32(color >> 8 & 255) * step, np.float32(color & 255) * step


@native
def _cover(pixels: Array, i: int, j: int, rgb: tuple[np.float32, ...], share: np.float32) -> None:
    # No share is skipped: at a small shape's rim that branch is unpredictable, and costs more than it saves.
    share = min(max(np.float32(0), share), np.float32(1))
    x, y = np.uint64(i), np.uint64(j)  # Numba would test signed indices for wrapping round.
    for k in range(3):
        pixels[x, y, k] = pixels[x, y, k] * (np.float32(1) - share) + rgb[k] * share


@native
def _disc(pixels: Array, x: float, y: float, radius: float, color: int, sharpness: float) -> None:
    """The rim fades over one pixel, divided by `sharpness`. Pixels are sampled at their lower left corners."""
    width, height, _ = pixels.shape
    x, y, rgb = x * width, y * height, _channels(color)
    left, right = _between(x - radius, x + radius, width)
    bottom, top = _between(y - radius, y + radius, height)
    for i in range(left, right):
        for j in range(bottom, top):
            dx, dy = np.float32(i - x), np.float32(j) - np.float32(y)
            _cover(pixels, i, j, rgb, (np.float32(radius) - np.sqrt(dx * dx + dy * dy)) * np.float32(sharpness))


@native
def discs(pixels: Array, centres: Array, radii: Array, colors: Array, sharpness: float) -> None:
    for n in range(len(centres)):
        radius, color = radii[min(n, len(radii) - 1)], colors[min(n, len(colors) - 1)]
        _disc(pixels, np.float64(centres[n, 0]), np.float64(centres[n, 1]), radius, color, sharpness)


@native
def _stroke(pixels: Array, x: float, y: float, to_x: float, to_y: float, radius: float, color: int) -> None:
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
            _cover(pixels, i, j, rgb, np.float32(radius - math.sqrt(dx * dx + dy * dy)))


@native
def strokes(pixels: Array, starts: Array, ends: Array, radii: Array, colors: Array) -> None:
    for n in range(len(starts)):
        radius, color = radii[min(n, len(radii) - 1)], colors[min(n, len(colors) - 1)]
        _stroke(pixels, starts[n, 0], starts[n, 1], ends[n, 0], ends[n, 1], radius, color)


@native
def _triangle(pixels: Array, ax: float, ay: float, bx: float, by: float, cx: float, cy: float, color: int) -> None:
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
        _triangle(pixels, a[n, 0], a[n, 1], b[n, 0], b[n, 1], c[n, 0], c[n, 1], colors[min(n, len(colors) - 1)])


@native
def assorted(pixels: Array, rows: Array) -> None:
    """Each row is one of `Frame.add_shape`."""
    for n in range(len(rows)):
        corners, color, radius = rows[n, 0], int(rows[n, 1]), rows[n, 2]
        if corners == 1:
            _disc(pixels, rows[n, 3], rows[n, 4], radius, color, 1.0)
        elif corners == 2:
            _stroke(pixels, rows[n, 3], rows[n, 4], rows[n, 5], rows[n, 6], radius, color)
        else:
            _triangle(pixels, rows[n, 3], rows[n, 4], rows[n, 5], rows[n, 6], rows[n, 7], rows[n, 8], color)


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
def quantise(columns: Array, rounding: np.float32) -> Array:
    """From columns of floats to rows of words, from the top, whose bytes are red, green, blue and 255."""
    width, height = len(columns), columns.shape[1] // 3
    rows, band = np.empty((height, width), np.uint32), np.empty((_BAND, 3 * height), np.uint8)
    for start in range(0, width, _BAND):
        count = min(_BAND, width - start)
        for i in range(count):
            for n in range(3 * height):
                level = columns[start + i, n] * np.float32(255) + rounding
                band[i, n] = np.int32((level if level < 255 else np.float32(255)) if level > 0 else np.float32(0))
        for j in range(height):
            row = rows[height - 1 - j, start:]
            for i in range(count):
                row[i] = band[i, 3 * j] | band[i, 3 * j + 1] << 8 | band[i, 3 * j + 2] << 16 | 255 << 24
    return rows
