"""`ti.types`: scalar, vector, matrix and struct types, and argument annotations."""

from taijax.errors import missing_names
from taijax.types.annotations import NdarrayType, Template
from taijax.types.compound import StructType, TensorType, Type, matrix, struct, vector
from taijax.types.scalar import ScalarType, f16, f32, f64, i8, i16, i32, i64, u1, u8, u16, u32, u64

float16, float32, float64 = f16, f32, f64
int8, int16, int32, int64 = i8, i16, i32, i64
uint1, uint8, uint16, uint32, uint64 = u1, u8, u16, u32, u64
template, ndarray = Template, NdarrayType


def is_real(kind: Type) -> bool:
    return isinstance(kind, ScalarType) and kind.is_float


def is_integral(kind: Type) -> bool:
    return isinstance(kind, ScalarType) and not kind.is_float


def is_signed(kind: Type) -> bool:
    return kind.dtype.is_signed


def is_tensor(kind: Type) -> bool:
    return isinstance(kind, TensorType)


__getattr__ = missing_names(
    "ti.types", ["argpack", "quant", "ref", "rw_texture", "sparse_matrix_builder", "texture", "NDArray"]
)

# fmt: off
__all__ = [
    "ScalarType", "StructType", "TensorType", "Type", "f16", "f32", "f64", "float16", "float32", "float64",
    "i8", "i16", "i32", "i64", "int8", "int16", "int32", "int64", "is_integral", "is_real", "is_signed",
    "is_tensor", "matrix", "ndarray", "struct", "template", "u1", "u8", "u16", "u32", "u64", "uint1", "uint8",
    "uint16", "uint32", "uint64", "vector",
]
