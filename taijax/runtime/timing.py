"""The times of launches, under `ti.init(kernel_profiler=True)`. Without that, nothing here is in a launch's way."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from taijax.ir.nodes import Kernel, Scalar
from taijax.runtime.backend import Backend, Derivatives, Launch, Memories, Observer

T = TypeVar("T")


class Record(NamedTuple):
    name: str
    milliseconds: float


class Timer(Observer):
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.records: list[Record] = []

    def around_launch(self, kernel: Kernel, launch: Launch) -> Launch:
        return functools.partial(self.timed, kernel.name, launch)

    def around_derivatives(self, kernel: Kernel, active: object, derivatives: Derivatives) -> Derivatives:
        return _TimedDerivatives(derivatives, self, kernel.name)

    def timed(self, name: str, launch: Callable[..., T], *arguments: Any) -> T:
        self.backend.sync()  # A fill or a copy may still be running.
        start = self._seconds()
        result = launch(*arguments)
        self.backend.sync()
        self.records.append(Record(name, 1000 * (self._seconds() - start)))
        return result

    def _seconds(self) -> float:
        """On a clock that stands still while the backend compiles."""
        return time.perf_counter() - self.backend.compile_seconds


class _TimedDerivatives:
    """Their launches have Taichi's suffixes."""

    def __init__(self, derivatives: Derivatives, timer: Timer, name: str) -> None:
        self.derivatives, self.timer, self.name = derivatives, timer, name
        self.rereads = derivatives.rereads

    def launch(self, arguments: Sequence[Scalar], memory: Memories) -> tuple[list[Scalar], Any]:
        return self.timer.timed(self.name, self.derivatives.launch, arguments, memory)

    def push(self, record: Any, arguments: Sequence[Scalar], memory: Memories, tangents: Memories) -> None:
        self.timer.timed(f"{self.name}_forward_grad", self.derivatives.push, record, arguments, memory, tangents)

    def pull(self, record: Any, arguments: Sequence[Scalar], memory: Memories, adjoints: Memories) -> None:
        self.timer.timed(f"{self.name}_reverse_grad", self.derivatives.pull, record, arguments, memory, adjoints)
