"""One XLA program: a kernel traced for one set of shapes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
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
from taijax.types.scalar import i32

if TYPE_CHECKING:
    from taijax.jax_backend.xla_backend import XlaBackend


def compiler_options(fast_math: bool) -> dict[str, str | bool]:
    options: dict[str, str | bool] = {
        "xla_allow_excess_precision": False,  # f16 is rounded at each step.
        "xla_cpu_enable_platform_dependent_math": False,  # Its estimate of 1 / sqrt(1) is not 1, so rest states drift.
    }
    return options if fast_math else options | {"xla_disable_hlo_passes": "algsimp"}


class Executable:
    def __init__(self, backend: XlaBackend, kernel: ir.Kernel, planner: Planner, layouts: list[Layout]) -> None:
        self.backend, self.kernel, self.planner, self.layouts = backend, kernel, planner, layouts
        self.reports, self.fault_word = Reports(), NO_FAULT
        self.packer = Packer(
            [x.type.dtype for x in kernel.arguments] + [i32 for x in layouts if x.is_padded], backend.device
        )
        effects = planner.effects(kernel.body)
        self.talks = effects.talks
        self.written = [k for k, buffer in enumerate(kernel.buffers) if buffer in effects.writes]
        self.compiled = self._compile()

    def pure(self, planes: Sequence[Sequence[Array]], arguments: Sequence[Array]) -> Outcome:
        """The launch as a JAX function that gives the planes it writes. It has no tags, so it can be transformed."""
        engine = CpuEngine() if self.planner.target.stages else JaxEngine()
        vectoriser = Vectoriser(engine, self.planner, self.reports, self.backend.debug)
        outcome = vectoriser.run(self.kernel, self.layouts, planes, arguments)
        return outcome._replace(planes=[outcome.planes[k] for k in self.written])

    def _compile(self) -> Any:
        """Takes flat arguments, which dispatch fastest: packed scalars, planes, and a fault word if one can be set."""
        sharding = jax.sharding.SingleDeviceSharding(self.backend.device)

        def slot(shape: tuple[int, ...], dtype: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

        planes = [[slot(x.plane_shape, x.element.dtype.numpy)] * x.plane_count for x in self.layouts]
        packed = slot((self.packer.size,), np.uint32)
        traced = jax.make_jaxpr(lambda words, planes: self.pure(planes, self.packer.unpack(words)))(packed, planes)
        inputs = [packed, *itertools.chain(*planes)]
        owners = [k for k, layout in enumerate(self.layouts) for _ in range(layout.plane_count)]
        donated = [position for position, k in enumerate(owners, 1) if k in self.written]

        def program(*arrays: Array) -> list[Array]:
            given, earlier = arrays[: len(inputs)], arrays[len(inputs) :]
            if self.planner.target.stages:
                *outputs, word = tuned(traced, self.kernel.is_repeatable)(given[0][0], *given)
            else:
                *outputs, word = jaxpr_as_fun(traced)(*given)
            return outputs + [jax.lax.min(word, other) for other in earlier]

        program.__name__ = self.kernel.name
        options = compiler_options(self.backend.fast_math)
        word = [slot((), np.int32)] if self.reports.sites else []
        return jax.jit(program, donate_argnums=donated, keep_unused=True).lower(*inputs, *word).compile(options)

    def launch(self, arguments: Sequence[ir.Scalar], storages: Sequence[Any], wait: bool = False) -> list[ir.Scalar]:
        backend, inputs = self.backend, [self.packer.pack(arguments)]
        for storage in storages:
            inputs += storage.planes()
        if self.reports.sites:
            inputs.append(self.fault_word)
        # The inputs are donated, so Ctrl-C must not come between the call and the keeping of its outputs.
        # It cannot interrupt C code: hence `extend`, and JAX's own C entry point once that exists.
        landed: list[list[Array]] = []
        try:
            landed.extend(itertools.starmap(self.compiled._call or self.compiled, [inputs]))
            results = self._keep(landed[0], storages)
        except KeyboardInterrupt:
            for outputs in landed:
                self._keep(outputs, storages)
            raise
        if not (wait or self.talks or backend.debug or self.kernel.results):
            return []
        if self.talks:
            jax.effects_barrier()
        if self in backend.running:
            backend.running[self].block_until_ready()
        backend.check()
        self.reports.raise_failure()
        return [np.asarray(result).item() for result in results]

    def _keep(self, outputs: list[Array], storages: Sequence[Any]) -> list[Array]:
        """Hand the new planes to their owners, and give the kernel's results."""
        taken = 0
        for k in self.written:
            count = self.layouts[k].plane_count
            storages[k].replace(outputs[taken : taken + count])
            taken += count
        if self.reports.sites:
            self.fault_word, self.backend.unchecked[self] = outputs[-1], None
        if outputs:
            self.backend.running[self] = outputs[0]
        return outputs[taken : taken + len(self.kernel.results)]

    def raise_fault(self) -> None:
        word = np.asarray(self.fault_word).item()
        if word != NO_FAULT:
            self.fault_word = NO_FAULT
            self.reports.raise_fault(word)
