"""The JAX backend on an accelerator, where fields are JAX's arrays and launches are given them by donation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
from jax._src.dispatch import runtime_tokens
from numpy.typing import NDArray

from taijax.ir import nodes as ir
from taijax.jax_backend.device import tpu
from taijax.jax_backend.device.program import DeviceProgram
from taijax.jax_backend.device.storage import DeviceLoan, DeviceStorage
from taijax.jax_backend.executable import Executable
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.program import Program, Wiring
from taijax.jax_backend.schedule import XLA_ACCELERATOR, Schedule
from taijax.jax_backend.sharing import Plan
from taijax.jax_backend.xla_backend import XlaBackend


class DeviceBackend(XlaBackend):
    is_accelerator = True

    def __init__(self, everywhere: Any, debug: bool, fast_math: bool, schedule: Schedule | None) -> None:
        super().__init__(replace(XLA_ACCELERATOR, forced=schedule), debug, fast_math)
        self.everywhere, self.traced_target = everywhere, self.target
        """The JAX sharding by which each of its devices has a copy."""
        self.platform: str = next(iter(everywhere.device_set)).platform
        self.running: dict[Program, Array] = {}
        """An output of each program's latest launch."""

    def layout(self, plain: Layout, is_lent: bool = False) -> Layout:
        if self.platform == "tpu":
            tpu.require_storable(plain.element)
        return plain

    def storage(self, layout: Layout) -> Any:
        return DeviceStorage(layout, self)

    def sharding(self, layout: Layout) -> Any:
        return self.everywhere

    def loan(self, layout: Layout, array: NDArray[Any], position: int) -> DeviceLoan:
        return DeviceLoan(layout, self.everywhere)

    def plan(self, kernel: ir.Kernel, layouts: Sequence[Layout]) -> Plan:
        if self.platform == "tpu":
            tpu.require_runnable(kernel)
        return Plan(self.prepared(kernel, layouts))

    def new_program(self, members: Sequence[Executable], wiring: Wiring) -> Program:
        return DeviceProgram(members, wiring)

    def await_callbacks(self) -> None:
        """After a jitted function's callback has raised, JAX would fail every later one in its place."""
        try:
            jax.effects_barrier()
        except jax.errors.JaxRuntimeError:  # It has been logged, and that function's outputs raise it.
            runtime_tokens.clear()

    def sync(self) -> None:
        self.queue.flush()
        running, self.running = self.running, {}
        for output in running.values():
            if not output.is_deleted():  # If it is, a later launch took it over and is waited for instead.
                output.block_until_ready()
        self.check()
