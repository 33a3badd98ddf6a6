"""The session inside a `ti.functional` function: launches become primitives, and fields hold JAX values."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from taijax.errors import TaichiRuntimeError, TaichiValueError
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.reports import NO_FAULT, Reports
from taijax.runtime.foreign import is_staging, is_traced
from taijax.runtime.launch import Call
from taijax.runtime.memory import Memory, Position, Session
from taijax.runtime.program import Program
from taijax.tracing.contexts import Contexts
from taijax.tracing.guard import Capture, guard
from taijax.tracing.loop import trace_loop
from taijax.tracing.plan import Plan
from taijax.tracing.planes import TracedStorage, as_jax, as_number, as_scalar, captured, layout_of
from taijax.tracing.primitive import launch
from taijax.tracing.rollout import Rollouts

_HINT = 'launched outside a functional function, with ti.init(backend="ref"), it names the iteration'


class _Shared:
    """Between all the traces of a program."""

    def __init__(self, running: Program) -> None:
        self.backend, self.reports = running.jax_backend, Reports(_HINT)
        self.rollouts, self.contexts = Rollouts(), Contexts()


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
        self.deeds: list[tuple[Any, ...]] = []
        """The launches and changes so far, by which two calls of a loop's body are compared."""
        self.is_staged_within = False

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What happens inside is forgotten."""
        outer = self.planes, self.word, self.level, self.running.random_launches
        self.planes, self.word, self.level = dict(self.planes), NO_FAULT, core.get_opaque_trace_state()
        try:
            with self.shared.contexts.scope():
                yield
        finally:
            self.planes, self.word, self.level, self.running.random_launches = outer

    @contextmanager
    def checked_scope(self) -> Iterator[None]:
        """Of a functional function."""
        was_staged = self.is_staged_within
        self.is_staged_within |= self.level is not None and not self._is_at_own_level() and is_staging()
        try:
            with self.scope():
                yield
                if self.captures or self.word is not NO_FAULT:
                    captures = (capture for capture, _ in self.captures.values())
                    guard(self.word, captures, self.shared.reports, self.shared.backend)
        finally:
            self.is_staged_within = was_staged

    def get(self, memory: Memory) -> list[Array]:
        if self.is_staged_within or not self._is_at_own_level():
            self.shared.contexts.note_staged_read(memory)
        if memory in self.planes:
            return self.planes[memory]
        if memory not in self.captures:
            self.captures[memory] = Capture(memory), captured(layout_of(memory), memory.storage.to_numpy())
        return self.captures[memory][1]

    def keep(self, memory: Memory, planes: list[Array]) -> None:
        self._require_own_level()
        self.planes[memory] = planes
        self.shared.contexts.note_change(memory)

    def _is_at_own_level(self) -> bool:
        return bool(core.get_opaque_trace_state() == self.level)

    def _require_own_level(self) -> None:
        if not self._is_at_own_level():
            raise TaichiRuntimeError(
                "a field cannot be changed from within lax.scan, jax.jit or another transformation, which would lose "
                "the change; use ti.repeat, or mark the inner function @ti.functional and return what it computes"
            )

    # As a session

    def storage(self, memory: Memory) -> TracedStorage:
        self.bytes_read[memory] += layout_of(memory).size * memory.element.dtype.numpy.itemsize
        self.deeds.append((memory,))
        return TracedStorage(
            layout_of(memory), functools.partial(self.get, memory), functools.partial(self.keep, memory)
        )

    def read(self, memory: Memory, position: Position, component: int) -> Any:
        return self.storage(memory).read(position, component)

    def write(self, memory: Memory, position: Position, component: int, value: Any, given: Any = None) -> None:
        if memory.shape == memory.element.shape == ():
            return self.storage(memory).fill(value if is_traced(value) else memory.element.dtype.numpy.type(value))
        return self.storage(memory).write(position, component, value)

    def overwrite(self, memory: Memory, action: Callable[[Any], None]) -> None:
        action(self.storage(memory))

    def launch(self, call: Call) -> Sequence[Array]:
        if not call.code.written and not self._is_at_own_level():
            with self.checked_scope():
                return self.launch(call)
        self._require_own_level()
        for observer in call.code.observers:
            observer.bypassed(call.code.kernel)
        if any(call.memories[k].storage is None for k in call.code.written):
            raise TaichiValueError(
                f"{call.code.kernel.name} writes to an array argument, which a functional function cannot undo; "
                "pass a ti.ndarray"
            )
        layouts = tuple(
            layout_of(memory) if memory.storage else Layout.of_array(memory.for_launch, buffer.type)
            for buffer, memory in zip(call.code.kernel.buffers, call.memories)
        )
        constant = None if self.is_muted else call.constant
        plan = call.code.made(Plan, self.shared.backend, self.shared.reports, layouts, constant)
        with jax.enable_x64(True):
            planes = {x: [as_scalar(value, x.type.dtype)] for x, value in zip(plan.arguments, call.scalars)}
            for buffer, memory, layout in zip(plan.buffers, call.memories, layouts):
                if memory.storage is None:
                    planes[buffer] = [jnp.array(memory.for_launch).reshape(layout.plane_shape)]
                elif buffer in plan.operation.inputs:
                    planes[buffer] = list(map(as_jax, self.get(memory)))
        outputs, word = launch(plan.operation, planes)
        for buffer, memory in zip(plan.buffers, call.memories):
            if buffer in outputs and memory.storage:
                self.keep(memory, outputs[buffer])
        self.deeds.append((call.code, *(memory for memory in call.memories if memory.storage), *call.scalars))
        self.word = word if self.word is NO_FAULT else jax.lax.min(self.word, word)
        self.bytes_read.update(dict(zip(call.memories, plan.bytes_read)))
        return [as_number(outputs[result][0]) for result in plan.results]

    def repeat(self, count: Any, body: Callable[[Any], None]) -> None:
        self._require_own_level()
        trace_loop(self, count, body)


@contextmanager
def tracing(running: Program) -> Iterator[None]:
    outer = running.session
    if outer.name and not outer.is_tracing:
        raise TaichiRuntimeError(f"a ti.functional function cannot be called inside {outer.name}")
    running.backend.check()
    trace = outer if isinstance(outer, Trace) else Trace(running)
    if trace.shared.backend.is_accelerator:
        trace.shared.backend.await_callbacks()
    with running.watched_by(trace), trace.checked_scope():
        yield
