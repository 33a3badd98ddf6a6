"""Compiles the loops over pixels.

They are not taijax's own kernels, which would belong to the user's program: its backend, Tapes and profile.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def native(function: F) -> F:
    """Indices go unchecked, and a division by zero gives infinity or NaN.

    A private function can be called only by other native ones, which saves compiling an entry from Python.
    """
    is_private = function.__name__.startswith("_")
    compiled = cast(Any, numba).njit(
        function, error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=is_private
    )
    if not is_private:
        with contextlib.suppress(RuntimeError):  # No folder is writable.
            compiled.enable_caching()
    return cast(F, compiled)
