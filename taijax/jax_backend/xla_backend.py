"""The vectoriser on JAX, as a backend of the runtime: one XLA program for each kernel and set of shapes."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from taijax.ir import nodes as ir
from taijax.jax_backend.device_storage import BorrowedArray, DeviceStorage
from taijax.jax_backend.jax_engine import CpuEngine, JaxEngine
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.packing import Packer
from taijax.jax_backend.reports import NO_FAULT, Reports
from taijax.jax_backend.schedule import XLA_ACCELERATOR, XLA_CPU, Planner, Schedule
from taijax.jax_backend.vectoriser import Outcome, Vectoriser
from taijax.jax_backend.xla_cpu import tuned
from taijax.types.compound import Type
from taijax.types.scalar import i32

_SHAPES_BEFORE_PADDING = 3
_OPTIONS: dict[str, str | bool] = {
    "xla_allow_excess_precision": False,  # f16 is rounded at each step.
    "xla_cpu_enable_platform_dependent_math": False,  # Its estimate of 1 / sqrt(1) is not 1, so rest states drift.
}


def find_device(platform: str) -> Any | None:
    try:
        return jax.devices(platform)[0]
    except RuntimeError:
        return None


class XlaBackend:
    def __init__(self, device: Any, debug: bool, fast_math: bool, schedule: Schedule | None) -> None:
        self.device, self.debug, self.fast_math = device, debug, fast_math
        self.target = replace(XLA_CPU if device.platform == "cpu" else XLA_ACCELERATOR, forced=schedule)
        self.unchecked: dict[Executable, None] = {}
        """The programs whose fault word may have been set since the host last looked."""
        self.running: dict[Executable, Array] = {}
        """An output of each program's latest launch."""

    def allocate(self, shape: tuple[int, ...], element: Type) -> DeviceStorage:
        return DeviceStorage(Layout.for_field(shape, element), self.device)

    def compile(self, kernel: ir.Kernel) -> Launcher:
        return Launcher(self, kernel)

    def check(self) -> None:
        while self.unchecked:
            executable = next(iter(self.unchecked))
            del self.unchecked[executable]
            executable.raise_fault()

    def sync(self) -> None:
        running, self.running = self.running, {}
        for output in running.values():
            if not output.is_deleted():  # If it is, a later launch took it over and is waited for instead.
                output.block_until_ready()
        self.check()


class Launcher:
    """A kernel's executables, by the shapes of its buffers."""

    def __init__(self, backend: XlaBackend, kernel: ir.Kernel) -> None:
        self.backend, self.kernel, self.planner = backend, kernel, Planner(kernel, backend.target)
        self.executables: dict[Hashable, Executable] = {}

    def __call__(self, arguments: Sequence[ir.Scalar], memory: Sequence[Any]) -> list[ir.Scalar]:
        key: Hashable = tuple([m.shape for m in memory])
        if set(map(type, memory)) <= {DeviceStorage}:
            return (self.executables.get(key) or self.add(key, memory)).launch(arguments, memory)
        # Arrays whose length keeps changing are padded, or every launch would compile.
        pads = key not in self.executables and len(self.executables) >= _SHAPES_BEFORE_PADDING
        storages = [
            BorrowedArray(m, buffer.type, pads) if isinstance(m, np.ndarray) else m
            for buffer, m in zip(self.kernel.buffers, memory)
        ]
        if pads:
            key = tuple(storage.layout for storage in storages)
            arguments = [*arguments, *(len(m) for m, s in zip(memory, storages) if s.layout.is_padded)]
        with jax.enable_x64(True):  # We wait because the caller may change the arrays as soon as we return.
            return (self.executables.get(key) or self.add(key, storages)).launch(arguments, storages, wait=True)

    def add(self, key: Hashable, storages: Sequence[Any]) -> Executable:
        with jax.enable_x64(True):
            self.executables[key] = Executable(self.backend, self.kernel, self.planner, [s.layout for s in storages])
        return self.executables[key]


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
                *outputs, word = tuned(traced)(given[0][0], *given)
            else:
                *outputs, word = jaxpr_as_fun(traced)(*given)
            return outputs + [jax.lax.min(word, other) for other in earlier]

        program.__name__ = self.kernel.name
        options = _OPTIONS if self.backend.fast_math else _OPTIONS | {"xla_disable_hlo_passes": "algsimp"}
        word = [slot((), np.int32)] if self.reports.sites else []
        return jax.jit(program, donate_argnums=donated, keep_unused=True).lower(*inputs, *word).compile(options)

    def launch(self, arguments: Sequence[ir.Scalar], storages: Sequence[Any], wait: bool = False) -> list[ir.Scalar]:
        backend, inputs = self.backend, [self.packer.pack(arguments)]
        for storage in storages:
            inputs += storage.planes()
        if self.reports.sites:
            *outputs, self.fault_word = self.compiled(*inputs, self.fault_word)
            backend.unchecked[self] = None
        else:
            outputs = self.compiled(*inputs)
        if outputs:
            backend.running[self] = outputs[0]
        taken = 0
        for k in self.written:
            count = self.layouts[k].plane_count
            storages[k].replace(outputs[taken : taken + count])
            taken += count
        if not (wait or self.talks or backend.debug or self.kernel.results):
            return []
        if self.talks:
            jax.effects_barrier()
        if outputs:
            outputs[0].block_until_ready()
        backend.check()
        self.reports.raise_failure()
        return [np.asarray(result).item() for result in outputs[taken:]]

    def raise_fault(self) -> None:
        word = np.asarray(self.fault_word).item()
        if word != NO_FAULT:
            self.fault_word = NO_FAULT
            self.reports.raise_fault(word)
