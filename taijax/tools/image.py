"""Images. Their first index is x, from the left, and their second is y, from the bottom."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.display.gui import GUI
from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.tools._common import StrPath, as_array, optional

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ALWAYS_RGB = (".bmp", ".jpg", ".jpeg")


def as_pixels(img: Any) -> NDArray[Any]:
    pixels = as_array(img)
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise TaichiValueError(f"an image has a width, a height and perhaps channels, not shape {pixels.shape}")
    return pixels


@user_facing
def imread(filename: StrPath, channels: int = 0) -> NDArray[np.uint8]:
    """Bytes of shape (width, height, channels). With `channels=0` there are as many as in the file."""
    if channels not in (0, *_MODES):
        raise TaichiValueError(f"an image has 1 to 4 channels, not {channels}")
    pillow = optional("PIL.Image", "images")
    try:
        with pillow.open(filename) as image:
            # A grey BMP is one with a palette, which Taichi expands to colours.
            is_grey = pillow.getmodebase(image.mode) == "L" and image.format != "BMP"
            mode = _MODES[channels or (1 if is_grey else 3) + image.has_transparency_data]
            # Pillow would clip 16-bit grey instead of scaling it.
            is_wide = image.mode.startswith("I;16")
            narrow = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if is_wide else image
            return np.rot90(np.atleast_3d(narrow.convert(mode)), -1).copy()
    except OSError as error:
        raise TaichiRuntimeError(f"cannot read the image {filename}: {error}") from None


@user_facing
def imwrite(img: Any, filename: StrPath) -> None:
    """Save a grey, RGB or RGBA image. Floats run from 0 to 1, and unsigned integers over their whole range."""
    pixels = np.atleast_3d(as_pixels(img))
    if pixels.dtype.kind not in "uf" or pixels.shape[2] not in (1, 3, 4):
        raise TaichiValueError(
            f"an image needs 1, 3 or 4 channels of floats or unsigned integers, not {pixels.shape[2]} of {pixels.dtype}"
        )
    rows = np.rot90(_levels(pixels))
    image = optional("PIL.Image", "images").fromarray(rows[..., 0] if rows.shape[2] == 1 else rows)
    if Path(filename).suffix.lower() in _ALWAYS_RGB:
        image = image.convert("RGB")
    try:
        image.save(filename, quality=95, subsampling=0)
    except (OSError, ValueError) as error:
        raise TaichiRuntimeError(f"cannot write the image {filename}: {error}") from None


def _levels(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels).clip(0, 1) * 255
    elif pixels.itemsize > 1:
        # Taichi's step is one less than a power of two, so the brightest values come out above 255.
        pixels = np.minimum(pixels // (np.iinfo(pixels.dtype).max >> 8), 255)
    return pixels.astype(np.uint8)


@user_facing
def imresize(img: Any, w: int, h: int | None = None) -> NDArray[Any]:
    """Scale to `w` by `h` pixels, or to a square, without blending."""
    pixels, sizes = as_pixels(img), (w, w if h is None else h)
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise TaichiValueError(f"an image cannot have size {sizes}")
    for axis, size in enumerate(sizes):
        # In floating point, so that a sample on the edge between two pixels falls as it does in Taichi.
        pixels = pixels.take((np.arange(size) * (pixels.shape[axis] / size)).astype(int), axis)
    return pixels


@user_facing
def imshow(img: Any, title: str = "imshow") -> None:
    with GUI(title, as_pixels(img).shape[:2]) as gui:
        gui.set_image(img)
        gui.show_until_closed()
