"""The session inside a `ti.functional` function: launches become primitives, and fields hold JAX values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from taijax.errors import TaichiRuntimeError, TaichiRuntimeTypeError, TaichiValueError
from taijax.ir.detaching import detached
from taijax.jax_backend.derivatives.regions import Usage
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.reports import NO_FAULT, Reports
from taijax.runtime.foreign import is_traced
from taijax.runtime.launch import Call, Code
from taijax.runtime.memory import Memory, Position, Session
from taijax.runtime.program import Program
from taijax.tracing.boxing import boxed
from taijax.tracing.guard import Capture, guard
from taijax.tracing.operation import Form, Operation
from taijax.tracing.planes import TracedStorage, as_jax, blank, captured
from taijax.tracing.primitive import launch
from taijax.tracing.rollout import Rollouts, segment_length
from taijax.types.scalar import u32


class _Shared:
    """Between all the traces of a program."""

    def __init__(self, running: Program) -> None:
        self.backend, self.reports, self.rollouts = running.jax_backend, Reports(), Rollouts()


class _Plan:
    """How to bind the launches of one kernel, for given layouts."""

    def __init__(self, code: Code, shared: _Shared, layouts: tuple[Layout, ...], is_constant: bool) -> None:
        kernel = boxed(code.kernel)
        if is_constant:
            kernel = detached(kernel, [(kernel.body, kernel.buffers)])
        first, last = len(layouts), len(layouts) + len(code.kernel.arguments)
        self.buffers, self.arguments, self.results = (
            kernel.buffers[a:b] for a, b in [(0, first), (first, last), (last, None)]
        )
        scalars = (Layout.for_field((), buffer.type) for buffer in kernel.buffers[first:])
        form = Form(kernel, dict(zip(kernel.buffers, (*layouts, *scalars))), shared.backend, shared.reports)
        usage = Usage(kernel, form.shapes)
        touched = {x: usage.touched.scalars(x) for x in self.buffers}
        # A small part of a float buffer is handed on even if it is only read. Its adjoint is then updated in place.
        is_sliced = {x: x.type.dtype.is_float and 0 < 2 * touched[x] <= form.layouts[x].size for x in self.buffers}
        outputs = tuple(x for x in self.buffers if x in form.effects.writes or is_sliced[x])
        inputs = tuple(x for x in self.buffers if not usage.defines(x))
        self.operation = Operation(form, inputs + self.arguments, outputs + self.results)
        self.logged_bytes = sum(touched[x] * x.type.dtype.numpy.itemsize for x in self.buffers)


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
        self.logged_bytes, self.is_muted = 0, False

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What happens inside is forgotten."""
        outer = self.planes, self.word, self.level, self.running.random_launches
        self.planes, self.word, self.level = dict(self.planes), NO_FAULT, core.get_opaque_trace_state()
        try:
            yield
        finally:
            self.planes, self.word, self.level, self.running.random_launches = outer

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
        self._require_own_level()
        if any(call.memories[k].storage is None for k in call.code.written):
            raise TaichiValueError(
                f"{call.code.kernel.name} writes to an array that it was lent, which a functional function cannot; use a ti.ndarray"
            )
        layouts = tuple(
            _layout(memory) if memory.storage else Layout.of_array(memory.for_launch, buffer.type)
            for buffer, memory in zip(call.code.kernel.buffers, call.memories)
        )
        plan = call.code.made(_Plan, self.shared, layouts, self.is_muted)
        with jax.enable_x64(True):
            planes = {
                x: [jnp.asarray(value if is_traced(value) else x.type.dtype.numpy.type(value), x.type.dtype.numpy)]
                for x, value in zip(plan.arguments, call.scalars)
            }
            for buffer, memory, layout in zip(plan.buffers, call.memories, layouts):
                if memory.storage is None:
                    planes[buffer] = [jnp.array(memory.for_launch).reshape(layout.plane_shape)]
                elif buffer in plan.operation.inputs:
                    planes[buffer] = list(map(as_jax, self.get(memory)))
        outputs, word = launch(plan.operation, planes)
        self.planes.update((m, outputs[x]) for x, m in zip(plan.buffers, call.memories) if x in outputs and m.storage)
        self.word = word if self.word is NO_FAULT else jax.lax.min(self.word, word)
        self.logged_bytes += plan.logged_bytes
        return [outputs[result][0] for result in plan.results]

    def repeat(self, count: Any, body: Callable[[Any], None]) -> None:
        self._require_own_level()
        if np.ndim(count) or np.dtype(getattr(count, "dtype", type(count))).kind not in "iub":
            raise TaichiRuntimeTypeError(f"ti.repeat takes a whole number of steps, not {count!r}")
        if not is_traced(count) and (count := operator.index(count)) <= 0:
            return
        before = self.logged_bytes
        carried, is_random = self._rehearse(body)
        per_step = self.logged_bytes - before
        # One that is not captured is set before it is read, so it needs no contents unless there may be no step.
        is_blank = {m: not (m in self.planes or m in self.captures or is_traced(count)) for m in carried}
        planes = [blank(_layout(m)) if is_blank[m] else self.get(m) for m in carried]
        draws = self.running.random_launches
        is_x64 = jax.config.jax_enable_x64  # type: ignore[attr-defined]

        def step(state: Any) -> Any:
            number, word, draws, planes = state
            with self.scope(), jax.enable_x64(is_x64):
                self.planes.update(zip(carried, planes))
                self.word, self.running.random_launches = word, draws
                body(number)
                with jax.enable_x64(True):
                    changed = [list(map(as_jax, self.planes[memory])) for memory in carried]
                return number + 1, self.word, self.running.random_launches, changed

        with jax.enable_x64(True):
            initial = np.int32(0), self.word, np.uint32(u32.wrap(draws)) if isinstance(draws, int) else draws, planes
            state, tree = jax.tree.flatten(jax.tree.map(as_jax, initial))
            closed = jax.make_jaxpr(lambda *flat: jax.tree.leaves(step(tree.unflatten(flat))))(*state)
            length = (
                0
                if is_traced(count)
                else segment_length(count, sum(x.size * x.dtype.itemsize for x in state), per_step)
            )
            _, self.word, draws, planes = tree.unflatten(self.shared.rollouts.run(closed, count, length, state))
        self.planes.update(zip(carried, planes))
        if is_random:
            self.running.random_launches = draws
        self.logged_bytes = before + length * per_step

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


@contextmanager
def tracing(running: Program) -> Iterator[None]:
    outer = running.session
    if outer.name and not outer.is_tracing:
        raise TaichiRuntimeError(f"a ti.functional function cannot be called inside {outer.name}")
    running.backend.check()
    trace = outer if isinstance(outer, Trace) else Trace(running)
    with running.watched_by(trace), trace.scope():
        yield
        if trace.captures or trace.word is not NO_FAULT:
            guard(trace.word, (capture for capture, _ in trace.captures.values()), trace.shared.reports)
