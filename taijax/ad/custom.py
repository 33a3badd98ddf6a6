"""Python functions whose gradients are given by hand, and `ti.stop_grad`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from taijax.errors import TaichiRuntimeError, TaichiTypeError, user_facing
from taijax.frontend.arrays import ArrayParameter, BufferView
from taijax.frontend.builder import current
from taijax.ir import nodes as ir
from taijax.runtime import program
from taijax.runtime.field import PlacedField
from taijax.runtime.method import Method
from taijax.runtime.struct_field import StructField

Function = Callable[..., Any]


class Customised:
    """A function that a Tape records as one step."""

    def __init__(self, function: Function, has_gradient: bool) -> None:
        functools.update_wrapper(self, function)
        self._function, self._has_gradient = function, has_gradient
        self._gradient: Function | None = None

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else Method(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        gradient = functools.partial(self.grad, *args, **kwargs) if self._has_gradient else None
        return program.current().session.customised(functools.partial(self._function, *args, **kwargs), gradient)

    @user_facing
    def grad(self, /, *args: Any, **kwargs: Any) -> None:
        if self._gradient:
            self._gradient(*args, **kwargs)
        elif self._has_gradient:
            raise TaichiRuntimeError(f"{self._function.__name__} is grad_replaced, but no grad_for gives its gradient")


def grad_replaced(func: Function) -> Customised:
    """On the way back a Tape calls the function's `grad_for`, with the same arguments, and not its kernels' `grad`."""
    return Customised(func, has_gradient=True)


def no_grad(func: Function) -> Customised:
    """No derivative flows through the kernels that the function launches."""
    return Customised(func, has_gradient=False)


@user_facing
def grad_for(primal: Any) -> Callable[[Function], Function]:
    """Makes a function the gradient of one that is `grad_replaced`."""
    if not isinstance(primal, Customised) or not primal._has_gradient:
        raise TaichiRuntimeError("grad_for takes a Python function that is marked ti.ad.grad_replaced")
    if primal._gradient:
        raise TaichiRuntimeError(f"{primal._function.__name__} already has a gradient")

    def register(func: Function) -> Function:
        primal._gradient = func
        return func

    return register


def stop_grad(x: Any) -> None:
    """In a kernel: what the enclosing run-time block reads from a field or an ndarray is a constant."""
    builder = current("ti.stop_grad")
    builder.stops.append((builder.block, _buffers(x)))


def _buffers(x: Any) -> list[ir.Root]:
    if isinstance(x, StructField):
        return [buffer for member in x._members.values() for buffer in _buffers(member)]
    if isinstance(x, BufferView):
        return _buffers(x.arr)
    if isinstance(x, ArrayParameter):
        return [x.buffer]
    if isinstance(x, PlacedField) and x._memory:
        return [x._buffer]
    raise TaichiTypeError(f"ti.stop_grad takes a whole field that has a place, or an ndarray, not {x!r}")
