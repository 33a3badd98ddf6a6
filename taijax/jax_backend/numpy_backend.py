"""The vectoriser on NumPy, as a backend of the runtime. Nothing is compiled: each launch walks the IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.jax_backend.derivatives.launching import Differentiating
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.numpy_engine import NumpyEngine
from taijax.jax_backend.preparing import prepared
from taijax.jax_backend.reports import Reports
from taijax.jax_backend.schedule import NUMPY, SERIAL, Planner, Schedule
from taijax.jax_backend.storage import PlaneStorage
from taijax.jax_backend.vectoriser import Vectoriser
from taijax.types.compound import Type


class NumpyBackend(Differentiating):
    is_accelerator, compile_seconds = False, 0.0

    def __init__(self, debug: bool, schedule: Schedule | None) -> None:
        self.debug, self.target = debug, replace(NUMPY, forced=schedule)

    def allocate(self, shape: tuple[int, ...], element: Type) -> PlaneStorage:
        layout = Layout.for_field(shape, element)
        planes = [np.zeros(layout.plane_shape, element.dtype.numpy) for _ in range(layout.plane_count)]
        return PlaneStorage(layout, planes)

    def compile(self, kernel: ir.Kernel) -> Callable[[Sequence[ir.Scalar], Sequence[Any]], list[ir.Scalar]]:
        kernel = prepared(kernel)
        planner, reports = Planner(kernel, self.target), Reports()
        written = planner.effects(kernel.body).writes

        def launch(arguments: Sequence[ir.Scalar], memory: Sequence[Any]) -> list[ir.Scalar]:
            storages = [
                m if isinstance(m, PlaneStorage) else PlaneStorage(Layout.of_array(m, b.type), [np.ravel(m)])
                for b, m in zip(kernel.buffers, memory)
            ]
            outcome = Vectoriser(NumpyEngine(), planner, reports, self.debug).run(
                kernel,
                [storage.layout for storage in storages],
                [storage.planes for storage in storages],
                [name.type.dtype.numpy.type(value) for name, value in zip(kernel.arguments, arguments)],
            )
            for buffer, given, (plane, *_) in zip(kernel.buffers, memory, outcome.planes):
                if buffer in written and isinstance(given, np.ndarray) and not given.flags.c_contiguous:
                    given[...] = plane.reshape(given.shape)
            reports.raise_fault(outcome.fault_word)
            reports.raise_failure()
            return [result.item() for result in outcome.results]

        return launch

    def explain(self, kernel: ir.Kernel, memory: object) -> list[tuple[Span, str]]:
        tiles = f"NumPy runs up to {self.target.most_lanes} iterations at once, on one thread"
        return [(s.span, tiles if s.parallel else SERIAL) for s in walk(kernel.body) if isinstance(s, ir.For)]

    def check(self) -> None:
        """A launch raises its own faults, so none is ever pending."""

    def sync(self) -> None:
        """A launch has finished when it returns."""
