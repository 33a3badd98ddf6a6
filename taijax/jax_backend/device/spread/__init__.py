"""The JAX backend on several devices. A large field is split into a block for each, and the rest are replicated.

XLA's partitioner shares out the arithmetic. Whatever touches a split plane is spelt out here, device by device, since
the partitioner would often gather the whole plane.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from taijax.ir import nodes as ir
from taijax.jax_backend.device import DeviceBackend
from taijax.jax_backend.device.spread import blocks
from taijax.jax_backend.device.spread.aligning import AlignedPlanner, aligned
from taijax.jax_backend.device.spread.engines import SpreadEngine, on_every_device
from taijax.jax_backend.device.spread.memory import SpreadMemory
from taijax.jax_backend.device.spread.storage import SplitStorage
from taijax.jax_backend.layout import Layout, Partition
from taijax.jax_backend.reports import Reports
from taijax.jax_backend.schedule import Planner, Schedule, Target
from taijax.jax_backend.vectoriser import Vectoriser
from taijax.types.compound import Type


class SpreadBackend(DeviceBackend):
    def __init__(
        self, devices: Sequence[Any], split_threshold: int, debug: bool, fast_math: bool, schedule: Schedule | None
    ) -> None:
        self.mesh, self.split_threshold = jax.sharding.Mesh(np.array(devices), (blocks.DEVICES,)), split_threshold
        super().__init__(blocks.replicated(self.mesh), debug, fast_math, schedule)

    def on_every_device(self, action: Callable[..., None], *arrays: Any) -> None:
        on_every_device(self.mesh, lambda _, *arrays: action(*arrays), *arrays)

    def pace(self, outputs: Sequence[Any]) -> None:
        """CPU devices share a pool of threads. Launches that queue can take them all, and a collective then hangs."""
        if self.mesh.devices[0].platform == "cpu":
            jax.block_until_ready(outputs)

    # Where fields are kept

    def allocate_split(self, shape: tuple[int, ...], element: Type, axis: int | None) -> Any:
        partition = None if axis is None else Partition(axis, self.mesh)
        return self.allocate_as(replace(Layout.for_field(shape, element), partition=partition))

    def usual_axis(self, shape: tuple[int, ...]) -> int | None:
        """The first that is over half as long as any, so that grids which differ by a row or two agree."""
        if not shape or math.prod(shape) < self.split_threshold:
            return None
        return next(axis for axis, extent in enumerate(shape) if 2 * extent > max(shape))

    def layout_of_copy(self, original: Layout | None, shape: tuple[int, ...], element: Type) -> Layout:
        partition = original.partition if original else None
        if original and partition and 2 * shape[partition.axis] <= original.shape[partition.axis]:
            axis = self.usual_axis(shape)
            partition = None if axis is None else Partition(axis, self.mesh)
        return replace(Layout.for_field(shape, element), partition=partition)

    def storage(self, layout: Layout) -> Any:
        return SplitStorage(layout, self) if layout.partition else super().storage(layout)

    def sharding(self, layout: Layout) -> Any:
        return blocks.sharding(layout.partition) if layout.partition else self.everywhere

    @staticmethod
    def signature(memory: Any) -> Any:
        return memory.layout if type(memory) is SplitStorage else memory.shape

    # How kernels are traced

    def prepared(self, kernel: ir.Kernel, layouts: Sequence[Layout]) -> ir.Kernel:
        return aligned(super().prepared(kernel, layouts), layouts)

    def planner(self, kernel: ir.Kernel, layouts: Sequence[Layout], target: Target) -> Planner:
        split = [layout for layout in layouts if layout.partition]
        return AlignedPlanner(kernel, target, split) if split else Planner(kernel, target)

    def vectoriser(self, planner: Planner, reports: Reports, debug: bool) -> Vectoriser:
        engine = SpreadEngine(self.mesh)
        vectoriser = Vectoriser(engine, planner, reports, debug)
        vectoriser.memory = SpreadMemory(engine)
        return vectoriser
