"""Vector, matrix and struct types, and the spellings that users have for a type."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeAlias

from taijax.errors import TaichiTypeError
from taijax.types.base import DataType
from taijax.types.scalar import ScalarType, defaults, u1


class TensorType(DataType):
    """A vector or a matrix. Its components are numbered row by row."""

    def __init__(self, shape: tuple[int, ...], dtype: ScalarType) -> None:
        self.shape, self._dtype, self.size = shape, dtype, math.prod(shape)
        self.ndim, self.n, self.m = len(shape), shape[0], (*shape, 1)[1]

    @property
    def dtype(self) -> ScalarType:
        return self._dtype

    def with_dtype(self, dtype: ScalarType) -> TensorType:
        return TensorType(self.shape, dtype)

    def get_shape(self) -> tuple[int, ...]:
        return self.shape

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorType) and (self.shape, self.dtype) == (other.shape, other.dtype)

    def __hash__(self) -> int:
        return hash(self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


class DefaultTensorType(TensorType):
    """A type such as `ti.math.vec3`, whose components follow `ti.init`'s default types."""

    def __init__(self, shape: tuple[int, ...], default: str) -> None:
        super().__init__(shape, getattr(defaults, default))
        self._default = default

    @property
    def dtype(self) -> ScalarType:
        dtype: ScalarType = getattr(defaults, self._default)
        return dtype


Type: TypeAlias = ScalarType | TensorType
"""The type of a value in the IR. The frontend takes structs apart into their members."""


class StructType(DataType):
    def __init__(self, members: Mapping[str, Any], methods: Mapping[str, Any] | None = None) -> None:
        self.members = {name: resolve(kind) for name, kind in members.items()}
        self.methods = dict(methods or {})

    def __instancecheck__(self, value: object) -> bool:
        return getattr(value, "_struct_type", None) is self

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("methods", ()):
            raise AttributeError(f"the struct type has no attribute {name!r}")
        return self.methods[name]

    def __repr__(self) -> str:
        return f"struct({', '.join(f'{name}={kind}' for name, kind in self.members.items())})"


def shaped(shape: tuple[int, ...], dtype: ScalarType) -> Type:
    return TensorType(shape, dtype) if shape else dtype


def resolve(kind: object) -> Type | StructType:
    """The type that an annotation or a `dtype` argument stands for under the current defaults."""
    if isinstance(kind, TensorType):
        return kind.with_dtype(kind.dtype)
    if isinstance(kind, ScalarType | StructType):
        return kind
    for builtin, dtype in (float, defaults.real), (int, defaults.integer), (bool, u1):
        if kind is builtin:
            return dtype
    raise TaichiTypeError(f"{kind!r} is not a Taichi type")


def resolve_scalar(kind: object) -> ScalarType:
    dtype = resolve(kind)
    if not isinstance(dtype, ScalarType):
        raise TaichiTypeError(f"a scalar type is needed here, not {dtype}")
    return dtype


def tensor(shape: tuple[int, ...], dtype: object) -> TensorType:
    if not all(isinstance(extent, Integral) and extent >= 1 for extent in shape):
        raise TaichiTypeError(f"a vector's or matrix's sizes come first and are positive integers, not {shape}")
    return TensorType(tuple(map(int, shape)), resolve_scalar(dtype))


def vector(n: int, dtype: object) -> TensorType:
    return tensor((n,), dtype)


def matrix(n: int, m: int, dtype: object) -> TensorType:
    return tensor((n, m), dtype)


def struct(**members: object) -> StructType:
    return StructType(members)
