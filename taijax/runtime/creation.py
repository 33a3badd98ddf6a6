"""`ti.field`, and Quadrants' `tensor`, which is a field or an ndarray."""

from __future__ import annotations

from enum import Enum, IntEnum
from typing import Any

from taijax.errors import TaichiRuntimeError, TaichiRuntimeTypeError, TaichiSyntaxError, TaichiValueError, user_facing
from taijax.frontend.builder import in_kernel
from taijax.runtime.container import Container
from taijax.runtime.field import MatrixField, ScalarField
from taijax.runtime.ndarray import ndarray
from taijax.runtime.options import one_of
from taijax.runtime.quant.fields import QuantMatrixField, QuantScalarField
from taijax.runtime.snode import root
from taijax.runtime.splitting import Split, checked_split
from taijax.runtime.struct_field import StructField
from taijax.runtime.values import as_shape
from taijax.types.annotations import Template
from taijax.types.base import DataType, make_field, make_tensor
from taijax.types.compound import Quantised, QuantTensor, StructType, Type, naming_member, resolve


class Layout(Enum):
    """Accepted for Taichi's sake. The backend chooses the layout, which changes no result."""

    AOS, SOA = range(2)


def _unplaced(kind: Type | StructType | Quantised, name: str, split: Split) -> Any:
    if isinstance(kind, Quantised):
        return QuantMatrixField(kind, name) if isinstance(kind, QuantTensor) else QuantScalarField(kind, name)
    if not isinstance(kind, StructType):
        return (MatrixField if kind.shape else ScalarField)(kind, name, split=split)
    if not kind.members:
        raise TaichiSyntaxError("a field cannot hold a struct without members")
    prefix = f"{name}." if name else ""
    return StructField(kind, {key: _unplaced(member, prefix + key, split) for key, member in kind.stored.items()})


def _require_floats(kind: Type | StructType | Quantised) -> None:
    if isinstance(kind, Quantised):
        raise TaichiRuntimeError(f"a quantised field has no derivatives, and this one holds {kind} [quant.place]")
    if isinstance(kind, StructType):
        for name, member in kind.stored.items():
            with naming_member(name):
                _require_floats(member)
    elif not kind.dtype.is_float:
        raise TaichiRuntimeError(f"only floats have derivatives, not {kind}")


@make_field.register(DataType)
@user_facing
def field(
    dtype: object,
    shape: Any = None,
    order: str | None = None,
    name: str = "",
    offset: Any = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
    *,
    split: Split = None,
) -> Any:
    """A field of zeros. Without a shape it must be placed under `ti.root` before it is used.

    Among several devices it is `split` along that axis, or replicated if that is `False`.
    """
    if in_kernel():
        raise TaichiSyntaxError("a field cannot be created inside a kernel")
    kind = dtype if isinstance(dtype, Quantised) else resolve(dtype)
    roles = ["grad"] * bool(needs_grad) + ["dual"] * bool(needs_dual)
    if roles:
        _require_floats(kind)
    created = _unplaced(kind, name, checked_split(split))
    if shape is None:
        if offset is not None or order is not None:
            raise TaichiSyntaxError("a field without a shape cannot have an offset or an order")
        for role in roles:
            created._promise_companion(role)
        return created
    sizes = as_shape(shape)
    if offset is not None and len(as_shape(offset)) != len(sizes):
        raise TaichiSyntaxError(f"offset {offset} does not match shape {sizes}")
    if order is not None and sorted(order) != [chr(ord("i") + axis) for axis in range(len(sizes))]:
        raise TaichiSyntaxError(f"order {order!r} must name each of the {len(sizes)} axes once, from i")
    root.dense(range(len(sizes)), sizes).place(created, offset=offset)
    for role in roles:
        created._place_companion(role)
    return created


class Backend(IntEnum):
    FIELD, NDARRAY = range(2)


class _ByElementRank(type):
    _ranks: tuple[int, ...]

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Container) and value.ndim in cls._ranks


class Tensor(Template, metaclass=_ByElementRank):
    """As an annotation, it takes a field or an array. Every field and ndarray is a `Tensor` as it stands."""

    _ranks: tuple[int, ...] = (0, 1, 2)

    def __new__(cls, impl: Any) -> Any:
        if not isinstance(impl, cls):
            raise TaichiRuntimeTypeError(f"{impl!r} is not a field or an ndarray that can be a {cls.__name__}")
        return impl


class VectorTensor(Tensor):
    _ranks = (1,)


class MatrixTensor(Tensor):
    _ranks = (2,)


wrap = Tensor


@make_tensor.register(DataType)
@user_facing
def tensor(
    dtype: object, shape: Any, *, backend: Backend = Backend.NDARRAY, layout: Any = None, needs_grad: bool = False
) -> Any:
    """A field or an ndarray of zeros. `layout` lists the axes in the order wanted in memory, and changes no result."""
    natural = tuple(range(len(as_shape(shape))))
    if layout is not None and tuple(sorted(layout)) != natural:
        raise TaichiValueError(f"layout {layout} must name each of the {len(natural)} axes once, from 0")
    create: Any = (field, ndarray)[one_of("backend", backend, tuple(Backend))]
    created = create(dtype, shape, needs_grad=needs_grad)
    if layout is not None and tuple(layout) != natural:
        for part in (created, created.grad) if needs_grad else (created,):
            part.layout = tuple(layout)
    return created
