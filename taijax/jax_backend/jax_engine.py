"""The engine that traces. What it makes is plain JAX: pure, untagged, and fit for any platform."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback

from taijax.ir.external import Function
from taijax.jax_backend import calling
from taijax.jax_backend.engine import Engine, State, Update
from taijax.jax_backend.lane_ops import Array, is_concrete

_POINTS = lax.GatherDimensionNumbers(offset_dims=(), collapsed_slice_dims=(0,), start_index_map=(0,))


def _reordered(bits: Array) -> Array:
    """From the bits of floats to integers in the same order, and back. The least and the greatest are NaNs."""
    limits = np.iinfo(bits.dtype)
    return bits ^ (bits >> limits.dtype.type(limits.bits - 1)) & limits.dtype.type(limits.max)


class JaxEngine(Engine):
    xp = jnp

    def positions(self, shape: tuple[int, ...], axis: int) -> Array:
        return lax.broadcasted_iota(np.int32, [n if a == axis else 1 for a, n in enumerate(shape)], axis)

    def slice(self, array: Array, starts: Sequence[Array], sizes: Sequence[int]) -> Array:
        if tuple(sizes) == array.shape:
            return array
        if all(map(is_concrete, starts)):
            return lax.slice(array, list(map(int, starts)), [int(a) + n for a, n in zip(starts, sizes)])
        return lax.dynamic_slice(array, starts, sizes, allow_negative_indices=False)

    def overwrite(self, array: Array, starts: Sequence[Array], block: Array) -> Array:
        if block.shape == array.shape:
            return jnp.asarray(block)
        return lax.dynamic_update_slice(array, block, starts, allow_negative_indices=False)

    def gather(self, plane: Array, address: Array) -> Array:
        # XLA clamps every address all the same; the promise only stops JAX from doing it again.
        return lax.gather(plane, address.reshape(*address.shape, 1), _POINTS, (1,), mode="promise_in_bounds")

    def every(self, array: Array, stride: int) -> Array:
        return lax.slice(array, [0], array.shape, [stride])

    def put(self, plane: Array, update: Update) -> Array:
        target = plane.at[jnp.where(update.enabled, update.address, np.int32(plane.size))]
        if update.op in (None, "add") or (update.op in ("min", "max") and plane.dtype.kind != "f"):
            return getattr(target, update.op or "set")(update.value, mode="drop")
        return self.exchange(plane, update)[0]

    def scatter(self, planes: dict[Any, Array], updates: Sequence[Update]) -> None:
        """Each is a launch on an accelerator, so the atomics on a plane go as one."""
        for key in dict.fromkeys(update.plane for update in updates):
            for op, run in itertools.groupby((x for x in updates if x.plane == key), lambda update: update.op):
                some = list(run)
                if op and len(some) > 1:
                    columns = zip(*((x.address, x.enabled, x.value) for x in some))
                    some = [Update(key, op, *map(jnp.concatenate, columns))]
                super().scatter(planes, some)

    def reduce(self, op: str, array: Array, axes: tuple[int, ...]) -> Array:
        if op in ("min", "max") and array.dtype.kind == "f":  # These ignore a NaN, which is their identity.
            integers = np.iinfo(f"i{array.dtype.itemsize}")  # Which, unlike floats, are reduced many at a time.
            keys = _reordered(lax.bitcast_convert_type(array, integers.dtype))
            keys = jnp.where(array == array, keys, integers.dtype.type(integers.max if op == "min" else integers.min))
            return lax.bitcast_convert_type(_reordered(self.reduce(op, keys, axes)), array.dtype)
        return getattr(lax, f"reduce_{ {'add': 'sum', 'mul': 'prod'}.get(op, op) }")(array, axes)

    def loop(self, holds: Callable[[State], Array], body: Callable[[State], State], state: State) -> State:
        return lax.while_loop(holds, body, state)

    def count(self, trips: int, body: Callable[[State], State], state: State, unrolled: int = 1) -> State:
        def trip(state: State, _: None) -> tuple[State, None]:
            return body(state), None

        return lax.scan(trip, state, length=trips, unroll=unrolled)[0]

    def branch(self, holds: Array, body: Callable[[State], State], state: State) -> State:
        # Not `lax.cond`: XLA updates a plane in place in a loop, but copies it around a conditional.
        return self.loop(lambda s: s[0], lambda s: (np.False_, body(s[1])), (holds, state))[1]

    def tell_host(self, listener: Callable[..., None], *arrays: Array) -> None:
        octets, restored = _as_bytes(arrays)
        self.call_host(lambda *raw: listener(*restored(raw)), *octets)

    def call_host(self, listener: Callable[..., None], *arrays: Array) -> None:
        jax.debug.callback(listener, *arrays, ordered=True)

    def call(self, function: Function, mask: Array, columns: Sequence[Array]) -> Sequence[Array]:
        octets, restored = _as_bytes([mask, *columns])

        def on_host(*raw: Array) -> list[Array]:
            return [column.view(np.uint8) for column in calling.on_host(function, *restored(raw))]

        left = io_callback(on_host, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in octets[1:]], *octets)
        return [raw.view(column.dtype) for raw, column in zip(lax.optimization_barrier(left), columns)]


def _as_bytes(arrays: Sequence[Array]) -> tuple[list[Array], Callable[[Sequence[Array]], list[Array]]]:
    """For a callback, whose thread has no `enable_x64` and would narrow 64-bit values. Also gives the way back."""
    types = [(array.dtype, array.shape) for array in arrays]

    def restored(raw: Sequence[Array]) -> list[Array]:
        return [np.asarray(data).view(dtype).reshape(shape) for data, (dtype, shape) in zip(raw, types)]

    # Without the barrier XLA merges these bitcasts with earlier ones, wrongly.
    flat = lax.optimization_barrier([jnp.ravel(array) for array in arrays])
    return [array.view(np.uint8) for array in flat], restored
