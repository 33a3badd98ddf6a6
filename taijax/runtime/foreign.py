"""Arrays of other libraries as NumPy arrays, by way of DLPack. None of those libraries is imported."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiRuntimeTypeError, TaichiValueError
from taijax.runtime import program

_CPU = 1  # DLPack's number for the device.
_find_top_trace: Callable[[tuple[()]], object] | None = None


def is_foreign(value: object) -> bool:
    return not isinstance(value, np.ndarray) and (hasattr(type(value), "__dlpack__") or is_jax(value))


def is_jax(value: object) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def is_traced(value: object) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


def is_staging() -> bool:
    """Whether JAX is recording a function to run later, as `jit` and `scan` do."""
    global _find_top_trace
    if _find_top_trace is None:
        if "jax" not in sys.modules:
            return False
        _find_top_trace = program.import_with_jax("jax.extend.core").find_top_trace
    return type(_find_top_trace(())).__name__ != "EvalTrace" and is_traced(sys.modules["jax"].lax.neg(0))


def admit(value: object) -> None:
    if is_traced(value) and not program.current().session.is_tracing:
        raise TaichiRuntimeTypeError(
            "a value that jax.jit, jax.grad or another transformation is tracing can go to a kernel or a field "
            "only inside a function marked @ti.functional"
        )


def can_be_viewed(array: Any) -> bool:
    """Not if it is on another device, nor if PyTorch has only noted that it is to be negated."""
    return bool(array.__dlpack_device__()[0] == _CPU) and not (hasattr(array, "is_neg") and array.is_neg())


def on_host(array: Any) -> NDArray[Any]:
    """A view of the array's own memory if it can be viewed, or else a copy. It is writable if the array is."""
    if type(array) is np.ndarray:
        return array
    admit(array)
    if not is_foreign(array) or is_jax(array):  # JAX's arrays never change, and NumPy reads them from any device.
        return np.asarray(array)
    plain = array.detach() if hasattr(array, "detach") else array  # One that records gradients exports nothing.
    try:
        view = np.from_dlpack(plain if can_be_viewed(array) else _mirror(plain))
    except (BufferError, RuntimeError, TypeError, AttributeError) as error:
        raise TaichiValueError(f"this {type(array).__name__} cannot be read as a NumPy array: {error}") from None
    return view if view.flags.writeable or not hasattr(array, "__setitem__") else _unlocked(view)


def _mirror(tensor: Any) -> Any:
    return tensor.cpu().clone()


def _unlocked(view: NDArray[Any]) -> NDArray[Any]:
    """Before version 1.0 DLPack cannot say that memory is writable, so NumPy takes it that none is."""
    interface = view.__array_interface__
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"data": (interface["data"][0], False)}, of=view))


def copy_back(array: Any, contents: NDArray[Any]) -> None:
    """Store what was done to the copy that `on_host` made."""
    plain = array.detach()
    mirror = _mirror(plain)
    on_host(mirror)[...] = contents
    plain.copy_(mirror, False)
