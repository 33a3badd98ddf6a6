"""Holds what a launch has left to what the replay allows."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, walk
from taijax.ir.sparse import Bookkeeping
from taijax.oracle.memory import Bounds
from taijax.oracle.ranges import ends, floats
from taijax.oracle.replay import Replay
from taijax.refinterp.derivatives import Graph

Arrays = Sequence[NDArray[Any]]


class Difference(NamedTuple):
    cause: str
    span: Span | None
    place: str
    at: tuple[int, ...]
    found: Any
    allowed: tuple[Any, Any]


def difference_in(kernel: ir.Kernel, bounds: Bounds, found: NDArray[Any], suffix: str = "") -> Difference | None:
    buffer, found = bounds.buffer, found.reshape(bounds.low.shape)
    wrong = ~bounds.allows(found)
    if not wrong.any():
        return None
    *position, number = key = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    component = tuple(map(int, np.unravel_index(number, buffer.type.shape)))
    mentions = [s for s in accesses(kernel.body) if s.place.root is buffer]
    writer = list(bounds.writers)[bounds.written_by[key]]
    span = (writer or mentions[0]).span if mentions else None
    place = kernel.name_of(buffer) + suffix
    index = ", ".join(str(at + start) for at, start in zip(position, buffer.offset)) or None
    scalar = f"{place}[{index}]" + (f"[{', '.join(map(str, component))}]" if component else "")
    allowed = bounds.low[key], bounds.high[key]
    cause = _sentence(scalar, found[key], *allowed) + ("" if writer or suffix else ", as nothing stores there")
    cause += f"; in all, {count:,} of its scalars differ" if (count := np.count_nonzero(wrong)) > 1 else ""
    return Difference(cause, span, place, (*position, *component), found.item(key), tuple(x.item() for x in allowed))


def _sentence(scalar: str, found: Any, low: Any, high: Any) -> str:
    allowed = f"gives {low!s}" if not low < high else f"allows {low!s} to {high!s}"
    return f"{scalar} is {found!s}, where the interpreter {allowed}"


def differences(replay: Replay, arrays: Arrays, results: Sequence[ir.Scalar]) -> Iterator[Difference]:
    kernel = replay.kernel
    for bounds, found in zip(replay.bounds.values(), arrays):
        if not isinstance(bounds.buffer, Bookkeeping) and (difference := difference_in(kernel, bounds, found)):
            yield difference
    for k, (value, allowed, result) in enumerate(zip(kernel.results, replay.results, results)):
        bounds = Bounds(ir.Buffer("result", value.type, ()), np.zeros((), value.type.dtype.numpy), is_written=True)
        bounds.low[0], bounds.high[0] = low, high = ends(allowed)
        if not bounds.allows(np.array([result]))[0]:
            scalar = f"scalar {k} of the result" if kernel.results[1:] else "the result"
            span = value.span if isinstance(value, ir.Statement) else None
            yield Difference(
                _sentence(scalar, result, bounds.low[0], bounds.high[0]), span, "", (k,), result, (low, high)
            )


def is_close(found: NDArray[Any], exact: NDArray[Any]) -> NDArray[np.bool_]:
    if found.dtype.kind != "f":
        return np.asarray(found == exact)
    typical = np.abs(exact).max(initial=0, where=np.isfinite(exact))
    return np.asarray(np.isclose(found, exact, rtol=1e-4, atol=1e-5 * float(typical), equal_nan=True))


def has_finite_slopes(graph: Graph) -> bool:
    return all(math.isfinite(slope) for edges in graph.edges for _, slope in edges)


def allowed_derivatives(
    kernel: ir.Kernel, graph: Graph, sweep: str, companions: dict[ir.Buffer, NDArray[Any]]
) -> Iterator[Bounds]:
    """After the graph's `push` or `pull`. The spec's bound is relative to the magnitudes of a gradient's terms."""
    exact = {buffer: array.copy() for buffer, array in companions.items()}
    masses = {buffer: np.array(np.abs(array)) for buffer, array in companions.items()}
    unsigned = copy.copy(graph)
    unsigned.edges = [[(source, abs(slope)) for source, slope in edges] for edges in graph.edges]
    getattr(graph, sweep)(exact)
    getattr(unsigned, sweep)(masses)
    types = (s.type.dtype for s in walk(kernel.body) if isinstance(s, ir.Instruction) and s.type.dtype.is_float)
    accuracy = 4 * math.sqrt(max((floats(dtype).epsilon for dtype in types), default=0))
    largest = max((float(mass.max(initial=0)) for mass in masses.values()), default=0)
    for buffer, array in exact.items():
        bounds = Bounds(buffer, array, is_written=True)
        with np.errstate(all="ignore"):  # A slope that has cancelled is as uncertain as its terms were large.
            error = accuracy * (masses[buffer].reshape(bounds.low.shape) + accuracy * largest)
            bounds.low[...] = np.where(np.isfinite(error), bounds.low - error, -np.inf)
            bounds.high[...] = np.where(np.isfinite(error), bounds.high + error, np.inf)
        yield bounds
