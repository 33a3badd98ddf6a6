"""Annotations that say how an argument is passed."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from taijax.errors import TaichiTypeError, TaichiValueError
from taijax.types.base import DataType
from taijax.types.compound import StructType, Type, checked_names, resolve
from taijax.types.formats import Format, texel_of


class _MayBeNone:
    """Allows `annotation | None`."""

    def __or__(self, other: object) -> Any:
        return typing.Union[self, other]  # noqa: UP007

    __ror__ = __or__


class Template(_MayBeNone):
    """Passes the argument itself, at compile time. A kernel is compiled anew for each value."""


class SparseMatrixBuilderType(Template):
    """Passes a `ti.linalg.SparseMatrixBuilder` by reference. A kernel is not compiled anew for each."""


@dataclass(frozen=True)
class NdarrayType(_MayBeNone):
    """Passes an ndarray or another library's array by reference. What is left out is taken from the argument.

    With `boundary="clamp"`, an index that is outside stands for the nearest one inside.
    """

    dtype: object = None
    ndim: int | None = None
    _: KW_ONLY
    element_dim: int | None = None
    element_shape: tuple[int, ...] | None = None
    needs_grad: bool | None = None
    boundary: str = "unsafe"

    def __post_init__(self) -> None:
        if self.boundary not in ("unsafe", "clamp"):
            raise TaichiValueError(f'boundary must be "unsafe" or "clamp", not {self.boundary!r}')
        if self.element_dim not in (None, 0, 1, 2) or (self.element_dim is not None and self.element_shape):
            raise TaichiValueError("an element has 0, 1 or 2 dimensions; give them as in dtype=ti.math.vec3")

    def __class_getitem__(cls, arguments: Any) -> NdarrayType:
        return cls(*arguments) if isinstance(arguments, tuple) else cls(arguments)


@dataclass(frozen=True)
class BufferViewType(_MayBeNone):
    """Passes a stretch of an ndarray of one dimension."""

    dtype: object = None
    boundary: str = "unsafe"


def require_texture_dimensions(count: object) -> None:
    if count not in (1, 2, 3):
        raise TaichiValueError(f"a texture has 1, 2 or 3 dimensions, not {count!r} [texture.create]")


class AnyTextureType(_MayBeNone):
    num_dimensions: int
    fmt: Format | None = None

    def require_match(self, fmt: Format, num_dims: int) -> None:
        """[texture.argument]"""
        if num_dims != self.num_dimensions:
            raise TaichiValueError(f"a texture of {self.num_dimensions} dimensions is needed here, not {num_dims}")
        if self.fmt not in (None, fmt):
            raise TaichiValueError(f"a texture of {self.fmt} is needed here, not of {fmt}")


@dataclass(frozen=True)
class TextureType(AnyTextureType):
    """Passes a texture of any format, to `fetch` and `sample_lod`. A kernel is compiled anew for each format."""

    num_dimensions: int

    def __post_init__(self) -> None:
        require_texture_dimensions(self.num_dimensions)


@dataclass(frozen=True)
class RWTextureType(AnyTextureType):
    """Passes a texture of one format, to `load` and `store`. A texture has one level, so `lod` changes nothing."""

    num_dimensions: int
    lod: int = 0
    fmt: Format | None = None

    def __post_init__(self) -> None:
        require_texture_dimensions(self.num_dimensions)
        if self.fmt is None:
            raise TaichiTypeError("rw_texture needs a format, as in fmt=ti.Format.rgba8")
        texel_of(self.fmt)


@dataclass(frozen=True)
class RefType:
    """Passes a variable or an element to a `real_func`, which can then change it."""

    dtype: object


class ArgPackType(DataType):
    """Passes several arguments as one."""

    def __init__(self, /, **members: object) -> None:
        self.members: Mapping[str, object] = checked_names(members)

    def __repr__(self) -> str:
        return f"argpack({', '.join(f'{name}={kind}' for name, kind in self.members.items())})"


def without_none(annotation: Any) -> Any:
    """The `T` of `T | None`, or else the annotation itself."""
    members = typing.get_args(annotation)
    is_optional = len(members) == 2 and type(None) in members and typing.get_origin(annotation) is not tuple
    return members[members[0] is type(None)] if is_optional else annotation


def spells(annotation: object, kind: type) -> bool:
    """An annotation may be written with or without parentheses, as `template()` or as `Template`."""
    given = without_none(annotation)
    return issubclass(given if isinstance(given, type) else type(given), kind)


Result: TypeAlias = Type | StructType | tuple["Result", ...] | None


def members_of_tuple(annotation: Any) -> tuple[Any, ...] | None:
    """The types in `tuple[a, b]` or `(a, b)`."""
    if isinstance(annotation, tuple | list):
        return tuple(annotation)
    return typing.get_args(annotation) if typing.get_origin(annotation) is tuple else None


def result_type(annotation: Any) -> Result:
    members = members_of_tuple(annotation)
    return None if annotation is None else tuple(map(result_type, members)) if members else resolve(annotation)
