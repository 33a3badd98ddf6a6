"""Takes launches away from the program's backend, whichever that is, and gives them to an interpreter."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taijax.ir import nodes as ir
from taijax.ir.analysis import effects
from taijax.refinterp.backend import ArrayStorage
from taijax.refinterp.derivatives import Graph, graph_of
from taijax.runtime.backend import Derivatives, Launch, Memories, Observer

Arguments: TypeAlias = Sequence[ir.Scalar]
Arrays: TypeAlias = Sequence[NDArray[Any]]
Companions: TypeAlias = dict[ir.Buffer, NDArray[Any]]


class Interpreting(Observer):
    def takes(self, kernel: ir.Kernel) -> bool:
        """Asked once for each launch."""
        return True

    def run(self, kernel: ir.Kernel, arguments: Arguments, arrays: Arrays) -> list[ir.Scalar]:
        raise NotImplementedError

    def graph(
        self, kernel: ir.Kernel, arguments: Arguments, arrays: Arrays, active: Sequence[ir.Buffer], has_run: bool
    ) -> Graph:
        return graph_of(kernel, arguments, arrays, active, has_run)

    def sweep(self, graph: Graph, companions: Companions, is_reverse: bool) -> None:
        (graph.pull if is_reverse else graph.push)(companions)

    def around_launch(self, kernel: ir.Kernel, launch: Launch) -> Launch:
        written = effects(kernel.body).writes

        def interpreted(arguments: Arguments, memory: Memories) -> list[ir.Scalar]:
            if not self.takes(kernel):
                return launch(arguments, memory)
            with _as_arrays(kernel.buffers, memory, written) as arrays:
                return self.run(kernel, arguments, arrays)

        return interpreted

    def around_derivatives(
        self, kernel: ir.Kernel, active: Sequence[ir.Buffer], derivatives: Derivatives
    ) -> Derivatives:
        return _Derivatives(self, kernel, active, derivatives)


@contextmanager
def _as_arrays(buffers: Sequence[ir.Buffer], memory: Memories, written: Container[ir.Root]) -> Iterator[Arrays]:
    arrays = [
        m if isinstance(m, np.ndarray) else m.array if isinstance(m, ArrayStorage) else m.to_numpy() for m in memory
    ]
    try:
        yield arrays
    finally:
        for buffer, storage, array in zip(buffers, memory, arrays):
            if buffer in written and not isinstance(storage, np.ndarray | ArrayStorage):
                storage.from_numpy(array)


def as_they_are(kernel: ir.Kernel, arrays: Arrays) -> Arrays:
    """Arrays that a launch on these ones will not change."""
    written = effects(kernel.body).writes
    return [array.copy() if buffer in written else array for buffer, array in zip(kernel.buffers, arrays)]


def restore(arrays: Arrays, kept: Arrays) -> None:
    for array, copy in zip(arrays, kept):
        if copy is not array:
            array[...] = copy


class _Derivatives:
    """The record of a launch that was taken is its graph. Other records are the backend's."""

    def __init__(self, taker: Interpreting, kernel: ir.Kernel, active: Sequence[ir.Buffer], own: Derivatives) -> None:
        self.taker, self.kernel, self.active, self.own, self.rereads = taker, kernel, active, own, own.rereads
        self.written = effects(kernel.body).writes

    def launch(self, arguments: Arguments, memory: Memories) -> tuple[list[ir.Scalar], Any]:
        if not self.taker.takes(self.kernel):
            return self.own.launch(arguments, memory)
        with _as_arrays(self.kernel.buffers, memory, self.written) as arrays:
            before = as_they_are(self.kernel, arrays)
            results = self.taker.run(self.kernel, arguments, arrays)
            return results, self.taker.graph(self.kernel, arguments, before, self.active, has_run=False)

    def push(self, record: Any, arguments: Arguments, memory: Memories, tangents: Memories) -> None:
        self.sweep(record, arguments, memory, tangents, is_reverse=False)

    def pull(self, record: Any, arguments: Arguments, memory: Memories, adjoints: Memories) -> None:
        self.sweep(record, arguments, memory, adjoints, is_reverse=True)

    def sweep(
        self, record: Any, arguments: Arguments, memory: Memories, companions: Memories, is_reverse: bool
    ) -> None:
        if record is None and self.taker.takes(self.kernel):
            with _as_arrays(self.kernel.buffers, memory, ()) as arrays:
                record = self.taker.graph(self.kernel, arguments, arrays, self.active, has_run=True)
        if not isinstance(record, Graph):
            return (self.own.pull if is_reverse else self.own.push)(record, arguments, memory, companions)
        with _as_arrays(self.active, companions, self.active) as arrays:
            return self.taker.sweep(record, dict(zip(self.active, arrays)), is_reverse)
