"""What drawing calls are given, checked and copied: it is painted later, and by code that trusts its shape."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from taijax.errors import TaichiValueError
from taijax.runtime.texture import Texture

Array = NDArray[Any]
Color = tuple[float, float, float]


class Box(NamedTuple):
    """Pixels from the bottom left."""

    left: int
    bottom: int
    right: int
    top: int

    def __and__(self, other: Box) -> Box:
        left, bottom = max(self.left, other.left), max(self.bottom, other.bottom)
        return Box(left, bottom, max(left, min(self.right, other.right)), max(bottom, min(self.top, other.top)))

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x < self.right and self.bottom <= y < self.top


def rgb_to_hex(c: Any) -> Any:
    """Three channels from 0 to 1, or three arrays of them, as 0xRRGGBB."""
    red, green, blue = (np.clip(np.asarray(c[k]) * 255, 0, 255).astype(np.int32) for k in range(3))
    return red << 16 | green << 8 | blue


def hex_to_rgb(color: int) -> Color:
    return (color >> 16 & 255) / 255, (color >> 8 & 255) / 255, (color & 255) / 255


def numbers(data: Any, name: str, dtype: DTypeLike | None = None) -> Array:
    """A new array from a field, an ndarray, a vector or anything that NumPy takes."""
    is_new = hasattr(data, "to_numpy")
    try:
        array = np.asarray(data.to_numpy() if is_new else data)
    except ValueError:
        raise TaichiValueError(f"{name} must have rows of equal length") from None
    if array.dtype.kind not in "biuf":
        raise TaichiValueError(f"{name} must hold real numbers, not {array.dtype if array.ndim else repr(data)}")
    with np.errstate(all="ignore"):
        return array.astype(dtype or array.dtype, order="C", copy=not (is_new and array.flags.writeable))


def number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TaichiValueError(f"{name} must be a number, not {value!r}") from None


def hex_color(value: Any) -> int:
    try:
        return int(value) & 0xFFFFFF
    except (TypeError, ValueError, OverflowError):
        raise TaichiValueError(f"a colour must be an integer such as 0x068587, not {value!r}") from None


def point(value: Any, name: str) -> tuple[float, float]:
    try:
        return float(value[0]), float(value[1])
    except (TypeError, ValueError, LookupError):
        raise TaichiValueError(f"{name} must be a pair of numbers, not {value!r}") from None


def triple(value: Any, name: str) -> Color:
    """A fourth number, such as a colour's alpha, is dropped."""
    array = numbers(value, name, float).ravel()
    if len(array) not in (3, 4):
        raise TaichiValueError(f"{name} must be three numbers, not {value!r}")
    x, y, z = array[:3].tolist()
    return x, y, z


def vectors(data: Any, name: str, *lengths: int, count: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """A row for each of `count` vectors, which have one of the `lengths`."""
    array = numbers(data, name, dtype)
    if array.shape[2:] == (1,):
        array = array[..., 0]
    elif array.shape == (0,):
        array = array.reshape(0, lengths[0])
    if array.ndim != 2 or array.shape[1] not in lengths or count not in (None, len(array)):
        shapes = " or ".join(f"({'n' if count is None else count}, {length})" for length in lengths)
        raise TaichiValueError(f"{name} must have shape {shapes}, not {array.shape}")
    return array


def one_or_each(data: Any, name: str, count: int, dtype: DTypeLike) -> Array:
    """One number for all of `count` shapes, or one for each."""
    array = numbers(data, name, dtype)
    if array.shape not in ((), (count,), (count, 1)):
        raise TaichiValueError(f"{name} must be a number or have shape ({count},), not {array.shape}")
    return array.ravel()


def indices_into(data: Any, name: str, count: int) -> Array:
    array = numbers(data, name, np.int64).ravel()
    if len(array) and not 0 <= array.min() <= array.max() < count:
        raise TaichiValueError(f"{name} must be from 0 to {count - 1}, but run from {array.min()} to {array.max()}")
    return array


def image(data: Any) -> Array:
    """With shape (width, height, channels)."""
    array = _texels(data) if isinstance(data, Texture) else numbers(data, "an image")
    if array.ndim not in (2, 3) or not array.size or array.shape[2:] > (4,):
        raise TaichiValueError(f"an image has a width, a height and up to 4 channels, not shape {array.shape}")
    if array.dtype.kind not in "uf":
        raise TaichiValueError(f"an image must hold floats or unsigned integers, not {array.dtype}")
    return np.atleast_3d(array)


def _texels(texture: Texture) -> Array:
    """As in Taichi, a lone channel is red, not grey."""
    if texture.num_dims != 2:
        raise TaichiValueError(f"an image has a width and a height, unlike {texture!r}")
    texels = texture.to_numpy()
    return texels if texels.ndim == 3 else np.dstack([texels, np.zeros_like(texels)])
