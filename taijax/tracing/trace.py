"""The session inside a `ti.functional` function: launches become primitives, and fields hold JAX values."""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from taijax.errors import TaichiRuntimeError, TaichiRuntimeTypeError, TaichiValueError
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.reports import NO_FAULT, Reports
from taijax.runtime.foreign import is_traced
from taijax.runtime.launch import Call
from taijax.runtime.memory import Memory, Position, Session
from taijax.runtime.program import Program
from taijax.tracing.guard import Capture, guard
from taijax.tracing.plan import Plan
from taijax.tracing.planes import TracedStorage, as_jax, as_scalar, blank, captured
from taijax.tracing.primitive import launch
from taijax.tracing.rollout import Rollouts
from taijax.types.scalar import u32

_HINT = 'launched outside a functional function, with ti.init(backend="ref"), it names the iteration'


class _Shared:
    """Between all the traces of a program."""

    def __init__(self, running: Program) -> None:
        self.backend, self.reports, self.rollouts = running.jax_backend, Reports(_HINT), Rollouts()


class _LoopState(NamedTuple):
    number: Array
    word: Array
    draws: Array
    planes: list[list[Array]]


def _layout(memory: Memory) -> Layout:
    return Layout.for_field(memory.shape, memory.element)


class Trace(Session):
    name = "a ti.functional function"
    is_tracing = True

    def __init__(self, running: Program) -> None:
        self.running = running
        self.shared = running.made(_Shared)
        self.captures: dict[Memory, tuple[Capture, list[Array]]] = {}
        self.planes: dict[Memory, list[Array]] = {}
        """Of the memories that have been set."""
        self.word: Array = NO_FAULT
        self.level: object = None
        """JAX's trace, where the innermost functional function or loop body began."""
        self.bytes_read: Counter[Memory] = Counter()
        """What a gradient would have to log, if the memory changes."""
        self.is_muted = False

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What happens inside is forgotten."""
        outer = self.planes, self.word, self.level, self.running.random_launches
        self.planes, self.word, self.level = dict(self.planes), NO_FAULT, core.get_opaque_trace_state()
        try:
            yield
        finally:
            self.planes, self.word, self.level, self.running.random_launches = outer

    @contextmanager
    def checked_scope(self) -> Iterator[None]:
        with self.scope():
            yield
            if self.captures or self.word is not NO_FAULT:
                guard(self.word, (capture for capture, _ in self.captures.values()), self.shared.reports)

    def get(self, memory: Memory) -> list[Array]:
        if memory in self.planes:
            return self.planes[memory]
        if memory not in self.captures:
            self.captures[memory] = Capture(memory), captured(_layout(memory), memory.storage.to_numpy())
        return self.captures[memory][1]

    def keep(self, memory: Memory, planes: list[Array]) -> None:
        self._require_own_level()
        self.planes[memory] = planes

    def _require_own_level(self) -> None:
        if core.get_opaque_trace_state() != self.level:
            raise TaichiRuntimeError(
                "a field cannot be changed from within lax.scan, jax.jit or another transformation, which would lose "
                "the change; use ti.repeat, or mark the inner function @ti.functional and return what it computes"
            )

    # As a session

    def storage(self, memory: Memory) -> TracedStorage:
        return TracedStorage(_layout(memory), functools.partial(self.get, memory), functools.partial(self.keep, memory))

    def write(self, memory: Memory, position: Position, component: int, value: Any) -> None:
        if memory.shape == memory.element.shape == ():
            return self.storage(memory).fill(value if is_traced(value) else memory.element.dtype.numpy.type(value))
        return self.storage(memory).write(position, component, value)

    def overwrite(self, memory: Memory, action: Callable[[Any], None]) -> None:
        action(self.storage(memory))

    def customised(self, function: Callable[[], Any], gradient: Callable[[], None] | None) -> Any:
        """A gradient by hand works on `.grad` fields, so here its function is differentiated as it is written."""
        was_muted, self.is_muted = self.is_muted, self.is_muted or not gradient
        try:
            return function()
        finally:
            self.is_muted = was_muted

    def launch(self, call: Call) -> Sequence[Array]:
        if not call.code.written and core.get_opaque_trace_state() != self.level:
            with self.checked_scope():
                return self.launch(call)
        self._require_own_level()
        if any(call.memories[k].storage is None for k in call.code.written):
            raise TaichiValueError(
                f"{call.code.kernel.name} writes to an array argument, which a functional function cannot undo; "
                "pass a ti.ndarray"
            )
        layouts = tuple(
            _layout(memory) if memory.storage else Layout.of_array(memory.for_launch, buffer.type)
            for buffer, memory in zip(call.code.kernel.buffers, call.memories)
        )
        plan = call.code.made(Plan, self.shared.backend, self.shared.reports, layouts, self.is_muted)
        with jax.enable_x64(True):
            planes = {x: [as_scalar(value, x.type.dtype)] for x, value in zip(plan.arguments, call.scalars)}
            for buffer, memory, layout in zip(plan.buffers, call.memories, layouts):
                if memory.storage is None:
                    planes[buffer] = [jnp.array(memory.for_launch).reshape(layout.plane_shape)]
                elif buffer in plan.operation.inputs:
                    planes[buffer] = list(map(as_jax, self.get(memory)))
        outputs, word = launch(plan.operation, planes)
        self.planes.update((m, outputs[x]) for x, m in zip(plan.buffers, call.memories) if x in outputs and m.storage)
        self.word = word if self.word is NO_FAULT else jax.lax.min(self.word, word)
        self.bytes_read.update(dict(zip(call.memories, plan.bytes_read)))
        return [outputs[result][0] for result in plan.results]

    def repeat(self, count: Any, body: Callable[[Any], None]) -> None:
        self._require_own_level()
        if np.ndim(count) or np.dtype(getattr(count, "dtype", type(count))).kind not in "iub":
            raise TaichiRuntimeTypeError(f"ti.repeat takes a whole number of steps, not {count!r}")
        if not is_traced(count) and (count := operator.index(count)) <= 0:
            return
        earlier, self.bytes_read = self.bytes_read, Counter()
        carried, is_random = self._rehearse(body)
        per_step = Counter({memory: self.bytes_read[memory] for memory in carried})
        step, is_x64 = functools.partial(self._step, body, carried), jax.enable_x64.value
        with jax.enable_x64(True):
            state = self._initial_state(carried, may_be_empty=is_traced(count))
            state, length = self.shared.rollouts.run(functools.partial(step, is_x64), count, state, per_step.total())
        self.word, self.planes = state.word, self.planes | dict(zip(carried, state.planes))
        if is_random:
            self.running.random_launches = state.draws
        self.bytes_read = earlier + Counter({memory: length * size for memory, size in per_step.items()})

    def _rehearse(self, body: Callable[[Any], None]) -> tuple[list[Memory], bool]:
        """The memories that the body sets, and whether it draws random numbers."""
        found: list[Any] = []

        def once(number: Array) -> None:
            planes, draws = self.planes, self.running.random_launches
            with self.scope():
                body(number)
                found.append([memory for memory, now in self.planes.items() if now is not planes.get(memory)])
                found.append(self.running.random_launches is not draws)

        jax.eval_shape(once, np.int32(0))
        return found[0], found[1]

    def _initial_state(self, carried: list[Memory], may_be_empty: bool) -> _LoopState:
        """A memory that the rehearsal did not capture is set before it is read, and needs no contents."""
        known = (may_be_empty or memory in self.planes or memory in self.captures for memory in carried)
        planes = [self.get(memory) if is_known else blank(_layout(memory)) for memory, is_known in zip(carried, known)]
        draws = self.running.random_launches
        draws = np.uint32(u32.wrap(draws)) if isinstance(draws, int) else draws
        state: _LoopState = jax.tree.map(as_jax, _LoopState(np.int32(0), self.word, draws, planes))
        return state

    def _step(self, body: Callable[[Any], None], carried: list[Memory], is_x64: bool, state: _LoopState) -> _LoopState:
        with self.scope():
            self.planes.update(zip(carried, state.planes))
            self.word, self.running.random_launches = state.word, state.draws
            with jax.enable_x64(is_x64):  # As the caller had it.
                body(state.number)
            planes = [list(map(as_jax, self.planes[memory])) for memory in carried]
            return _LoopState(state.number + 1, self.word, self.running.random_launches, planes)


@contextmanager
def tracing(running: Program) -> Iterator[None]:
    outer = running.session
    if outer.name and not outer.is_tracing:
        raise TaichiRuntimeError(f"a ti.functional function cannot be called inside {outer.name}")
    running.backend.check()
    trace = outer if isinstance(outer, Trace) else Trace(running)
    with running.watched_by(trace), trace.checked_scope():
        yield
