"""A frame is a list of steps, which are painted only if somebody looks."""

from __future__ import annotations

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
        self._bytes = 0
        self._picture: Picture | None = None

    def add(self, step: Step, held_bytes: int = 0) -> None:
        self._steps.append(step)
        self._bytes += _BYTES_PER_STEP + held_bytes
        if self._bytes > _MOST_BYTES:
            if can_paint():
                self.picture()
            self._steps, self._bytes = [], 0

    def picture(self) -> Picture:
        if self._picture is None:
            require_painting()
            from taijax.display.painting.picture import Picture

            self._picture = Picture(self.size, self.background)
        steps, self._steps, self._bytes = self._steps, [], 0
        with np.errstate(all="ignore"):  # What is not finite is left out of the picture.
            for step in steps:
                step(self._picture)
        return self._picture

    def bytes(self) -> Array:
        """Red, green and blue, indexed [x, y] from the bottom left."""
        return self.picture().bytes(self._rounding)

    def save(self, file: StrPath) -> None:
        tools.imwrite(self.bytes(), file)
