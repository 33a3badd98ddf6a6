"""Along which axis a field or an ndarray is split among devices."""

from __future__ import annotations

import numbers
from typing import Any, Protocol, TypeAlias, cast

from taijax.errors import TaichiValueError
from taijax.runtime.backend import Backend, Storage
from taijax.types.compound import Type

Split: TypeAlias = int | bool | None
"""An axis, `False` for a copy on each device, or `None` to leave it to the backend."""


class _Spreading(Protocol):
    """A backend with several devices."""

    def usual_axis(self, shape: tuple[int, ...]) -> int | None: ...

    def allocate_split(self, shape: tuple[int, ...], element: Type, axis: int | None) -> Storage: ...


def checked_split(split: Any) -> Split:
    if split is None or split is False:
        return split
    if split is True or not isinstance(split, numbers.Integral):
        raise TaichiValueError(f"split must be the number of an axis, or False, not {split!r}")
    return int(split)


def allocate(backend: Backend, shape: tuple[int, ...], element: Type, split: Split) -> Storage:
    if split is not None and split is not False and not -len(shape) <= split < len(shape):
        raise TaichiValueError(f"split={split} names no axis of shape {shape}")
    if not hasattr(backend, "allocate_split"):
        return backend.allocate(shape, element)
    spreading = cast(_Spreading, backend)
    axis = spreading.usual_axis(shape) if split is None else None if split is False else split % len(shape)
    return spreading.allocate_split(shape, element, axis)


def allocate_copy(backend: Backend, original: Any, shape: tuple[int, ...], element: Type) -> Storage:
    """For a box of another storage, on the devices that have its elements."""
    if not hasattr(backend, "allocate_copy"):
        return backend.allocate(shape, element)
    return cast(Storage, backend.allocate_copy(original, shape, element))
