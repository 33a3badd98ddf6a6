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
    """Indices go unchecked, and a division by zero gives infinity or NaN."""
    compiled = cast(Any, numba).njit(function, error_model="numpy", no_cfunc_wrapper=True)
    with contextlib.suppress(RuntimeError):  # No folder is writable.
        compiled.enable_caching()
    return cast(F, compiled)
