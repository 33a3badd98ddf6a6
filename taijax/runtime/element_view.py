"""An element of a vector or matrix field, as Python scope sees it."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import OutOfBounds, TaichiError
from taijax.frontend.matrix import Matrix, host_array
from taijax.runtime.values import as_scalar

if TYPE_CHECKING:
    from taijax.runtime.container import Container


class ElementView(Matrix):
    """`x[i]` of a vector or matrix field. It reads and writes the field itself."""

    _container: Container
    _at: tuple[int, ...]

    # Reaching `__getattr__` by a failed lookup would take as long as the read.
    x, y, z, w = (property(operator.methodcaller("__getattr__", name)) for name in "xyzw")

    def get_shape(self) -> tuple[int, ...]:
        return self._container.element_type.shape

    def _numbers(self, key: Any) -> Any:
        element = self._container.element_type
        if type(key) is int and len(element.shape) == 1:
            if not -element.size <= key < element.size:
                raise OutOfBounds(f"component {key} is outside a value of type {element}")
            return key % element.size
        return np.arange(element.size).reshape(element.shape)[self._key(key)]

    @property
    def entries(self) -> NDArray[Any]:
        element = self._container.element_type
        scalars = [self._container._read(self._at, component) for component in range(element.size)]
        return host_array(scalars, element.dtype).reshape(element.shape)

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._container._read(self._at, self._numbers(key)) if type(key) is int else super().__getitem__(key)
        except TaichiError as error:
            error.hide_frames()
            raise

    def __setitem__(self, key: Any, value: Any) -> None:
        try:
            components, container = self._numbers(key), self._container
            if type(components) is int:
                return container._write(self._at, components, value)
            values = np.broadcast_to(np.array(value), np.shape(components)).ravel().tolist()
            scalars = [as_scalar(scalar, container.dtype) for scalar in values]
            for component, scalar in zip(np.ravel(components).tolist(), scalars):
                container._write(self._at, component, scalar)
        except TaichiError as error:
            error.hide_frames()
            raise


def view_of(container: Container, position: tuple[int, ...]) -> ElementView:
    view = object.__new__(ElementView)
    attributes = view.__dict__  # To set an attribute of a matrix is to swizzle.
    attributes["_container"], attributes["_at"] = container, position
    return view
