"""Kernels under JAX's transformations. The other modules here import JAX, so they are loaded on first use."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from taijax.errors import TaichiSyntaxError, user_facing
from taijax.frontend.builder import in_kernel
from taijax.runtime import program

P = ParamSpec("P")
T = TypeVar("T")


def functional(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function that launches kernels pure, so that `jax.jit`, `grad`, `vmap` and the rest apply to it.

        @ti.functional
        def height(v0):
            v.from_jax(v0)
            ti.repeat(1000, lambda step: substep())
            return x.to_jax()[:, 1].mean()

    Inside, fields and scalar arguments may hold traced values; afterwards the fields are as they were.
    A field that it reads before setting is compiled in, and a jitted call raises if that has been written since.
    """

    @user_facing
    @functools.wraps(function)
    def pure(*args: P.args, **kwargs: P.kwargs) -> T:
        with program.import_with_jax("taijax.tracing.trace").tracing(program.current()):
            return function(*args, **kwargs)

    return pure


@user_facing
def repeat(n: Any, body: Callable[[Any], Any]) -> None:
    """Call `body(step)` for each step from 0 to `n - 1`.

    Inside a `ti.functional` function it is traced as one loop, so `step` is a tracer and the body's Python code runs
    twice. Its gradient then takes memory in proportion to the square root of `n`, for one more forward pass.
    """
    if in_kernel():
        raise TaichiSyntaxError("ti.repeat is for Python scope; in a kernel write a `for`")
    program.current().session.repeat(n, body)
