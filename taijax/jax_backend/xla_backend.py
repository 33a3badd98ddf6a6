"""The vectoriser on JAX, as a backend of the runtime: one XLA program for each kernel and set of shapes."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from taijax.ir import nodes as ir
from taijax.ir.library import filler
from taijax.jax_backend.derivatives.launching import Differentiating
from taijax.jax_backend.device_storage import BorrowedArray, DeviceStorage
from taijax.jax_backend.executable import Executable, InPlace
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.launch_queue import LaunchQueue
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.preparing import prepared
from taijax.jax_backend.schedule import XLA_ACCELERATOR, XLA_CPU, Planner, Schedule
from taijax.types.compound import Type

_SHAPES_BEFORE_PADDING = 3
_ONLY_STORAGES = frozenset({DeviceStorage})


def find_device(platform: str) -> Any | None:
    try:
        return jax.devices(platform)[0]
    except RuntimeError:
        return None


class XlaBackend(Differentiating):
    def __init__(self, device: Any, debug: bool, fast_math: bool, schedule: Schedule | None) -> None:
        self.device, self.debug, self.fast_math = device, debug, fast_math
        self.target = replace(XLA_CPU if device.platform == "cpu" else XLA_ACCELERATOR, forced=schedule)
        self.is_accelerator = not self.target.stages
        self.unchecked: dict[Executable, None] = {}
        """The programs whose fault word may have been set since the host last looked."""
        self.queue = LaunchQueue()
        self.running: dict[InPlace, Array] = {}
        """An output of each program's latest launch."""
        self._launchers: weakref.WeakValueDictionary[ir.Kernel, Launcher] = weakref.WeakValueDictionary()
        """A launch that is differentiated is often the ordinary one."""
        self._fillers: dict[tuple[Type, int], Launcher] = {}

    def allocate(self, shape: tuple[int, ...], element: Type) -> DeviceStorage:
        self.queue.flush()  # It may be keeping others alive that the program has let go.
        return DeviceStorage(Layout.for_field(shape, element), self)

    def fill(self, storage: DeviceStorage, element: NDArray[Any]) -> None:
        """As a launch."""
        kind, rank = key = storage.layout.element, len(storage.shape)
        if key not in self._fillers:
            self._fillers[key] = self.compile(filler(kind, rank))
        self._fillers[key](element.ravel().tolist(), [storage])

    def compile(self, kernel: ir.Kernel) -> Launcher:
        if kernel not in self._launchers:
            self._launchers[kernel] = launcher = Launcher(self, prepared(kernel))
            return launcher
        return self._launchers[kernel]

    def check(self) -> None:
        self.queue.flush()
        while self.unchecked:
            executable = next(iter(self.unchecked))
            del self.unchecked[executable]
            executable.raise_fault()

    def sync(self) -> None:
        self.queue.flush()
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
        if _ONLY_STORAGES.issuperset(map(type, memory)):
            executable = self.executables.get(key) or self.add(key, memory)
            if not executable.can_wait:
                return executable.launch(arguments, memory)
            self.backend.queue.add((executable, tuple(memory)), arguments)
            return []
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
            return (self.executables.get(key) or self.add(key, storages)).launch(arguments, storages)

    def add(self, key: Hashable, storages: Sequence[Any]) -> Executable:
        self.executables[key] = Executable(self.backend, self.kernel, self.planner, [s.layout for s in storages])
        return self.executables[key]
