"""Vector, matrix and struct types, and the spellings that users have for a type."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

import numpy as np

from taijax.errors import InvalidType, TaichiRuntimeTypeError, TaichiSyntaxError, TaichiTypeError, blaming, user_facing
from taijax.limits import MOST_COMPONENTS
from taijax.types.base import DataType, convert_to
from taijax.types.quantised import QuantScalar
from taijax.types.scalar import ScalarType, defaults, u1

T = TypeVar("T")

RESERVED_NAMES = """
    _attributes _box _buffers _can_be_inner _companion _companions _conforms_to _element_key _first _get _leaves _map
    _members _methods _node _of _place _place_companion _promise_companion _set _struct_type _targets _values
    _whole_list
""".split()  # noqa: SIM905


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


@dataclass(frozen=True)
class QuantTensor(DataType):
    """A vector or a matrix with a type for each component, of which some are quantised."""

    compute: TensorType
    components: tuple[QuantScalar | ScalarType, ...]

    def __repr__(self) -> str:
        return f"{self.compute} stored as {', '.join(map(str, dict.fromkeys(self.components)))}"


Quantised: TypeAlias = QuantScalar | QuantTensor


class StructType(DataType):
    def __init__(self, members: Mapping[str, Any], methods: Mapping[str, Any] | None = None) -> None:
        self.members: dict[str, Type | StructType] = {}
        for name, kind in checked_names(members).items():
            with naming_member(name):
                self.members[name] = kind.compute if isinstance(kind, Quantised) else resolve(kind)
        self.stored = self.members | {name: kind for name, kind in members.items() if isinstance(kind, Quantised)}
        """As a field holds them."""
        self.methods = dict(methods or {})

    @user_facing
    def cast(self, struct: Any) -> Any:
        """A copy of a struct or a dict with the same member names, in this type."""
        return convert_to(self, struct)

    def filled_with_scalar(self, value: Any) -> Any:
        kinds = self.members.values()
        return self(*(kind.filled_with_scalar(value) if isinstance(kind, StructType) else value for kind in kinds))

    def __instancecheck__(self, value: Any) -> bool:
        return hasattr(type(value), "_conforms_to") and value._conforms_to(self)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("methods", ()):
            raise AttributeError(f"the struct type has no attribute {name!r}")
        return self.methods[name]

    def __repr__(self) -> str:
        return f"struct({', '.join(f'{name}={kind}' for name, kind in self.members.items())})"


def checked_names(members: Mapping[Any, T]) -> Mapping[str, T]:
    for name in members:
        if not (isinstance(name, str) and name.isidentifier()) or name.startswith("__"):
            raise TaichiSyntaxError(f"{name!r} cannot name a member: that takes an identifier with no leading `__`")
        if name in RESERVED_NAMES:
            raise TaichiSyntaxError(f"{name!r} cannot name a member, since structs use it themselves")
    return members


def naming_member(name: str) -> AbstractContextManager[None]:
    return blaming(f"member {name!r}")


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
    if isinstance(kind, Quantised):
        raise InvalidType(f"only a field can hold {kind}; values and ndarrays have its compute type, {kind.compute}")
    raise InvalidType(f"{kind!r} is not a type that a value can have in a kernel")


def resolve_scalar(kind: object) -> ScalarType:
    dtype = resolve(kind)
    if not isinstance(dtype, ScalarType):
        raise TaichiTypeError(f"a scalar type is needed here, not {dtype}")
    return dtype


def tensor(shape: tuple[int, ...], dtype: object) -> TensorType:
    if not all(isinstance(extent, Integral) and extent >= 1 for extent in shape):
        raise TaichiTypeError(f"a vector's or matrix's sizes come first and are positive integers, not {shape}")
    if math.prod(shape) > MOST_COMPONENTS:
        raise TaichiTypeError(f"shape {shape} has over {MOST_COMPONENTS} components; give a field more axes instead")
    return TensorType(tuple(map(int, shape)), resolve_scalar(dtype))


def stored_tensor(shape: tuple[int, ...], dtype: object) -> TensorType | QuantTensor:
    """An element of a field. `dtype` may be quantised, or list the type of each component."""
    if not isinstance(dtype, QuantScalar | list | tuple | np.ndarray):
        return tensor(shape, dtype)
    size, given = tensor(shape, int).size, np.array(dtype, object)
    if given.shape not in ((), shape, shape[:1] if size == shape[0] else shape):
        raise TaichiTypeError(f"a list of types for shape {shape} cannot have shape {given.shape}")
    parts = [x if isinstance(x, QuantScalar) else resolve_scalar(x) for x in given.flat] * (size // given.size)
    computes = list(dict.fromkeys(x.compute if isinstance(x, QuantScalar) else x for x in parts))
    if len(computes) > 1:
        raise TaichiRuntimeTypeError(f"Member fields of a matrix field must have the same compute type, not {computes}")
    compute = tensor(shape, computes[0])
    return QuantTensor(compute, tuple(parts)) if any(isinstance(x, QuantScalar) for x in parts) else compute


@dataclass(frozen=True)
class TensorPattern:
    """The elements that an array parameter takes. A size or a `dtype` of None stands for any."""

    shape: tuple[int | None, ...]
    dtype: object = None

    def admits_shape(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self.shape) and all(own in (None, given) for own, given in zip(self.shape, shape))

    def __repr__(self) -> str:
        return f"{self.dtype or 'any'}[{', '.join(str(extent or 'any') for extent in self.shape)}]"


def _tensor_or_pattern(shape: tuple[Any, ...], dtype: object) -> Any:
    return TensorPattern(shape, dtype) if dtype is None or None in shape else stored_tensor(shape, dtype)


@user_facing
def vector(n: int | None = None, dtype: object = None, *, unpacked: bool = False) -> Any:
    """`unpacked` asks Quadrants to keep the components apart, which changes no result."""
    return _tensor_or_pattern((n,), dtype)


@user_facing
def matrix(n: int | None = None, m: int | None = None, dtype: object = None) -> Any:
    return _tensor_or_pattern((n, m), dtype)


@user_facing
def struct(**members: object) -> StructType:
    return StructType(members)
