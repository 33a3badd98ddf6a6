"""Text, in the font that comes with Pillow."""

from __future__ import annotations

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from taijax.display.arguments import Array

# Taichi's size is the height of a line, and Pillow's is that of an em.
_EMS_PER_LINE = 1.13
_LARGEST_SIZE = 2048


@functools.lru_cache(32)
def _font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(min(size, _LARGEST_SIZE) / _EMS_PER_LINE)


@functools.lru_cache(256)
def coverage(line: str, size: float, room: tuple[int, int]) -> Array:
    """How much of each pixel a line of text covers, cut off at the width and height of `room`."""
    font = _font(size)
    line = " ".join(line.splitlines())[: int(8 * room[0] / size) + 1]  # No letter is narrower than size / 8.
    if size < 18:
        line = line.replace(" ", "  ")  # This font's spaces are too narrow to see in small text.
    image = Image.new("L", (min(int(font.getlength(line)) + 1, room[0]), min(int(size * 1.2) + 1, room[1])))
    ImageDraw.Draw(image).text((0, round(size * 0.8)), line, fill=255, font=font, anchor="ls")
    return np.rot90(np.asarray(image, np.float32) / 255, -1)[..., None]
