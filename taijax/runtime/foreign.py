"""Arrays of other libraries as NumPy arrays, by way of DLPack. None of those libraries is imported."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiValueError

_CPU = 1  # DLPack's number for the device.


def is_foreign(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray)


def is_on_host(array: Any) -> bool:
    return bool(array.__dlpack_device__()[0] == _CPU)


def on_host(array: Any) -> NDArray[Any]:
    """A view of the array's own memory, or a copy if that is on another device. It is writable if the array is."""
    if not is_foreign(array):
        return np.asarray(array)
    if hasattr(array, "at"):  # JAX's arrays never change, and NumPy reads them from any device.
        return np.asarray(array)
    plain = array.detach() if hasattr(array, "detach") else array  # One that records gradients exports nothing.
    try:
        view = np.from_dlpack(plain if is_on_host(array) else plain.cpu())
    except (BufferError, RuntimeError, TypeError, AttributeError) as error:
        raise TaichiValueError(f"this {type(array).__name__} cannot be read as a NumPy array: {error}") from None
    return view if view.flags.writeable or not hasattr(array, "__setitem__") else _unlocked(view)


def _unlocked(view: NDArray[Any]) -> NDArray[Any]:
    """Before version 1.0 DLPack cannot say that memory is writable, so NumPy takes it that none is."""
    interface = view.__array_interface__
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"data": (interface["data"][0], False)}, of=view))


def copy_back(array: Any, contents: NDArray[Any]) -> None:
    """Store what was done to the copy that `on_host` made of a tensor on another device."""
    plain = array.detach()
    mirror = plain.cpu()
    on_host(mirror)[...] = contents
    plain.copy_(mirror, False)
