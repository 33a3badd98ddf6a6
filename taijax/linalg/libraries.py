"""SciPy, which is slow to import, and the BLAS that comes with it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
from collections.abc import Iterator
from typing import Any


@functools.cache
def scipy(module: str) -> Any:
    return importlib.import_module(f"scipy.{module}")


@functools.cache
def _thread_controls() -> tuple[Any, Any]:
    """OpenBLAS's getter and setter. With another BLAS they do nothing."""
    library = ctypes.CDLL(importlib.import_module("scipy.linalg.cython_blas").__file__)
    for prefix in "scipy_openblas", "openblas":
        with contextlib.suppress(AttributeError):
            return library[f"{prefix}_get_num_threads"], library[f"{prefix}_set_num_threads"]
    return lambda: 1, lambda count: None


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """OpenBLAS's threads meet after each small block, which makes a band twenty times slower if a core is busy."""
    get, set_to = _thread_controls()
    before = get()
    set_to(1)
    try:
        yield
    finally:
        set_to(before)
