"""`ti.tools`: images. Their first index is x, from the left, and their second is y, from the bottom."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.display.gui import GUI
from taijax.errors import TaichiRuntimeError, TaichiValueError, missing_names, user_facing

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def _pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise TaichiRuntimeError("image files need Pillow: install taijax with its `images` extra") from None
    return Image


def _pixels(img: Any) -> NDArray[Any]:
    pixels: NDArray[Any] = img if isinstance(img, np.ndarray) else img.to_numpy()
    if pixels.ndim not in (2, 3):
        raise TaichiValueError(f"an image has two axes and perhaps one of channels, not shape {pixels.shape}")
    return pixels


@user_facing
def imread(filename: str | os.PathLike[str], channels: int = 0) -> NDArray[np.uint8]:
    """Bytes of shape (width, height, channels). With `channels=0` there are as many as in the file."""
    if channels not in (0, *_MODES):
        raise TaichiValueError(f"an image has 1 to 4 channels, not {channels}")
    with _pillow().open(filename) as image:
        natural = image.mode if image.mode in _MODES.values() else "RGBA" if image.has_transparency_data else "RGB"
        return np.rot90(np.atleast_3d(image.convert(_MODES.get(channels, natural))), -1).copy()


@user_facing
def imwrite(img: Any, filename: str | os.PathLike[str]) -> None:
    """Save a grey, RGB or RGBA image. Floats run from 0 to 1, and unsigned integers over their whole range."""
    pixels = np.atleast_3d(_pixels(img))
    if pixels.dtype.kind not in "uf" or pixels.shape[2] not in (1, 3, 4):
        raise TaichiValueError(
            f"an image needs 1, 3 or 4 channels of floats or unsigned integers, not {pixels.shape[2]} of {pixels.dtype}"
        )
    if pixels.dtype.kind == "f":
        levels = np.nan_to_num(pixels).clip(0, 1) * 255
    else:
        levels = pixels >> 8 * (pixels.itemsize - 1)
    rows = np.rot90(levels.astype(np.uint8))
    _pillow().fromarray(rows[..., 0] if rows.shape[2] == 1 else rows).save(filename, quality=95, subsampling=0)


@user_facing
def imresize(img: Any, w: int, h: int | None = None) -> NDArray[Any]:
    """Scale to `w` by `h` pixels, or to a square, without blending."""
    pixels, sizes = _pixels(img), (w, w if h is None else h)
    if min(sizes) < 1:
        raise TaichiValueError(f"an image cannot have size {sizes}")
    for axis, size in enumerate(sizes):
        pixels = pixels.take(np.arange(size) * pixels.shape[axis] // size, axis)
    return pixels


@user_facing
def imshow(img: Any, title: str = "imshow") -> None:
    with GUI(title, _pixels(img).shape[:2]) as gui:
        gui.set_image(img)
        gui.show()


__getattr__ = missing_names("ti.tools", ["PLYWriter", "VideoManager", "write_vtk"])
