"""The engine that computes each operation as the vectoriser reaches it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from taijax.ir.external import Function
from taijax.jax_backend import calling
from taijax.jax_backend.engine import Engine, State, Update
from taijax.jax_backend.lane_ops import Array

_UFUNCS: dict[str, Any] = {
    **{"add": np.add, "mul": np.multiply, "min": np.fmin, "max": np.fmax},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}


def _block(starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(map(int, starts), sizes))


class NumpyEngine(Engine):
    xp = np

    def positions(self, shape: tuple[int, ...], axis: int) -> Array:
        return np.arange(shape[axis], dtype=np.int32).reshape([-1 if a == axis else 1 for a in range(len(shape))])

    def slice(self, array: Array, starts: Sequence[Array], sizes: Sequence[int]) -> Array:
        return array[_block(starts, sizes)].copy()

    def overwrite(self, array: Array, starts: Sequence[Array], block: Array) -> Array:
        array[_block(starts, block.shape)] = block
        return array

    def gather(self, plane: Array, address: Array) -> Array:
        return plane.take(address, mode="clip")

    def put(self, plane: Array, update: Update) -> Array:
        address, value = update.address, update.value
        if not update.enabled.all():
            address, value = address[update.enabled], value[update.enabled]
        if update.op:
            _UFUNCS[update.op].at(plane, address, value)
        else:
            plane[address] = value
        return plane

    def reduce(self, op: str, array: Array, axes: tuple[int, ...]) -> Array:
        return _UFUNCS[op].reduce(array, axes, dtype=array.dtype)

    def loop(self, holds: Callable[[State], Array], body: Callable[[State], State], state: State) -> State:
        while holds(state):
            state = body(state)
        return state

    def branch(self, holds: Array, body: Callable[[State], State], state: State) -> State:
        return body(state) if holds else state

    def tell_host(self, listener: Callable[..., None], *arrays: Array) -> None:
        listener(*arrays)

    def call(self, function: Function, mask: Array, columns: Sequence[Array]) -> Sequence[Array]:
        return calling.on_host(function, mask, *columns)
