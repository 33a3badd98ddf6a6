"""A memory's contents as JAX values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiRuntimeError
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout
from taijax.runtime.foreign import is_traced
from taijax.runtime.memory import Memory, Position
from taijax.types.scalar import ScalarType


def layout_of(memory: Memory) -> Layout:
    """Its planes have no filler, though they may be split."""
    kept = getattr(memory.storage, "layout", None)
    return replace(Layout.for_field(memory.shape, memory.element), partition=kept and kept.partition)


def captured(layout: Layout, contents: NDArray[Any]) -> list[NDArray[Any]]:
    """A plane that is all zeros, as most are that hold a whole run, takes no room."""
    return [x if x.ravel().view(np.uint8).any() else blank(layout)[0] for x in layout.split(contents)]


def blank(layout: Layout) -> list[NDArray[Any]]:
    return [np.broadcast_to(layout.element.dtype.numpy.type(0), layout.plane_shape)] * layout.plane_count


def as_jax(plane: Array) -> Array:
    """Needs `enable_x64`."""
    if isinstance(plane, np.ndarray) and plane.size > 1 and not any(plane.strides):
        return jnp.full(plane.shape, plane.flat[0])
    return jnp.asarray(plane)


def as_scalar(value: Any, dtype: ScalarType) -> Array:
    """Needs `enable_x64`."""
    return value.astype(dtype.numpy) if is_traced(value) else jnp.asarray(dtype.numpy.type(value))


def as_number(scalar: Array) -> Array:
    """In Python scope a `u1` is an integer."""
    return scalar.astype(np.int32) if scalar.dtype == bool else scalar


def _around(plane: Array, at: Position) -> list[Array]:
    """The scalars before one, that one, and those after it. JAX cannot transpose indexing in f64 without x64."""
    start = int(np.ravel_multi_index(at, plane.shape))
    return jnp.split(plane.ravel(), [start, start + 1])


class TracedStorage:
    """A view of a list of planes. Changing it gives `keep` a new list."""

    def __init__(self, layout: Layout, get: Callable[[], list[Array]], keep: Callable[[list[Array]], None]) -> None:
        self.layout, self.get, self.keep = layout, get, keep
        self.shape, self.dtype = layout.shape + layout.element.shape, layout.element.dtype.numpy

    def read(self, index: Position, component: int) -> Any:
        k, at = self.layout.locate(index, component)
        with jax.enable_x64(True):
            plane = self.get()[k]
            return as_number(_around(plane, at)[1].reshape(())) if is_traced(plane) else np.asarray(plane).item(at)

    def write(self, index: Position, component: int, value: Any) -> None:
        (k, at), planes = self.layout.locate(index, component), list(self.get())
        with jax.enable_x64(True):
            if is_traced(value) or is_traced(planes[k]):
                before, _, after = _around(as_jax(planes[k]), at)
                new = as_scalar(value, self.layout.element.dtype).reshape(1)
                planes[k] = jnp.concatenate([before, new, after]).reshape(planes[k].shape)
            else:
                planes[k] = np.array(planes[k])
                planes[k][at] = value
        self.keep(planes)

    def to_numpy(self) -> NDArray[Any]:
        if any(map(is_traced, self.get())):
            raise TaichiRuntimeError("these contents are being traced, so NumPy cannot have them; use to_jax()")
        return self.layout.join([np.asarray(plane) for plane in self.get()])

    def from_numpy(self, array: NDArray[Any]) -> None:
        self.keep(captured(self.layout, array))

    def fill(self, element: Array) -> None:
        xp = jnp if is_traced(element) else np
        with jax.enable_x64(True):
            shares = self.layout.shares(element.astype(self.dtype))
            self.keep([xp.broadcast_to(share, self.layout.plane_shape) for share in shares])

    def to_jax(self) -> Array:
        return self.layout.join([as_jax(plane) for plane in self.get()])

    def from_jax(self, array: Array) -> None:
        self.keep(self.layout.columns(array))
