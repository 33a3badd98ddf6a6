"""Ndarrays: arrays that kernels take as arguments."""

from __future__ import annotations

from typing import Any

from taijax.errors import TaichiRuntimeError, TaichiSyntaxError, TaichiTypeError, user_facing
from taijax.frontend.arrays import BufferView
from taijax.frontend.builder import in_kernel
from taijax.runtime.container import Container
from taijax.runtime.splitting import Split, checked_split
from taijax.runtime.values import as_shape
from taijax.types.base import DataType, make_ndarray
from taijax.types.compound import StructType, Type, resolve


class _NotAnArgument(TaichiSyntaxError, TaichiTypeError):
    pass


class Ndarray(Container):
    _grad: Ndarray | None = None

    def __init__(self, element: Type, shape: tuple[int, ...], split: Split = None) -> None:
        super().__init__(element)
        self._split = split
        self._allocate(shape, (0,) * len(shape))

    def _in_kernel(self, key: Any) -> Any:
        raise _NotAnArgument(
            "a kernel can use an ndarray only as an argument, annotated ti.types.ndarray(), "
            "or by attributes and constant indices from a template argument, as in self.x or self.xs[0]"
        )

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and not in_kernel():
            return BufferView(self, 0, self.shape[0] if self.shape else 0)[key]
        return super().__getitem__(key)

    @property
    def grad(self) -> Ndarray | None:
        return self._grad

    @grad.setter
    def grad(self, companion: Ndarray | None) -> None:
        if companion is None:
            self.memory.companions.clear()
        elif (companion.element_type, companion.shape) == (self.element_type, self.shape):
            self._adopt("grad", companion)
        else:
            raise TaichiRuntimeError(f"the gradient of {self!r} cannot be {companion!r}")
        self._grad = companion

    def _place_companion(self, role: str) -> None:
        self.grad = type(self)(self.element_type, self.shape, self._split)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.element_type, self.shape, self._split), self.__getstate__()


class ScalarNdarray(Ndarray):
    pass


class VectorNdarray(Ndarray):
    pass


class MatrixNdarray(Ndarray):
    pass


@make_ndarray.register(DataType)
@user_facing
def ndarray(dtype: object, shape: Any, needs_grad: bool = False, *, split: Split = None) -> Ndarray:
    """An ndarray of zeros. Among several devices it is `split` along that axis, or replicated if that is `False`."""
    element = resolve(dtype)
    if in_kernel():
        raise TaichiSyntaxError("an ndarray cannot be created inside a kernel")
    if isinstance(element, StructType):
        raise TaichiRuntimeError("an ndarray cannot hold structs; use a field")
    if needs_grad and not element.dtype.is_float:
        raise TaichiRuntimeError(f"only floats have gradients, not {element}")
    kind = (ScalarNdarray, VectorNdarray, MatrixNdarray)[len(element.shape)]
    created = kind(element, as_shape(shape), checked_split(split))
    if needs_grad:
        created._place_companion("grad")
    return created
