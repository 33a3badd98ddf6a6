"""The engine that traces for XLA:CPU."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from taijax.ir.external import Function
from taijax.jax_backend import barrier, calling
from taijax.jax_backend.engine import Engine, State, Update, combine
from taijax.jax_backend.jax_engine import JaxEngine
from taijax.jax_backend.lane_ops import Array, identity, is_concrete
from taijax.types.scalar import from_numpy

STAGE = "taijax_stage"
"""The name of the inner `jit` around each outermost loop."""

_UNROLLED = 4  # XLA stores a pointer to each array of a loop at every trip.
_GATHERS_BITS = np.uint64(sum(1 << 56 - 7 * k for k in range(8)))  # From the lowest of each byte to the highest byte.


def _at(array: Array, position: Array) -> Array:
    return lax.dynamic_slice(array, [position], [1], allow_negative_indices=False)


def _unsigned(starts: Sequence[Array]) -> list[Array]:
    """Halves the cost of XLA's clamp. A start that is negative belongs to lanes that are masked off."""
    return [np.uint32(start) if isinstance(start, int) else start.astype(np.uint32) for start in starts]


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

    def call(self, function: Function, mask: Array, columns: Sequence[Array]) -> Sequence[Array]:
        """By XLA's own foreign calls, which need no Python."""
        name = f"taijax {function.address} {function.parameters}"
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(calling.xla_handler(function, jax.ffi.include_dir())))
        shapes = [jax.ShapeDtypeStruct(column.shape, column.dtype) for column in columns]
        in_place = {k + 1: k for k in range(len(columns))}
        return jax.ffi.ffi_call(name, shapes, has_side_effect=True, input_output_aliases=in_place)(mask, *columns)

    def slice(self, array: Array, starts: Sequence[Array], sizes: Sequence[int]) -> Array:
        return super().slice(array, _unsigned(starts), sizes)

    def overwrite(self, array: Array, starts: Sequence[Array], block: Array) -> Array:
        return super().overwrite(array, _unsigned(starts), block)

    def gather(self, plane: Array, address: Array) -> Array:
        return super().gather(plane, address.astype(np.uint32) if self.in_stage else address)

    def scatter(self, planes: dict[Any, Array], updates: Sequence[Update]) -> None:
        if not self.in_stage:
            return Engine.scatter(self, planes, updates)
        turns = [self.turn(update) for update in updates]
        keys = list(dict.fromkeys(update.plane for update in updates))

        def play(lane: Array, state: list[Array]) -> list[Array]:
            current = dict(zip(keys, state))
            for update, turn in zip(updates, turns):
                current[update.plane] = turn(current[update.plane], lane)[0]
            return list(current.values())

        return planes.update(zip(keys, self.each_lane(updates, play, [planes[key] for key in keys])))

    def exchange(self, plane: Array, update: Update) -> tuple[Array, Array]:
        if not self.in_stage:
            return super().exchange(plane, update)
        turn = self.turn(update)

        def play(lane: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            plane, old = turn(state[0], lane)
            return plane, self.overwrite(state[1], [lane], old)

        return self.each_lane([update], play, (plane, jnp.zeros_like(update.value)))

    def each_lane(self, updates: Sequence[Update], play: Callable[[Array, State], State], state: State) -> State:
        count = updates[0].address.size
        if count >= 8 and all(update.busy.shape for update in updates):
            return self.each_of(
                functools.reduce(jnp.logical_or, {id(x.busy): x.busy for x in updates}.values()), play, state
            )
        step = _UNROLLED if count % _UNROLLED == 0 and len(updates) < _UNROLLED else 1

        def trip(s: tuple[Array, State]) -> tuple[Array, State]:
            return s[0] + step, functools.reduce(lambda state, k: play(s[0] + k, state), range(step), s[1])

        return self.loop(lambda s: s[0] < count, trip, (np.uint32(0), state))[1]

    def each_of(self, mask: Array, play: Callable[[Array, State], State], state: State) -> State:
        """In time that goes by the number of lanes in the mask, which becomes the bits of a few words."""
        flags = jnp.pad(mask.astype(np.uint8), (0, -mask.size % 32))
        octets = lax.bitcast_convert_type(flags.reshape(-1, 8), np.uint64) * _GATHERS_BITS >> np.uint64(56)
        words = lax.bitcast_convert_type(octets.astype(np.uint8).reshape(-1, 4), np.uint32)

        def take_word(number: Array, state: State) -> State:
            def take_bit(s: tuple[Array, State]) -> tuple[Array, State]:
                return s[0] & s[0] - 1, play(32 * number + 31 - lax.clz(s[0] & -s[0]), s[1])

            return self.loop(lambda s: s[0] != 0, take_bit, (_at(words, number).reshape(()), state))[1]

        if words.size == 1:
            return take_word(np.uint32(0), state)
        return self.loop(lambda s: s[0] < words.size, lambda s: (s[0] + 1, take_word(*s)), (np.uint32(0), state))[1]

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
