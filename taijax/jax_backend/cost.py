"""About how long the statements of a plain kernel take on one core, in tiles."""

from __future__ import annotations

import math

from taijax.ir import external, simt
from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, blocks, walk
from taijax.jax_backend.plain.footprint import Footprints

# Nanoseconds for each lane.
_ARITHMETIC, _SLICE, _GATHER, _SCATTER = 0.06, 0.2, 0.8, 1.5
_OPS = {
    **dict.fromkeys(["div", "sqrt", "floordiv", "mod", "raw_div", "raw_mod"], 0.4),
    **dict.fromkeys(["exp", "log", "tanh", "asin", "acos", "atan2"], 0.6),
    **dict.fromkeys(["sin", "cos", "tan", "pow"], 2.0),
}
_CALL = 10.0
_UNKNOWN_TRIPS = 16
_UNEVEN_BRANCH = 5.0  # It may be skipped by a tile in which no lane takes it.


class Costs:
    def __init__(self, footprints: Footprints) -> None:
        self.footprints = footprints
        self._known: dict[ir.Statement, float] = {}

    def of(self, block: ir.Block) -> float:
        """In seconds."""
        return 1e-9 * self._block(block)

    def extents(self, loop: ir.For) -> list[int]:
        """Where only the run knows, a parallel loop is taken to cover the largest array that it touches."""
        known, guess = self.footprints.extents(loop), _UNKNOWN_TRIPS
        if loop.parallel and (unknown := known.count(None)):
            touched = {s.place.root for s in accesses(loop.body)}
            sizes = (math.prod(shape) for buffer, shape in self.footprints.shapes.items() if buffer in touched)
            largest = max((size for size in sizes if size > 1), default=1 << 20)
            guess = math.ceil((largest / math.prod(filter(None, known))) ** (1 / unknown))
        return [guess if extent is None else extent for extent in known]

    def is_uneven(self, loop: ir.For) -> bool:
        """Whether some of its tiles may take much longer than others."""
        return any(
            isinstance(s, ir.For | ir.While) or (isinstance(s, ir.If) and self._block([s]) > _UNEVEN_BRANCH)
            for s in walk(loop.body)
        )

    def _block(self, block: ir.Block) -> float:
        for s in block:
            if s not in self._known:
                self._known[s] = self._statement(s)
        return sum(map(self._known.__getitem__, block))

    def _statement(self, s: ir.Statement) -> float:
        match s:
            case ir.Apply():
                return _OPS.get(s.op, _ARITHMETIC)
            case simt.Collective():
                return _GATHER
            case external.Call():
                return _CALL
            case ir.Load() | ir.Store() | ir.Atomic() if isinstance(s.place.root, ir.Buffer):
                terms = (term for at in s.place.index for term, _ in self.footprints.form(at).terms)
                outline = self.footprints.outline
                is_affine = not any(isinstance(term, ir.Instruction) and outline.around[term] for term in terms)
                return _SLICE if is_affine else _GATHER if isinstance(s, ir.Load) else _SCATTER
        trips = (
            math.prod(self.extents(s)) if isinstance(s, ir.For) else _UNKNOWN_TRIPS if isinstance(s, ir.While) else 1
        )
        return trips * sum(map(self._block, blocks(s)))
