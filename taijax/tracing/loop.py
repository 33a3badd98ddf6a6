"""`ti.repeat` in a trace. The body is called once to learn which memories it changes, and again to be recorded."""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from taijax.errors import TaichiRuntimeError, TaichiRuntimeTypeError
from taijax.jax_backend.lane_ops import Array
from taijax.runtime.foreign import is_traced
from taijax.runtime.memory import Memory
from taijax.tracing.planes import as_jax, blank, layout_of
from taijax.types.scalar import u32

if TYPE_CHECKING:
    from taijax.tracing.trace import Trace

Body = Callable[[Any], None]


class _State(NamedTuple):
    number: Array
    word: Array
    draws: Array
    planes: list[list[Array]]


def trace_loop(trace: Trace, count: Any, body: Body) -> None:
    if np.ndim(count) or np.dtype(getattr(count, "dtype", type(count))).kind not in "iub":
        raise TaichiRuntimeTypeError(f"ti.repeat takes a whole number of steps, not {count!r}")
    if not is_traced(count) and (count := operator.index(count)) <= 0:
        return
    earlier, trace.bytes_read, first_deed = trace.bytes_read, Counter(), len(trace.deeds)
    carried, is_random = _rehearse(trace, body)
    per_step, rehearsed = Counter({memory: trace.bytes_read[memory] for memory in carried}), trace.deeds[first_deed:]

    step = functools.partial(_step, trace, body, carried, jax.enable_x64.value)
    initial = _initial_state(trace, carried, may_be_empty=is_traced(count))
    state, length = trace.shared.rollouts.run(step, count, initial, per_step.total())
    if not _are_alike(rehearsed, trace.deeds[first_deed + len(rehearsed) :]):
        raise TaichiRuntimeError(
            "the body of ti.repeat is traced, so it must do the same at each call. Keep what changes in a field or "
            "compute it from the step; to swap two fields, take two steps in the body"
        )

    trace.word = state.word
    for memory, planes in zip(carried, state.planes):
        trace.keep(memory, planes)
    if is_random:
        trace.running.random_launches = state.draws
    trace.bytes_read = earlier + Counter({memory: length * size for memory, size in per_step.items()})


def _rehearse(trace: Trace, body: Body) -> tuple[list[Memory], bool]:
    """The memories that the body sets, and whether it draws random numbers."""
    found: list[Any] = []

    def once(number: Array) -> None:
        planes, draws = trace.planes, trace.running.random_launches
        with trace.scope():
            body(number)
            found.append([memory for memory, now in trace.planes.items() if now is not planes.get(memory)])
            found.append(trace.running.random_launches is not draws)

    jax.eval_shape(once, np.int32(0))
    return found[0], found[1]


def _are_alike(first: Sequence[tuple[Any, ...]], second: Sequence[tuple[Any, ...]]) -> bool:
    """What is traced in either may differ, and so may a NaN."""
    pairs = (pair for deeds in zip(first, second) for pair in zip(*deeds))
    return len(first) == len(second) and all(is_traced(x) or is_traced(y) or x == y or x != x for x, y in pairs)


def _initial_state(trace: Trace, carried: list[Memory], may_be_empty: bool) -> _State:
    """A memory that the rehearsal did not capture is set before it is read, and needs no contents."""
    known = (may_be_empty or memory in trace.planes or memory in trace.captures for memory in carried)
    planes = [trace.get(memory) if is_known else blank(layout_of(memory)) for memory, is_known in zip(carried, known)]
    draws = trace.running.random_launches
    draws = np.uint32(u32.wrap(draws)) if isinstance(draws, int) else draws
    with jax.enable_x64(True):
        state: _State = jax.tree.map(as_jax, _State(np.int32(0), trace.word, draws, planes))
    return state


def _step(trace: Trace, body: Body, carried: list[Memory], is_x64: bool, state: _State) -> _State:
    with trace.scope():
        for memory, planes in zip(carried, state.planes):
            trace.keep(memory, planes)
        trace.word, trace.running.random_launches = state.word, state.draws
        with jax.enable_x64(is_x64):  # As the caller had it.
            body(state.number)
        latest = [list(map(as_jax, trace.planes[memory])) for memory in carried]
        return _State(state.number + 1, trace.word, trace.running.random_launches, latest)
