"""What the derivatives of a launch are: the chain rule, over every scalar operation that it ran."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taijax.ir import nodes as ir
from taijax.ir import sparse
from taijax.ir.analysis import effects
from taijax.ir.opacity import require_derivatives
from taijax.refinterp.arithmetic import evaluate, fit
from taijax.refinterp.calculus import SLOPES, chained
from taijax.refinterp.interpreter import Interpreter, view
from taijax.refinterp.racing import RaceFinder
from taijax.refinterp.values import Components, Position
from taijax.types.scalar import ScalarType, f64

Address: TypeAlias = tuple[ir.Buffer, Position, int]
"""An element, and the number of a component."""

Arrays: TypeAlias = Sequence[NDArray[Any]]


class _Tracked(float):
    """A float that depends on an active buffer."""

    node: int
    is_wide = False
    """It follows from an f64 `graft`, and has not been rounded to its own type."""


def _tracked(value: float, node: int, is_wide: bool = False) -> _Tracked:
    tracked = _Tracked(value)
    tracked.node, tracked.is_wide = node, is_wide
    return tracked


class Graph:
    """The operations of one launch, in order."""

    def __init__(self) -> None:
        self.edges: list[list[tuple[int, float]]] = []
        """For each node, those that it is computed from, with the slopes."""
        self.origins: list[ir.Statement] = []
        """For each node, the statement that computed it."""
        self.inputs: dict[Address, int] = {}
        self.outputs: dict[Address, int | None] = {}

    def add(self, edges: list[tuple[int, float]], origin: ir.Statement) -> int:
        self.origins.append(origin)
        self.edges.append(edges)
        return len(self.edges) - 1

    def push(self, tangents: dict[ir.Buffer, NDArray[Any]]) -> list[float]:
        """Gives the tangent of each node."""
        flow = [0.0] * len(self.edges)
        for address, node in self.inputs.items():
            flow[node] = _scalar(tangents, address).item()
        for node, edges in enumerate(self.edges):
            flow[node] += sum(chained(flow[source], slope) for source, slope in edges)
        for address, last in self.outputs.items():
            _scalar(tangents, address)[...] = 0 if last is None else fit(flow[last], address[0].type.dtype)
        return flow

    def pull(self, adjoints: dict[ir.Buffer, NDArray[Any]]) -> dict[int, float]:
        """Gives the adjoints of nodes. One that leads to no output with an adjoint has none, whatever its slopes."""
        flow: dict[int, float] = defaultdict(float)
        for address, last in self.outputs.items():
            if last is not None and (arriving := _scalar(adjoints, address).item()):
                flow[last] += arriving
            _scalar(adjoints, address)[...] = 0
        for node in reversed(range(len(self.edges))):
            for source, slope in self.edges[node] if node in flow else ():
                flow[source] += flow[node] * slope
        for address, node in self.inputs.items():
            adjoint = _scalar(adjoints, address)
            adjoint[...] = fit(adjoint.item() + flow[node], address[0].type.dtype)
        return flow


def _scalar(arrays: dict[ir.Buffer, NDArray[Any]], address: Address) -> NDArray[Any]:
    """A view."""
    buffer, position, number = address
    return view(arrays[buffer], position + np.unravel_index(number, buffer.type.shape))


class Follower(Interpreter):
    """Goes through a launch to build its graph, and changes nothing.

    If the launch `has_run`, its stores are already in the arrays.
    """

    def __init__(self, kernel: ir.Kernel, arrays: Arrays, active: Collection[ir.Buffer], has_run: bool) -> None:
        super().__init__(kernel, arrays)
        self.active, self.has_run, self.graph = set(active), has_run, Graph()
        self.stored: dict[Address, ir.Scalar] = {}
        if kernel.original:  # What is active, and where it is kept, changes in copies.
            written = [x for x in effects(kernel.body).writes if isinstance(x, ir.Buffer) and not x.type.dtype.is_float]
            self.arrays.update({buffer: self.arrays[buffer].copy() for buffer in written})

    def say(self, s: ir.Print | ir.Fail) -> None:
        """The launch itself does that."""

    def operation(self, op: str, result: ScalarType, source: ScalarType) -> Callable[..., ir.Scalar]:
        return partial(self.evaluate, op, result, source)

    def evaluate(self, op: str, result: ScalarType, source: ScalarType, *operands: Any) -> ir.Scalar:
        tracked = [x for x in operands if isinstance(x, _Tracked)]
        if not (tracked and result.is_float and op in SLOPES):
            rounded = (fit(x, source) if isinstance(x, _Tracked) else x for x in operands)
            return evaluate(op, result, source, *rounded)
        is_wide = any(x.is_wide for x in tracked)
        value = evaluate(op, f64, f64, *operands) if is_wide else evaluate(op, result, source, *operands)
        slopes = zip(operands, SLOPES[op](value, *operands))
        edges = [(x.node, slope) for x, slope in slopes if isinstance(x, _Tracked) and slope is not None]
        return _tracked(value, self.graph.add(edges, self.statement), is_wide)

    def compute(self, s: ir.Instruction) -> Components:
        found = super().compute(s)
        if not (isinstance(s, ir.Apply) and s.op == "graft"):
            return found
        carriers, is_f64 = self.spread(s.operands[1], s.type.size), s.operands[1].type.dtype is f64
        return [
            _tracked(carrier, carrier.node, carrier.is_wide or is_f64) if isinstance(carrier, _Tracked) else value
            for value, carrier in zip(found, carriers)
        ]

    def addresses(self, buffer: ir.Buffer, place: ir.Place) -> Iterator[Address]:
        position = self.located(place)
        numbers = [self.number(place.component, buffer.type.shape)] if place.component else range(buffer.type.size)
        if isinstance(buffer, sparse.Field):
            position, buffer = self.structure.position(buffer.array, position), buffer.array.buffer
        return ((buffer, position, number) for number in numbers)

    def load(self, place: ir.Place, position: Position = ()) -> Components:
        if not isinstance(place.root, ir.Buffer):
            return super().load(place)
        if isinstance(field := place.root, sparse.Field):  # [sparse.gradient]
            holders = (level for level in field.node.path() if level.kind != "bitmasked")
            if not all(self.structure.is_active(level, self.located(place), field.array.grid) for level in holders):
                return [field.type.dtype.numpy.type(0).item()] * place.type.size
        return list(map(self.loaded, self.addresses(place.root, place), super().load(place, position)))

    def loaded(self, address: Address, found: ir.Scalar) -> ir.Scalar:
        graph, value = self.graph, self.stored.get(address, found)
        if address[0] not in self.active:
            return value
        if address not in graph.outputs and address not in graph.inputs:
            graph.inputs[address] = graph.add([], self.statement)
        node = graph.outputs[address] if address in graph.outputs else graph.inputs[address]
        return value if node is None else _tracked(value, node)

    def store(self, place: ir.Place, value: Components, position: Position = ()) -> None:
        if not isinstance(buffer := place.root, ir.Buffer):
            return super().store(place, value)
        if isinstance(buffer, sparse.Field):
            self.activate(buffer, self.located(place))
        for address, scalar in zip(self.addresses(buffer, place), value):
            self.put(address, scalar)
        return None

    def erase(self, array: sparse.Array, index: Position) -> None:
        for number in range(array.buffer.type.size):
            self.put((array.buffer, self.structure.position(array, index), number), 0)

    def put(self, address: Address, scalar: ir.Scalar) -> None:
        if not self.has_run:
            self.stored[address] = fit(scalar, address[0].type.dtype)
        if address[0] in self.active:
            self.graph.outputs[address] = scalar.node if isinstance(scalar, _Tracked) else None


def graph_of(
    kernel: ir.Kernel, arguments: Sequence[ir.Scalar], arrays: Arrays, active: Collection[ir.Buffer], has_run: bool
) -> Graph:
    follower = Follower(kernel, arrays, active, has_run)
    follower.launch(arguments)
    return follower.graph


class ReferenceDerivatives:
    """A launch's record is its graph, so no buffer is read again."""

    rereads = None

    def __init__(self, kernel: ir.Kernel, active: Collection[ir.Buffer], arrays: Callable[[Any], Arrays]) -> None:
        require_derivatives(kernel, active)
        self.kernel, self.arrays = kernel, arrays
        self.active = [buffer for buffer in kernel.buffers if buffer in active]

    def _graph(self, arguments: Sequence[ir.Scalar], memory: Any, has_run: bool) -> Graph:
        return graph_of(self.kernel, arguments, self.arrays(memory), self.active, has_run)

    def launch(self, arguments: Sequence[ir.Scalar], memory: Any) -> tuple[list[ir.Scalar], Graph]:
        graph = self._graph(arguments, memory, has_run=False)
        return RaceFinder(self.kernel, self.arrays(memory)).launch(arguments), graph

    def push(self, record: Graph | None, arguments: Sequence[ir.Scalar], memory: Any, tangents: Any) -> None:
        (record or self._graph(arguments, memory, has_run=True)).push(dict(zip(self.active, self.arrays(tangents))))

    def pull(self, record: Graph | None, arguments: Sequence[ir.Scalar], memory: Any, adjoints: Any) -> None:
        (record or self._graph(arguments, memory, has_run=True)).pull(dict(zip(self.active, self.arrays(adjoints))))
