"""Arithmetic that is defined but seldom meant: a signed integer that wraps, and the birth of a NaN or an infinity."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from taijax.ir import nodes as ir
from taijax.refinterp.arithmetic import fit, operation
from taijax.refinterp.derivatives import Graph
from taijax.refinterp.mistakes import written
from taijax.types.scalar import ScalarType, f32

Tell = Callable[[str, str], None]
"""Takes a kind and a cause."""

_EXACT: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "floordiv")},
    "powi": lambda base, exponent: base ** min(exponent, 64 + exponent % 2),  # That is enough to wrap any type.
}
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "pow": "**", "powi": "**"}


def watched(op: str, result: ScalarType, source: ScalarType, tell: Tell) -> Callable[..., ir.Scalar]:
    """The op as a function of its operands, which tells of such results."""
    plain, exact = operation(op, result, source), _EXACT.get(op)

    def on_floats(*operands: Any) -> ir.Scalar:
        found = plain(*operands)
        if found - found and _is_worse(found, operands):
            tell(_kind(found), f"{_formula(op, operands, source, result)} gives {found}")
        return found

    def on_integers(*operands: Any) -> ir.Scalar:
        found = plain(*operands)
        if exact and found != exact(*operands):
            tell("overflow", f"{_formula(op, operands, source, result)} does not fit in {result}, and wraps to {found}")
        return found

    return on_floats if result.is_float and op != "bit_cast" else on_integers if exact and result.is_signed else plain


def _kind(value: float) -> str:
    return "NaN" if math.isnan(value) else "infinity"


def _is_worse(value: float, sources: Sequence[float]) -> bool:
    """Whether it is an infinity that comes of finite numbers, or a NaN that comes of no other."""
    return (
        not any(map(math.isnan, sources))
        if math.isnan(value)
        else math.isinf(value) and all(map(math.isfinite, sources))
    )


def _formula(op: str, operands: Sequence[ir.Scalar], source: ScalarType, result: ScalarType) -> str:
    texts = [written([x], source) if isinstance(x, float) else str(int(x)) for x in operands]
    return (
        f" {_SYMBOLS[op]} ".join(texts) if op in _SYMBOLS else f"{result if op == 'cast' else op}({', '.join(texts)})"
    )


def wild_derivatives(
    graph: Graph, flow: Mapping[int, float], is_reverse: bool
) -> Iterator[tuple[ir.Statement, str, str]]:
    """Each statement at which a sweep that left this flow met a NaN or an infinity first, with a kind and a cause."""
    for node in sorted(flow, reverse=is_reverse):
        s = graph.origins[node]
        for source, slope in graph.edges[node]:
            if math.isfinite(arriving := flow[node if is_reverse else source]) and (is_reverse or arriving):
                dtype = s.type.dtype if isinstance(s, ir.Instruction) and s.type.dtype.is_float else f32
                if not math.isfinite(leaving := fit(arriving * slope, dtype)):
                    cause = f"the slope here is {slope:g}, so a derivative of {arriving:g} becomes {leaving}"
                    yield s, f"{_kind(leaving)} in a gradient", cause
