"""`ti.types`: scalar, vector, matrix and struct types, and argument annotations."""

# ruff: noqa: F403

from taijax.types import primitive_types, quant
from taijax.types.annotations import (
    ArgPackType,
    BufferViewType,
    NdarrayType,
    RefType,
    RWTextureType,
    SparseMatrixBuilderType,
    Template,
    TextureType,
)
from taijax.types.compound import StructType, TensorType, Type, matrix, struct, vector
from taijax.types.primitive_types import *
from taijax.types.scalar import ScalarType

template, ref, argpack = Template, RefType, ArgPackType
ndarray = NDArray = NdarrayType
sparse_matrix_builder = SparseMatrixBuilderType
texture, rw_texture = TextureType, RWTextureType


def is_real(kind: Type) -> bool:
    return isinstance(kind, ScalarType) and kind.is_float


def is_integral(kind: Type) -> bool:
    return isinstance(kind, ScalarType) and not kind.is_float


def is_signed(kind: Type) -> bool:
    return kind.dtype.is_signed


def is_tensor(kind: Type) -> bool:
    return isinstance(kind, TensorType)


# fmt: off
__all__ = [
    "BufferViewType", "NDArray", "ScalarType", "StructType", "TensorType", "Type", "argpack", "is_integral",
    "is_real", "is_signed", "is_tensor", "matrix", "ndarray", "quant", "ref", "rw_texture", "sparse_matrix_builder",
    "struct", "template", "texture", "vector",
]
__all__ += primitive_types.__all__
