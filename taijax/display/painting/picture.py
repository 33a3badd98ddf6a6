"""Pixels, and all that can be painted on them."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np

from taijax.display.arguments import Array, Box, Color, hex_to_rgb
from taijax.display.painting import flat, lettering, solid

if TYPE_CHECKING:
    from taijax.display.ui.scene import View

_NONE = np.empty((0, 6))
_NO_DEPTHS = np.empty((0, 0), np.float32)
_WHITE = (1.0, 1.0, 1.0)
_VERTICES_AT_ONCE = 1 << 18


class Picture:
    """`pixels[x, y]` is red, green and blue, from the bottom left."""

    def __init__(self, size: tuple[int, int], background: Color) -> None:
        self.size, self._background = size, background

    @functools.cached_property
    def pixels(self) -> Array:
        pixels = np.empty((*self.size, 3), np.float32)
        pixels[0] = self._background
        pixels[1:] = pixels[0]  # NumPy copies whole columns far faster than triples.
        return pixels

    @functools.cached_property
    def depths(self) -> Array:
        return np.zeros(self.size, np.float32)

    def rgba(self) -> Array:
        return _with_channels(self.pixels, 4, missing=1.0)

    def rows(self, rounding: float) -> Array:
        return flat.quantise(self.pixels.reshape(self.size[0], -1), np.float32(rounding))[..., None].view(np.uint8)

    def image(self, image: Array) -> None:
        """Cover everything. The array may become the picture's own."""
        if image.dtype.kind == "u":
            image = np.divide(image, np.iinfo(image.dtype).max, dtype=np.float32)
        image = np.ascontiguousarray(image, np.float32)
        if image.shape[2] != 3:
            image = _with_channels(image, 3, missing=0.0)
        if image.shape[:2] == self.size:
            self.pixels = image
        else:
            self.pixels = np.empty((*self.size, 3), np.float32)
            flat.stretch(np.fmin(np.fmax(image, 0), 1), self.pixels)

    def discs(self, centres: Array, radii: Array, colors: Array, is_soft: bool = True) -> None:
        flat.discs(self.pixels, centres, radii, colors, 1.0 if is_soft else 1e9)

    def strokes(self, starts: Array, ends: Array, radii: Array, colors: Array) -> None:
        flat.strokes(self.pixels, starts, ends, radii, colors)

    def triangles(self, a: Array, b: Array, c: Array, colors: Array) -> None:
        flat.triangles(self.pixels, a, b, c, colors)

    def assorted(self, numbers: list[float]) -> None:
        flat.assorted(self.pixels, np.fromiter(numbers, float, len(numbers)).reshape(-1, 9))

    def box(self, box: Box, color: int, opacity: float = 1.0) -> None:
        area = self._area(box)
        area += (np.tile(np.array(hex_to_rgb(color), np.float32), (area.shape[1], 1)) - area) * opacity

    def text(self, line: str, left: float, top: float, size: float, color: int, within: Box | None = None) -> None:
        width, height = self.size
        if not (size >= 2 and -4 * width < left < width and 0 < top < height + size < 5 * height + 1000):
            return
        left, top = int(left), int(top)
        coverage = lettering.coverage(line, size, (width - min(left, 0), max(top, height)))
        whole = Box(left, top - coverage.shape[1], left + len(coverage), top)
        seen = whole & Box(0, 0, width, height) & (within or whole)
        area = self._area(seen)
        part = coverage[seen.left - left :, seen.bottom - whole.bottom :][: area.shape[0], : area.shape[1]]
        area += (np.array(hex_to_rgb(color), np.float32) - area) * part

    def _area(self, box: Box) -> Array:
        left, bottom, right, top = box & Box(0, 0, *self.size)
        return self.pixels[left:right, bottom:top]

    def unlit(self, points: Array, faces: Array, colors: Array, has_depth: bool) -> None:
        """Triangles between homogeneous points on the screen."""
        depths = self.depths if has_depth else _NO_DEPTHS
        solid.triangles(self.pixels, depths, points[None], faces, colors, (_NONE, _NONE), _WHITE, _NONE, False, False)

    def ribbons(self, points: Array, pairs: Array, colors: Array, width: float, has_depth: bool) -> None:
        """Lines with square ends between such points, `width` pixels wide at any distance."""
        starts, ends = points[pairs.T]
        along = ends[:, :2] * starts[:, 3:] - starts[:, :2] * ends[:, 3:]
        across = along[:, ::-1] * (-width / 2, width / 2) / np.hypot(*along.T)[:, None]
        corners = np.stack([starts, starts, ends, ends], axis=1)
        corners[..., :2] += across[:, None] * corners[..., 3:] * [[1], [-1], [1], [-1]]
        faces = 4 * np.arange(len(pairs))[:, None] + [0, 1, 2, 2, 1, 3]
        colors = colors[pairs.repeat(2)] if len(colors) > 1 else colors
        self.unlit(corners.reshape(-1, 4), faces.reshape(-1, 3), colors, has_depth)

    def mesh(
        self,
        view: View,
        surface: tuple[Array, Array],
        faces: Array,
        colors: Array,
        models: Array,
        two_sided: bool,
        wireframe: bool,
    ) -> None:
        """A copy for each matrix in `models`. As in Taichi, all are lit as if they stood where the original does."""
        step = _VERTICES_AT_ONCE // (len(surface[0]) + 1) + 1
        for start in range(0, len(models), step):
            points = view.project(surface[0], models[start : start + step])
            light = view.ambient, view.lights, two_sided
            solid.triangles(self.pixels, self.depths, points, faces, colors, surface, *light, wireframe)

    def spheres(self, view: View, centres: Array, radii: Array, colors: Array) -> None:
        lights = np.hstack([view.from_camera(view.lights[:, :3]), view.lights[:, 3:]])
        centres = view.from_camera(centres)
        solid.spheres(self.pixels, self.depths, centres, radii, colors, view.lens, view.zoom, view.ambient, lights)


def _with_channels(image: Array, count: int, missing: float) -> Array:
    result = np.empty((*image.shape[:2], count), np.float32)
    flat.copy_channels(image.reshape(-1, image.shape[2]), result.reshape(-1, count), missing)
    return result
