"""A frame is a list of steps, which are painted only if somebody looks."""

from __future__ import annotations

import io
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from taijax import tools
from taijax.display.arguments import Array, Color
from taijax.tools._common import StrPath, optional

if TYPE_CHECKING:
    from taijax.display.painting.picture import Picture

Step = Callable[["Picture"], None]

_LIBRARIES = ("numba", "PIL")
# A program may draw for ever and never show. Its steps are painted when they hold about this much memory.
_MOST_BYTES, _BYTES_PER_STEP = 1 << 28, 600
_NUMBERS_PER_RUN = 1 << 10


def can_paint() -> bool:
    return all(map(find_spec, _LIBRARIES))


def require_painting() -> None:
    for library in _LIBRARIES:
        optional(library, "pictures")


class Frame:
    """`rounding` is added to a level from 0 to 255 before it is cut to a byte."""

    def __init__(self, size: tuple[int, int], background: Color, rounding: float = 0.0) -> None:
        self.size, self.background, self._rounding = size, background, rounding
        self._steps: list[Step] = []
        self._shapes: list[float] | None = None
        self._bytes = 0
        self._picture: Picture | None = None

    def add(self, step: Step, held_bytes: int = 0) -> None:
        if self._bytes > _MOST_BYTES:
            if can_paint():
                self.picture()
            self._take_steps()
        self._steps.append(step)
        self._bytes += _BYTES_PER_STEP + held_bytes
        self._shapes = None

    def add_shape(
        self,
        corners: int,
        color: int,
        radius: float,
        x: float,
        y: float,
        x2: float = 0,
        y2: float = 0,
        x3: float = 0,
        y3: float = 0,
    ) -> None:
        """One circle, line or triangle. Programs draw these by the thousand, so a run of them shares a step."""
        shapes = self._shapes
        if shapes is None or len(shapes) > _NUMBERS_PER_RUN:
            shapes = []
            self.add(lambda picture: picture.assorted(shapes), 16 * _NUMBERS_PER_RUN)
            self._shapes = shapes
        shapes += corners, color, radius, x, y, x2, y2, x3, y3

    def _take_steps(self) -> list[Step]:
        steps, self._steps, self._bytes, self._shapes = self._steps, [], 0, None
        return steps

    def picture(self) -> Picture:
        if self._picture is None:
            require_painting()
            from taijax.display.painting.picture import Picture

            self._picture = Picture(self.size, self.background)
        with np.errstate(all="ignore"):  # What is not finite is left out of the picture.
            for step in self._take_steps():
                step(self._picture)
        return self._picture

    def rows(self) -> Array:
        """RGBA bytes as screens and files have them: row by row from the top."""
        return self.picture().rows(self._rounding)

    def png(self) -> bytes:
        """Quick to make, and not the smallest."""
        pillow, file = optional("PIL.Image", "pictures"), io.BytesIO()
        pillow.fromarray(self.rows()).convert("RGB").save(file, "png", compress_level=1)
        return file.getvalue()

    def save(self, file: StrPath) -> None:
        tools.imwrite(np.rot90(self.rows()[..., :3], -1), file)
