"""XLA programs that work on fields in place: the base of them, and one for a kernel and a set of shapes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from taijax.ir import nodes as ir
from taijax.jax_backend.jax_engine import CpuEngine, JaxEngine
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.packing import Packer
from taijax.jax_backend.reports import NO_FAULT, Reports
from taijax.jax_backend.schedule import Planner
from taijax.jax_backend.vectoriser import Outcome, Vectoriser
from taijax.jax_backend.xla_cpu import tuned
from taijax.limits import deeper_stack
from taijax.types.scalar import i32

if TYPE_CHECKING:
    from taijax.jax_backend.xla_backend import XlaBackend


def compiler_options(fast_math: bool) -> dict[str, str | bool]:
    options: dict[str, str | bool] = {
        "xla_allow_excess_precision": False,  # f16 is rounded at each step.
        "xla_cpu_enable_platform_dependent_math": False,  # Its estimate of 1 / sqrt(1) is not 1, so rest states drift.
    }
    return options if fast_math else options | {"xla_disable_hlo_passes": "algsimp"}


def trace_launch(
    kernel: ir.Kernel,
    planner: Planner,
    reports: Reports,
    debug: bool,
    layouts: Sequence[Layout],
    planes: Sequence[Sequence[Array]],
    arguments: Sequence[Array],
) -> Outcome:
    engine = CpuEngine() if planner.target.stages else JaxEngine()
    return Vectoriser(engine, planner, reports, debug and kernel.is_checked).run(kernel, layouts, planes, arguments)


class InPlace:
    """It takes flat arguments, which dispatch fastest: u32 words, of which the first is zero, planes and fault words.

    It gives the planes that it writes, any results, and the fault words.
    """

    backend: XlaBackend
    name: str
    layouts: list[Layout]
    written: list[int]
    fresh: Collection[int] = ()
    """Those of the written that it does not take."""
    word_count: int
    is_repeatable: bool

    @property
    def reporters(self) -> list[Executable]:
        """Those whose fault words it may set."""
        raise NotImplementedError

    def function(self, words: Array, planes: list[list[Array]]) -> list[Array]:
        """With no tags. The fault words that it gives are its own alone."""
        raise NotImplementedError

    def _slot(self, shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype, sharding=jax.sharding.SingleDeviceSharding(self.backend.device))

    @cached_property
    def traced(self) -> Any:
        planes = [
            [self._slot(x.plane_shape, x.element.dtype.numpy)] * x.plane_count * (k not in self.fresh)
            for k, x in enumerate(self.layouts)
        ]
        with jax.enable_x64(True), deeper_stack():
            return jax.make_jaxpr(self.function)(self._slot((self.word_count,), np.uint32), planes)

    @cached_property
    def compiled(self) -> Any:
        traced, fault = self.traced, self._slot((), np.int32)
        inputs = [self._slot(aval.shape, aval.dtype) for aval in traced.in_avals]
        owners = [k for k, layout in enumerate(self.layouts) if k not in self.fresh for _ in range(layout.plane_count)]
        donated = [position for position, k in enumerate(owners, 1) if k in self.written]

        def program(*arrays: Array) -> list[Array]:
            given, earlier = arrays[: len(inputs)], arrays[len(inputs) :]
            if self.backend.target.stages:
                outputs = tuned(traced, self.is_repeatable)(given[0][0], *given)
            else:
                outputs = jaxpr_as_fun(traced)(*given)
            first_word = len(outputs) - len(earlier)
            return [*outputs[:first_word], *map(jax.lax.min, outputs[first_word:], earlier)]

        program.__name__ = self.name
        with jax.enable_x64(True), deeper_stack():
            jitted = jax.jit(program, donate_argnums=donated, keep_unused=True)
            lowered = jitted.lower(*inputs, *[fault] * len(self.reporters))
            return lowered.compile(compiler_options(self.backend.fast_math))

    @property
    def is_compiled(self) -> bool:
        return "compiled" in vars(self)

    def dispatch(self, words: Array, storages: Sequence[Any], then: Callable[[], None] = lambda: None) -> list[Array]:
        """Gives the results. `then` is called if it has run, and may be called twice."""
        compiled, inputs = self.compiled, [words]
        for k, storage in enumerate(storages):
            if k not in self.fresh:
                inputs += storage.planes()
        for reporter in self.reporters:
            inputs.append(reporter.fault_word)
        # The inputs are donated, so Ctrl-C must not come between the call and the keeping of its outputs.
        # It cannot interrupt C code: hence `extend`, and JAX's own C entry point once that exists.
        landed: list[list[Array]] = []
        try:
            landed.extend(itertools.starmap(compiled._call or compiled, [inputs]))
            return self._keep(landed[0], storages, then)
        except KeyboardInterrupt:
            for outputs in landed:
                self._keep(outputs, storages, then)
            raise

    def _keep(self, outputs: list[Array], storages: Sequence[Any], then: Callable[[], None]) -> list[Array]:
        """Hand the new planes to their owners."""
        taken, first_word = 0, len(outputs) - len(self.reporters)
        for k in self.written:
            count = self.layouts[k].plane_count
            storages[k].replace(outputs[taken : taken + count])
            taken += count
        for reporter, word in zip(self.reporters, outputs[first_word:]):
            reporter.fault_word, self.backend.unchecked[reporter] = word, None
        if outputs:
            self.backend.running[self] = outputs[0]
        then()
        return outputs[taken:first_word]


class Executable(InPlace):
    def __init__(self, backend: XlaBackend, kernel: ir.Kernel, planner: Planner, layouts: list[Layout]) -> None:
        self.backend, self.kernel, self.planner, self.layouts = backend, kernel, planner, layouts
        self.reports, self.fault_word = Reports(), NO_FAULT
        self.packer = Packer(
            [x.type.dtype for x in kernel.arguments] + [i32 for x in layouts if x.is_padded], backend.device
        )
        effects = planner.effects(kernel.body)
        self.name, self.word_count, self.is_repeatable = kernel.name, self.packer.size, kernel.is_repeatable
        self.talks, self.weight = effects.talks, effects.weight
        self.written = [k for k, buffer in enumerate(kernel.buffers) if buffer in effects.writes]
        self.fresh = set(map(kernel.buffers.index, kernel.fresh))
        self.can_wait = not (self.talks or backend.debug or kernel.results)
        """Nothing comes of a launch until the host looks at a field."""

    def pure(self, planes: Sequence[Sequence[Array]], arguments: Sequence[Array]) -> Outcome:
        """The launch as a JAX function that gives the planes it writes."""
        debug = self.backend.debug
        outcome = trace_launch(self.kernel, self.planner, self.reports, debug, self.layouts, planes, arguments)
        return outcome._replace(planes=[outcome.planes[k] for k in self.written])

    def function(self, words: Array, planes: list[list[Array]]) -> list[Array]:
        for k in self.fresh:
            layout = self.layouts[k]
            planes[k] = [jnp.zeros(layout.plane_shape, layout.element.dtype.numpy)] * layout.plane_count
        outcome = self.pure(planes, self.packer.unpack(words))
        return [*itertools.chain(*outcome.planes), *outcome.results, *[outcome.fault_word] * bool(self.reports.sites)]

    @cached_property
    def reporters(self) -> list[Executable]:
        return [self] if self.traced and self.reports.sites else []

    def launch(self, arguments: Sequence[ir.Scalar], storages: Sequence[Any]) -> list[ir.Scalar]:
        """At once, and to the end."""
        backend = self.backend
        backend.queue.flush()
        results = self.dispatch(self.packer.pack(arguments), storages)
        if self.talks:
            jax.effects_barrier()
        if self in backend.running:
            backend.running[self].block_until_ready()
        backend.check()
        self.reports.raise_failure()
        return [np.asarray(result).item() for result in results]

    def raise_fault(self) -> None:
        word = np.asarray(self.fault_word).item()
        if word != NO_FAULT:
            self.fault_word = NO_FAULT
            self.reports.raise_fault(word)
