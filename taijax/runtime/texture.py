"""`ti.Texture`: an ndarray of texels with a format, and the ways to copy into it and out of it."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiRuntimeTypeError, TaichiSyntaxError, TaichiValueError, user_facing
from taijax.runtime import foreign, program
from taijax.runtime.container import Container
from taijax.runtime.conversion import library
from taijax.runtime.ndarray import ndarray
from taijax.runtime.values import as_shape
from taijax.types.annotations import require_texture_dimensions
from taijax.types.compound import Type
from taijax.types.formats import Format, texel_of


class Texture:
    """An image of 1, 2 or 3 dimensions, which kernels take as `ti.types.texture` or `ti.types.rw_texture`.

    `texels` is an ordinary ndarray of what is stored, indexed as kernels index the texture, with red first.
    """

    @user_facing
    def __init__(self, fmt: Format, arr_shape: Any) -> None:
        self.fmt, self._texel, self.shape = fmt, texel_of(fmt), as_shape(arr_shape)
        self.num_dims = len(self.shape)
        require_texture_dimensions(self.num_dims)
        self.texels = ndarray(self._texel.type, self.shape)

    @user_facing
    def _only_as_argument(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TaichiSyntaxError(
            "texels are read and written only in a kernel that takes the texture as an argument, "
            "annotated ti.types.texture(...) or ti.types.rw_texture(...)"
        )

    load = store = fetch = sample_lod = _only_as_argument

    def __repr__(self) -> str:
        return f"<Texture of {self.fmt}, shape {self.shape}>"

    # Texel by texel

    def to_numpy(self) -> NDArray[Any]:
        """What is stored, such as bytes for `rgba8`. Element `[x, y]` is texel `(x, y)`."""
        return self.texels.to_numpy()

    @user_facing
    def from_numpy(self, arr: Any) -> None:
        """The inverse of `to_numpy`."""
        dtype = (arr if foreign.is_jax(arr) else foreign.on_host(arr)).dtype
        if dtype.kind == "f" and not self._texel.dtype.is_float:  # Fractions would be truncated to zeros.
            raise TaichiValueError(
                f"{self.fmt} keeps {self._texel.dtype}, so it cannot be copied from {dtype}; "
                "a kernel's store() converts floats"
            )
        self.texels.from_numpy(arr)

    # In the order of a GPU's memory, where x changes fastest [texture.copy]

    @user_facing
    def from_field(self, field: Container) -> None:
        """Copy bytes, as Taichi does. So element `[y, x]` of a square field becomes texel `(x, y)`."""
        self._require_partner(field, may_be_larger=True)
        rows = _scalars_for(self.texels, _contents(field)).reshape(*self.shape[::-1], -1)
        self.texels.from_numpy(self._reordered(rows).reshape(self.shape + self._texel.type.shape))

    @user_facing
    def to_field(self, field: Container) -> None:
        """The inverse of `from_field`."""
        self._require_partner(field, may_be_larger=False)
        rows = self._reordered(_contents(self.texels).reshape(*self.shape, -1))
        field.from_numpy(_scalars_for(field, rows).reshape(field.shape + field.element_shape))

    def from_ndarray(self, ndarray: Container) -> None:
        self.from_field(ndarray)

    def to_ndarray(self, ndarray: Container) -> None:
        self.to_field(ndarray)

    def _reordered(self, array: Any) -> Any:
        """From our order of axes and channels to a GPU's, or back."""
        channels = ["rgba".index(channel) for channel in self._texel.channels]
        return array.transpose(*reversed(range(self.num_dims)), self.num_dims).take(np.array(channels), axis=-1)

    def _require_partner(self, other: object, may_be_larger: bool) -> None:
        if not isinstance(other, Container):
            raise TaichiRuntimeTypeError(f"a field or an ndarray of numbers is needed here, not {type(other).__name__}")
        if other.shape not in (self.shape, self.shape[::-1]):
            raise TaichiValueError(f"shape {other.shape} does not fit a texture of shape {self.shape}")
        own, given = self._texel.type, other.element_type
        surplus = _bytes(given) - _bytes(own)
        is_alike = given.dtype is own.dtype or not (given.dtype.is_float or own.dtype.is_float)  # Integers may pack.
        if not is_alike or surplus < 0 or (surplus and not may_be_larger):
            raise TaichiValueError(
                f"{self.fmt} keeps {own}, whose bytes cannot stand for {given}; a kernel's store() and load() convert"
            )

    # Pillow's images, turned as Taichi turns them

    @user_facing
    def from_image(self, image: Any) -> None:
        """Texel `(x, y)` is the pixel `x` from the right and `y` from the top, with an alpha of 0."""
        if not isinstance(image, self._pillow("from_image").Image):
            raise TaichiRuntimeTypeError(f"from_image takes a PIL image, not {type(image).__name__}")
        if image.size != self.shape:
            raise TaichiValueError(f"an image of size {image.size} does not fit a texture of shape {self.shape}")
        self.from_numpy(np.pad(np.rot90(np.asarray(image.convert("RGB"))), [(0, 0), (0, 0), (0, 1)]))

    @user_facing
    def to_image(self) -> Any:
        """The inverse of `from_image`, in RGB."""
        return self._pillow("to_image").fromarray(np.rot90(self.to_numpy()[..., :3], -1))

    def _pillow(self, method: str) -> Any:
        if (self.fmt, self.num_dims) != (Format.rgba8, 2):
            raise TaichiValueError(f"{method} needs a texture of {Format.rgba8} and 2 dimensions, not {self!r}")
        return library("PIL.Image", "Pillow", method)


def _bytes(element: Type) -> int:
    return element.size * element.dtype.numpy.itemsize


def _scalars_for(target: Container, array: Any) -> Any:
    """As many as it holds, from the first bytes of the array."""
    scalars, count = array.reshape(-1), math.prod(target.shape + target.element_shape)
    if scalars.dtype == (dtype := target.dtype.numpy):  # A derivative would not pass through bytes.
        return scalars[:count]
    return scalars.view(np.uint8)[: count * dtype.itemsize].view(dtype)


def _contents(container: Container) -> Any:
    return container.to_jax() if program.current().session.is_tracing else container.to_numpy()
