"""Ndarrays: arrays that kernels take as arguments."""

from __future__ import annotations

from typing import Any

from taijax.errors import TaichiRuntimeError, TaichiSyntaxError, not_built, user_facing
from taijax.runtime.container import Container, as_shape
from taijax.types.base import DataType, make_ndarray
from taijax.types.compound import StructType, Type, resolve


class Ndarray(Container):
    def __init__(self, element: Type, shape: tuple[int, ...]) -> None:
        super().__init__(element)
        self.element_shape = element.shape
        self._allocate(shape, (0,) * len(shape))

    def _in_kernel(self, key: Any) -> Any:
        raise TaichiSyntaxError("a kernel can use an ndarray only as an argument, annotated ti.types.ndarray()")

    def __deepcopy__(self, memo: object) -> Ndarray:
        copy = type(self)(self.element_type, self.shape)
        copy.copy_from(self)
        return copy


class ScalarNdarray(Ndarray):
    pass


class VectorNdarray(Ndarray):
    pass


class MatrixNdarray(Ndarray):
    pass


@make_ndarray.register(DataType)
@user_facing
def ndarray(dtype: object, shape: Any, needs_grad: bool = False) -> Ndarray:
    """An ndarray of zeros."""
    element = resolve(dtype)
    if isinstance(element, StructType):
        raise TaichiRuntimeError("an ndarray cannot hold structs; use a field")
    if needs_grad:
        not_built("automatic differentiation (needs_grad)")
    return (ScalarNdarray, VectorNdarray, MatrixNdarray)[len(element.shape)](element, as_shape(shape))
