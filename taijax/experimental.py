"""`ti.experimental`: a name that Taichi has deprecated."""

import warnings
from collections.abc import Callable
from typing import Any

from taijax.runtime import decorators


def real_func(fn: Callable[..., Any]) -> Any:
    warnings.warn("ti.experimental.real_func is deprecated; use ti.real_func", DeprecationWarning, stacklevel=2)
    return decorators.real_func(fn)
