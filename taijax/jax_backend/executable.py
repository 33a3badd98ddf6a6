"""A kernel for one set of shapes, as a JAX function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.jax_backend.cpu_engine import CpuEngine
from taijax.jax_backend.jax_engine import JaxEngine
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.packing import Packer
from taijax.jax_backend.reports import Reports
from taijax.jax_backend.schedule import Planner
from taijax.jax_backend.sharing.nodes import SEAT
from taijax.jax_backend.vectoriser import Outcome, Vectoriser
from taijax.limits import deeper_stack
from taijax.types.scalar import i32

if TYPE_CHECKING:
    from taijax.jax_backend.program import Program
    from taijax.jax_backend.xla_backend import XlaBackend


def vectoriser_for(planner: Planner, reports: Reports, debug: bool) -> Vectoriser:
    return Vectoriser(CpuEngine() if planner.target.stages else JaxEngine(), planner, reports, debug)


def trace_launch(
    kernel: ir.Kernel,
    planner: Planner,
    reports: Reports,
    debug: bool,
    layouts: Sequence[Layout],
    planes: Sequence[Sequence[Array]],
    arguments: Sequence[Array],
    vectoriser: Callable[[Planner, Reports, bool], Vectoriser] = vectoriser_for,
) -> Outcome:
    with jax.check_tracer_leaks(False):  # It holds on to the values of loops that have ended, but never uses them.
        return vectoriser(planner, reports, debug and kernel.is_checked).run(kernel, layouts, planes, arguments)


def slot(shape: tuple[int, ...], dtype: Any, device: Any = None) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype, sharding=device and jax.sharding.make_single_device_sharding(device))


def slots(layout: Layout, device: Any = None) -> list[jax.ShapeDtypeStruct]:
    return [slot(layout.array_shape, layout.element.dtype.numpy, device)] * layout.plane_count


class Executable:
    """If a team runs it, it has `scratch` storages after the caller's, and is told which worker it is."""

    @deeper_stack()
    def __init__(self, backend: XlaBackend, kernel: ir.Kernel, layouts: list[Layout]) -> None:
        self.backend, self.original, self.reports = backend, kernel, Reports()
        self.packer = Packer([x.type.dtype for x in kernel.arguments] + [i32 for x in layouts if x.has_argument])
        self.result_packer = Packer([x.type.dtype for x in kernel.results])
        self.pack = self.packer.layout.pack
        self.plan = backend.plan(kernel, layouts)
        self.kernel, self.scratch = self.plan.kernel, backend.scratch(self.plan)
        self.layouts = [*layouts, *(storage.layout for storage in self.scratch)]
        self.planner = backend.planner(self.kernel, self.layouts, backend.target)
        effects = self.planner.effects(self.kernel.body)
        self.talks, self.weight = effects.talks, effects.weight
        self.written = [k for k, buffer in enumerate(kernel.buffers) if buffer in effects.writes]
        self.written += range(len(layouts), len(self.layouts))
        self.can_wait = not (self.talks or backend.debug or kernel.results)
        """Nothing comes of a launch until the host looks at a field."""

    def pure(self, planes: Sequence[Sequence[Array]], arguments: Sequence[Array]) -> Outcome:
        """The launch, which gives the planes that it writes. One that it does not take is all zeros."""
        planes = [some or [jnp.zeros(x.shape, x.dtype) for x in slots(y)] for some, y in zip(planes, self.layouts)]
        debug, walker = self.backend.debug, self.backend.vectoriser
        outcome = trace_launch(self.kernel, self.planner, self.reports, debug, self.layouts, planes, arguments, walker)
        return outcome._replace(planes=[outcome.planes[k] for k in self.written])

    @cached_property
    def _traced(self) -> tuple[Any, Any]:
        def function(words: Array, seat: list[Array], planes: list[list[Array]]) -> Outcome:
            return self.pure(planes, [*seat, *self.packer.unpack(words)])

        words, seat = slot((self.packer.size,), np.uint32), [slot((), np.int32)] * len(SEAT) * self.plan.is_shared
        planes = [slots(layout) * (k not in self.fresh) for k, layout in enumerate(self.layouts)]
        with jax.enable_x64(True), deeper_stack():
            jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(words, seat, planes)
        return jaxpr, jax.tree.structure(shapes)

    @cached_property
    def fresh(self) -> set[int]:
        """The buffers that it need not be given."""
        return set(map(self.kernel.buffers.index, self.kernel.fresh)) if self.backend.is_accelerator else set()

    def call(self, words: Array, seat: Sequence[Array], planes: Sequence[Sequence[Array]]) -> Outcome:
        """`pure` on packed arguments. However many programs hold it, the kernel is walked once."""
        jaxpr, tree = self._traced
        taken = [plane for k, some in enumerate(planes) if k not in self.fresh for plane in some]
        flat = jaxpr_as_fun(jaxpr)(words, *(seat if self.plan.is_shared else ()), *taken)
        outcome: Outcome = jax.tree.unflatten(tree, flat)
        return outcome

    @cached_property
    def program(self) -> Program:
        """That of this executable alone."""
        return self.backend.program((self,), (tuple(range(len(self.layouts))),))

    def notes(self) -> list[tuple[Span, str]]:
        _ = self._traced
        alone = "but one thread, as it has a masked write to a large NumPy argument"
        exceptions = [(span, alone) for span, _ in self.plan.notes if not self.planner.can_share]
        return [*self.planner.notes, *self.plan.notes, *exceptions]

    def raise_fault(self, word: int) -> None:
        _ = self._traced  # The walk numbers the sites, and a program from the disk has had none.
        self.reports.raise_fault(word)
