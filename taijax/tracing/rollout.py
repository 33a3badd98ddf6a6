"""A step, taken many times, with checkpoints for the way back."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax
from jax.extend import core

from taijax.jax_backend.lane_ops import Array
from taijax.runtime.foreign import is_traced
from taijax.tracing.contexts import outside

T = TypeVar("T")
State = list[Array]

_MOST_REMEMBERED = 32


def _segment_length(steps: int, state: int, per_step: int) -> int:
    """The way back holds a `state` for each segment, and what each step of one segment logs. This balances the two.

    When fields hold the whole run, there are only a few segments or one, and time and memory stay linear.
    """
    best = max(1, math.isqrt(steps * state // max(1, per_step)))
    if 2 * best >= steps:
        return steps
    near = sorted(range(-(-best // 2), 2 * best), key=lambda length: abs(length - best))
    return next((length for length in near if steps % length == 0), best)  # A remainder would be compiled apart.


def _roll(jaxpr: Any, steps: int, length: int, constants: Sequence[Array], state: State) -> State:
    def take(count: int, once: Callable[[State], State], state: State) -> State:
        return lax.scan(lambda state, _: (once(state), None), state, None, count)[0] if count else state

    step = functools.partial(_step, jaxpr, constants)
    if length == steps:
        return take(steps, step, state)
    segment = jax.checkpoint(functools.partial(take, length, step), prevent_cse=False)
    return take(steps % length, step, take(steps // length, segment, state))


def _step(jaxpr: Any, constants: Sequence[Array], state: State) -> State:
    with jax.enable_x64(True):
        return list(jax.core.eval_jaxpr(jaxpr, constants, *state))


def _structure(jaxpr: Any) -> Hashable:
    """Equal for jaxprs that do the same."""
    numbers: dict[object, int] = {}

    def atoms(some: Sequence[Any]) -> Hashable:
        return tuple(
            (
                x.aval,
                np.asarray(x.val).tobytes() if isinstance(x, core.Literal) else numbers.setdefault(x, len(numbers)),
            )
            for x in some
        )

    equations = ((e.primitive, *e.params.items(), atoms(e.invars), atoms(e.outvars)) for e in jaxpr.eqns)
    return atoms(jaxpr.constvars), atoms(jaxpr.invars), *equations, atoms(jaxpr.outvars)


class Rollouts:
    """A body is traced anew at each call. If it has come out as before, so has its compiled loop."""

    def __init__(self) -> None:
        self._compiled: dict[Hashable, Callable[..., State]] = {}

    def run(self, step: Callable[[T], T], steps: Any, initial: T, logged_per_step: int) -> tuple[T, int]:
        """Gives the last state, and how many steps' logs the way back holds at once."""
        state, tree = jax.tree.flatten(initial)
        with jax.enable_x64(True):
            closed = jax.make_jaxpr(lambda *flat: jax.tree.leaves(step(jax.tree.unflatten(tree, flat))))(*state)
        if is_traced(steps):
            state = lax.fori_loop(0, steps, lambda _, state: _step(closed.jaxpr, closed.consts, state), state)
            return jax.tree.unflatten(tree, state), 0
        length = _segment_length(steps, sum(x.size * x.dtype.itemsize for x in state), logged_per_step)
        key = _structure(closed.jaxpr), steps, length
        rollout = self._compiled.pop(key, None) or jax.jit(functools.partial(_roll, closed.jaxpr, steps, length))
        self._compiled[key] = rollout
        if len(self._compiled) > _MOST_REMEMBERED:
            del self._compiled[next(iter(self._compiled))]
        with outside():
            return jax.tree.unflatten(tree, rollout(closed.consts, state)), length
