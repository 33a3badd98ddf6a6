"""Symbolic arguments: a name and a type, which stand for what a graph is given when it runs."""

from __future__ import annotations

import enum
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.frontend.expr import flatten
from taijax.runtime import foreign
from taijax.runtime.inputs import is_array
from taijax.runtime.ndarray import Ndarray, ndarray
from taijax.runtime.texture import Texture
from taijax.runtime.values import result_from, scalars_of
from taijax.types.annotations import require_texture_dimensions
from taijax.types.compound import StructType, Type, resolve
from taijax.types.formats import Format, texel_of


class ArgKind(enum.Enum):
    SCALAR, MATRIX, NDARRAY, TEXTURE, RWTEXTURE = range(5)


_OPTIONS = {
    ArgKind.SCALAR: ["dtype"],
    ArgKind.MATRIX: ["dtype"],
    ArgKind.NDARRAY: ["dtype", "ndim"],
    ArgKind.TEXTURE: ["ndim"],
    ArgKind.RWTEXTURE: ["ndim", "fmt"],
}


@dataclass(frozen=True, init=False)
class Arg:
    """For example `Arg(ArgKind.NDARRAY, "x", ti.math.vec2, ndim=1)`. `dtype` is the whole type of an element."""

    tag: ArgKind
    name: str
    dtype: Any
    ndim: int
    fmt: Format | None

    @user_facing
    def __init__(self, tag: ArgKind, name: str, dtype: Any = None, ndim: int | None = None, **others: Any) -> None:
        if not (isinstance(tag, ArgKind) and isinstance(name, str)):
            raise TaichiRuntimeError(f"an Arg starts with an ArgKind and a name, not with {tag!r} and {name!r}")
        given = {key: x for key, x in {"dtype": dtype, "ndim": ndim, **others}.items() if x is not None}
        if "field_dim" in given and ndim is None:
            warnings.warn("field_dim is now called ndim", DeprecationWarning, stacklevel=3)
            given["ndim"] = given.pop("field_dim")
        if "dtype" not in _OPTIONS[tag] and given.pop("dtype", None):
            warnings.warn("a texture has a format, so its dtype is ignored", DeprecationWarning, stacklevel=3)
        if given.keys() != set(_OPTIONS[tag]):
            wanted, found = " and ".join(_OPTIONS[tag]), ", ".join(given) or "nothing"
            raise TaichiRuntimeError(f"the {tag.name} argument {name!r} takes {wanted}, but was given {found}")
        vars(self).update({"tag": tag, "name": name, "dtype": None, "ndim": 0, "fmt": None} | given)
        if self.dtype is not None:
            vars(self)["dtype"] = self._element()
        if not isinstance(self.ndim, int) or self.ndim < 0:
            raise TaichiValueError(f"the ndim of {name!r} is a count of axes, not {self.ndim!r}")
        if self.is_texture:
            require_texture_dimensions(self.ndim)
        if self.fmt is not None:
            texel_of(self.fmt)

    def _element(self) -> Type:
        kind = resolve(self.dtype)
        if isinstance(kind, StructType) or self.tag is (ArgKind.SCALAR if kind.shape else ArgKind.MATRIX):
            raise TaichiRuntimeError(f"the {self.tag.name} argument {self.name!r} cannot have type {kind}")
        return kind

    @property
    def is_texture(self) -> bool:
        return self.tag in (ArgKind.TEXTURE, ArgKind.RWTEXTURE)

    def __str__(self) -> str:
        if self.is_texture:
            return f"a texture of {self.ndim} dimensions" + (f" and {self.fmt}" if self.fmt else "")
        if self.tag is ArgKind.NDARRAY:
            return f"an array of {self.dtype} with {self.ndim} dimensions"
        return f"a value of type {self.dtype}"

    def stand_in(self) -> Any:
        """The least value of its type, which is enough to translate a kernel."""
        if self.is_texture:
            return Texture(self.fmt or Format.rgba8, (1,) * self.ndim)
        if self.tag is ArgKind.NDARRAY:
            return ndarray(self.dtype, (1,) * self.ndim)
        return result_from(iter([0] * self.dtype.size), self.dtype)

    def accepted(self, value: Any) -> Any:
        """The value as a kernel takes it."""
        if self.tag is ArgKind.MATRIX and not foreign.is_jax(value):
            shape, scalars = flatten(value)
            if shape == (self.dtype.size,):  # As in Taichi, a matrix may come as one row.
                value = np.array(scalars, object).reshape(self.dtype.shape)
        if self.tag in (ArgKind.SCALAR, ArgKind.MATRIX):
            scalars_of(value, self.dtype)
        elif not self._describes(value):
            is_lent = is_array(value) and not isinstance(value, Ndarray)
            found = f"one of {value.dtype} and shape {tuple(value.shape)}" if is_lent else repr(value)
            raise TaichiValueError(f"{self} is needed here, not {found}")
        return value

    def _describes(self, value: Any) -> bool:
        if self.is_texture:
            return isinstance(value, Texture) and value.num_dims == self.ndim and self.fmt in (None, value.fmt)
        if isinstance(value, Ndarray):
            return (value.element_type, len(value.shape)) == (self.dtype, self.ndim)
        if not is_array(value):
            return False
        array = value if foreign.is_jax(value) else foreign.on_host(value)
        is_shaped = array.ndim >= self.ndim and array.shape[self.ndim :] == self.dtype.shape
        return bool(is_shaped and array.dtype == self.dtype.dtype.numpy)
