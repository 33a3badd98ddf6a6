"""What Python scope does to sparse fields by launching kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from taijax.frontend.intrinsics import static
from taijax.frontend.iteration import grouped
from taijax.frontend.matrix import Vector
from taijax.runtime.kernel import Kernel
from taijax.sparse.functions import deactivate
from taijax.types.annotations import NdarrayType, Template
from taijax.types.scalar import i64


def _kernel(**annotations: Any) -> Callable[[Any], Kernel]:
    """The annotations that a kernel needs are not ones that a type checker can read."""

    def decorate(function: Any) -> Kernel:
        function.__annotations__ = annotations
        return Kernel(function)

    return decorate


@_kernel(field=Template, array=NdarrayType)
def copy_out(field: Any, array: Any) -> None:
    for index in grouped(field):
        array[index - Vector(field._offset)] = field[index]


@_kernel(field=Template, array=NdarrayType)
def copy_in(field: Any, array: Any) -> None:
    for index in grouped(field):
        field[index] = array[index - Vector(field._offset)]


@_kernel(field=Template, element=NdarrayType)
def fill_active(field: Any, element: Any) -> None:
    for index in grouped(field):
        field[index] = element[None]


@_kernel(field=Template, source=Template)
def copy_active(field: Any, source: Any) -> None:
    for index in grouped(field):
        field[index] = source[index - Vector(field._offset) + Vector(source._offset)]


@_kernel(field=Template, index=NdarrayType, element=NdarrayType, is_write=Template)
def transfer(field: Any, index: Any, element: Any, is_write: bool) -> None:
    if static(is_write):
        field[index[None]] = element[None]
    else:
        element[None] = field[index[None]]


@_kernel(snode=Template, cells=Template)
def deactivate_each(snode: Any, cells: Any) -> None:
    for index in grouped(cells):
        deactivate(snode, index)


@_kernel(field=Template, **{"return": i64})
def count_active(field: Any) -> Any:
    count = i64(0)
    for _ in grouped(field):
        count += 1
    return count
