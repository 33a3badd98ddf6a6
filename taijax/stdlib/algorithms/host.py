"""Sorting and scanning from Python scope, by the array library that is fastest where the data is."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from taijax.errors import TaichiValueError, user_facing
from taijax.runtime import program
from taijax.runtime.container import Container
from taijax.runtime.struct_field import StructField


@contextmanager
def _library() -> Iterator[Any]:
    if not program.current().backend.is_accelerator:
        yield np
        return
    jax = program.import_with_jax("jax")
    with jax.enable_x64(True):
        yield jax.numpy


def _contents(xp: Any, data: Container) -> Any:
    return data.to_numpy() if xp is np else data.to_jax()


def _replace(xp: Any, data: Container, contents: Any) -> None:
    (data.from_numpy if xp is np else data.from_jax)(contents)


def _require_scalars(what: str, data: Any) -> None:
    if not isinstance(data, Container) or len(data.shape) != 1 or data.element_shape:
        raise TaichiValueError(f"{what} must be a field or an ndarray of scalars with one axis, not {data!r}")


def _columns(values: Any) -> list[Any]:
    if isinstance(values, StructField):
        return [column for member in values._members.values() for column in _columns(member)]
    return [] if values is None else [values]


@user_facing
def parallel_sort(keys: Any, values: Any = None) -> None:
    """Sort `keys` in place, ascending with NaNs last, and move `values` with them. Equal keys keep their order."""
    _require_scalars("the keys", keys)
    columns = _columns(values)
    if not all(isinstance(column, Container) and column.shape == keys.shape for column in columns):
        raise TaichiValueError(f"the values must be a field or an ndarray of shape {keys.shape}, not {values!r}")
    with _library() as xp:
        if not columns:
            return _replace(xp, keys, xp.sort(_contents(xp, keys)))
        order = xp.argsort(_contents(xp, keys), stable=True)
        for column in dict.fromkeys([keys, *columns]):
            _replace(xp, column, _contents(xp, column)[order])
    return None


class PrefixSumExecutor:
    """Replaces each of the first `length` elements with the sum up to and including it."""

    def __init__(self, length: int) -> None:
        self.length = operator.index(length)

    @user_facing
    def run(self, input_arr: Any) -> None:
        _require_scalars("the input", input_arr)
        if not 0 <= self.length <= input_arr.shape[0]:
            raise TaichiValueError(f"an input of {input_arr.shape[0]} elements has no prefix of {self.length}")
        with _library() as xp:
            contents = _contents(xp, input_arr)
            sums = xp.cumsum(contents[: self.length], dtype=contents.dtype)
            _replace(xp, input_arr, xp.concatenate([sums, contents[self.length :]]))
