"""Types and symbolic arguments, to their metadata and back."""

from __future__ import annotations

from typing import Any, cast

from taijax.aot import metadata
from taijax.aot.stored_ir import element_type
from taijax.errors import TaichiValueError
from taijax.graph import Arg, ArgKind
from taijax.types.annotations import NdarrayType, Result, RWTextureType
from taijax.types.compound import StructType, Type
from taijax.types.formats import Format

KINDS: dict[ArgKind, Any] = {
    ArgKind.SCALAR: "scalar",
    ArgKind.MATRIX: "matrix",
    ArgKind.NDARRAY: "ndarray",
    ArgKind.TEXTURE: "texture",
    ArgKind.RWTEXTURE: "rw_texture",
}
_TAGS = {kind: tag for tag, kind in KINDS.items()}


def dtype_name(kind: Type) -> metadata.Dtype:
    return cast(metadata.Dtype, kind.dtype.name)


def described_value(name: str, kind: Result, sequence: type = list) -> metadata.Value:
    assert kind is not None
    if isinstance(kind, tuple):
        members = tuple(described_value("", member, sequence) for member in kind)
        return metadata.Value(name, "list" if sequence is list else "tuple", None, (), members)
    if isinstance(kind, StructType):
        return metadata.Value(name, "struct", None, (), tuple(described_value(*x) for x in kind.members.items()))
    return metadata.Value(name, "matrix" if kind.shape else "scalar", dtype_name(kind), kind.shape, ())


def type_of(value: metadata.Value | metadata.Argument) -> Any:
    if value.kind in ("list", "tuple"):
        return tuple(map(type_of, value.members))
    if value.kind == "struct":
        return StructType({member.name: type_of(member) for member in value.members})
    return element_type(value.dtype, value.element_shape)


def annotation_of(argument: metadata.Argument) -> Any:
    if argument.kind == "ndarray":
        return NdarrayType(type_of(argument), argument.ndim, needs_grad=False if argument.stops_gradient else None)
    if argument.kind in ("texture", "rw_texture"):  # The format is compiled in, even for one that is only read.
        return RWTextureType(argument.ndim, fmt=_format(argument.fmt))
    return type_of(argument)


def described_arg(arg: Arg) -> metadata.SymbolicArgument:
    dtype, shape = (None, ()) if arg.is_texture else (dtype_name(arg.dtype), arg.dtype.shape)
    return metadata.SymbolicArgument(arg.name, KINDS[arg.tag], dtype, shape, arg.ndim, arg.fmt and arg.fmt.name)


def arg_of(described: metadata.SymbolicArgument) -> Arg:
    dtype = described.dtype and element_type(described.dtype, described.element_shape)
    ndim = None if described.kind in ("scalar", "matrix") else described.ndim
    return Arg(_TAGS[described.kind], described.name, dtype, ndim, fmt=described.fmt and _format(described.fmt))


def _format(name: str | None) -> Format:
    if name is None or name not in Format.__members__:
        raise TaichiValueError(f"{name!r} is not the format of a texture")
    return Format[name]
