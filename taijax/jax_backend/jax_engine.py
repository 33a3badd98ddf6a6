"""The engine that traces. What it makes is plain JAX: pure, untagged, and fit for any platform."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from taijax.jax_backend import barrier
from taijax.jax_backend.engine import Engine, State, Update, combine
from taijax.jax_backend.lane_ops import Array, identity, is_concrete
from taijax.types.scalar import from_numpy

STAGE = "taijax_stage"
"""The name of the inner `jit` around each outermost loop."""

_POINTS = lax.GatherDimensionNumbers(offset_dims=(), collapsed_slice_dims=(0,), start_index_map=(0,))


def _at(array: Array, position: Array) -> Array:
    return lax.dynamic_slice(array, [position], [1], allow_negative_indices=False)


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

    def put(self, plane: Array, update: Update) -> Array:
        target = plane.at[jnp.where(update.enabled, update.address, np.int32(plane.size))]
        if update.op in (None, "add") or (update.op in ("min", "max") and plane.dtype.kind != "f"):
            return getattr(target, update.op or "set")(update.value, mode="drop")
        return self.exchange(plane, update)[0]

    def reduce(self, op: str, array: Array, axes: tuple[int, ...]) -> Array:
        if op in ("min", "max") and array.dtype.kind == "f":  # These ignore a NaN, which is their identity.
            far = array.dtype.type(np.inf if op == "min" else -np.inf)
            extreme = getattr(jnp, op)(jnp.where(array == array, array, far), axes)
            return jnp.where(extreme == far, array.dtype.type(np.nan), extreme)
        return getattr(lax, f"reduce_{ {'add': 'sum', 'mul': 'prod'}.get(op, op) }")(array, axes)

    def loop(self, holds: Callable[[State], Array], body: Callable[[State], State], state: State) -> State:
        return lax.while_loop(holds, body, state)

    def branch(self, holds: Array, body: Callable[[State], State], state: State) -> State:
        # Not `lax.cond`: XLA updates a plane in place in a loop, but copies it around a conditional.
        return self.loop(lambda s: s[0], lambda s: (np.False_, body(s[1])), (holds, state))[1]

    def tell_host(self, listener: Callable[..., None], *arrays: Array) -> None:
        # The callback's thread has no `enable_x64`, and would narrow 64-bit values.
        types = [(array.dtype, array.shape) for array in arrays]

        def receive(*raw: Array) -> None:
            listener(*(np.asarray(data).view(dtype).reshape(shape) for data, (dtype, shape) in zip(raw, types)))

        # Without the barrier XLA merges these bitcasts with earlier ones, wrongly.
        flat = lax.optimization_barrier([jnp.ravel(array) for array in arrays])
        jax.debug.callback(receive, *(array.view(np.uint8) for array in flat), ordered=True)


class CpuEngine(JaxEngine):
    """Marks the loops that XLA:CPU should compile whole. These cannot hold a scatter or a sort,
    so lanes take their turns in a scalar loop, which needs no atomics either."""

    def __init__(self) -> None:
        self.in_stage = False

    def stage(self, body: Callable[[State], State], state: State) -> State:
        if self.in_stage:
            return body(state)

        def staged(state: State) -> State:
            return body(state)

        staged.__name__, self.in_stage = STAGE, True
        result: State = jax.jit(staged)(state)
        self.in_stage = False
        return result

    def meet(self, flags: Array, worker: Array, workers: Array, planes: State) -> tuple[Array, State]:
        return barrier.meet(flags, worker, workers, planes)

    def gather(self, plane: Array, address: Array) -> Array:
        return super().gather(plane, address.astype(np.uint32) if self.in_stage else address)

    def scatter(self, planes: dict[Any, Array], updates: Sequence[Update]) -> None:
        if not self.in_stage:
            return super().scatter(planes, updates)
        turns = [self.turn(update) for update in updates]
        keys = list(dict.fromkeys(update.plane for update in updates))

        def play(lane: Array, state: list[Array]) -> list[Array]:
            current = dict(zip(keys, state))
            for update, turn in zip(updates, turns):
                current[update.plane] = turn(current[update.plane], lane)[0]
            return list(current.values())

        return planes.update(zip(keys, self.each_lane(updates[0], play, [planes[key] for key in keys])))

    def exchange(self, plane: Array, update: Update) -> tuple[Array, Array]:
        if not self.in_stage:
            return super().exchange(plane, update)
        turn = self.turn(update)

        def play(lane: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            plane, old = turn(state[0], lane)
            return plane, self.overwrite(state[1], [lane], old)

        return self.each_lane(update, play, (plane, jnp.zeros_like(update.value)))

    def each_lane(self, update: Update, play: Callable[[Array, State], State], state: State) -> State:
        count = update.address.size
        return self.loop(lambda s: s[0] < count, lambda s: (s[0] + 1, play(*s)), (np.uint32(0), state))[1]

    def turn(self, update: Update) -> Callable[[Array, Array], tuple[Array, Array]]:
        """One lane's part of an update: from the plane and the lane to the new plane and the old value."""
        value, enabled = update.value, update.enabled
        address = update.address.astype(np.uint32)  # Halves the cost of XLA's clamp.
        is_masked = not (is_concrete(enabled) and enabled.all())
        if is_masked and update.op:
            value, is_masked = jnp.where(enabled, value, identity(update.op, from_numpy(value.dtype))), False

        def play(plane: Array, lane: Array) -> tuple[Array, Array]:
            where = _at(address, lane).reshape(())
            old = _at(plane, where)
            new = combine(update.op, old, _at(value, lane))
            return self.overwrite(plane, [where], jnp.where(_at(enabled, lane), new, old) if is_masked else new), old

        return play
