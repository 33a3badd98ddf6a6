"""`@ti.kernel`, `@ti.func` and their kin. Those with options may be written with or without parentheses."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from taijax.errors import not_built, user_facing
from taijax.frontend.functions import Func, PyFunc
from taijax.frontend.real_func import RealFunc
from taijax.runtime.kernel import Kernel

Function = Callable[..., Any]


@user_facing
def kernel(
    fn: Function | None = None,
    *,
    pure: bool | None = None,
    fastcache: bool = False,
    graph: bool = False,
    checkpoints: bool = False,
) -> Any:
    """Make a function a kernel. Its outermost `for` loops run in parallel.

    `pure`, `fastcache` and `graph` tell Quadrants how to cache and launch it, and change no result.
    """
    if checkpoints:
        not_built("kernel(checkpoints=True)")
    return kernel if fn is None else Kernel(fn)


def pure(fn: Function) -> Function:
    """Promises that a kernel uses only its arguments, which changes no result."""
    return fn


@user_facing
def func(fn: Function | None = None, is_real_function: bool = False, *, requires_top_level: bool = False) -> Any:
    """Make a function that kernels and other funcs can call."""
    if fn is None:
        return functools.partial(func, is_real_function=is_real_function, requires_top_level=requires_top_level)
    return RealFunc(fn) if is_real_function else Func(fn, requires_top_level)


@user_facing
def real_func(fn: Function) -> RealFunc:
    """Make a func that can return early and call itself. Its parameters and its result need annotations."""
    return RealFunc(fn)


@user_facing
def pyfunc(fn: Function) -> PyFunc:
    """Make a func that Python scope can call too."""
    return PyFunc(fn)


def data_oriented(cls: Any = None, *, stable_members: bool = False, template_primitives: bool = True) -> Any:
    """Mark a class whose methods are kernels and funcs, and whose members may be ndarrays.

    Members that are numbers are compiled in, unless `template_primitives=False` has each call read them again.
    `stable_members` lets Quadrants launch faster, and changes nothing here.
    """
    if cls is None:
        return functools.partial(data_oriented, template_primitives=template_primitives)
    cls._template_primitives = template_primitives
    return cls
