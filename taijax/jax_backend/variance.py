"""Which values, locals and inner loops differ between the lanes of a parallel loop.

A traced loop must fix the shape of what it carries before its body runs, and a schedule is picked
before anything runs, so this is worked out on the IR. `lanes` then knows each value more exactly.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from enum import IntEnum

from taijax.ir import external, simt
from taijax.ir import nodes as ir
from taijax.ir.analysis import operands
from taijax.jax_backend.routines import Stack


class Kind(IntEnum):
    UNIFORM = 0
    AFFINE = 1
    POSITIONAL = 2  # Some other function of the indices alone, as in a clamped or periodic stencil.
    VARYING = 3


class Variance:
    """A loop is not uniform if its lanes may part ways: it is then called divergent."""

    def __init__(self, loop: ir.For, varying_indices: Iterable[ir.Index], tables: Container[ir.Root]) -> None:
        self._tables = tables
        self._kinds: dict[object, Kind] = {loop: Kind.VARYING, **dict.fromkeys(varying_indices, Kind.AFFINE)}
        self._depth: dict[ir.Root, int] = {}
        self._changed = True
        while self._changed:
            self._changed = False
            self._block(loop.body, (loop,))

    def of(self, *nodes: object) -> Kind:
        return max((self._kinds.get(node, Kind.UNIFORM) for node in nodes), default=Kind.UNIFORM)

    def is_private(self, root: ir.Root) -> bool:
        """Whether each iteration has its own."""
        return root in self._depth

    def _scrambled(self, *nodes: object) -> Kind:
        kind = self.of(*nodes)
        return Kind.POSITIONAL if kind is Kind.AFFINE else kind

    def _raise(self, node: object, kind: Kind) -> None:
        if kind > self.of(node):
            self._kinds[node], self._changed = kind, True

    def _block(self, block: ir.Block, guards: tuple[object, ...]) -> None:
        """`guards` are the conditions and loops around the block, outermost first."""
        for s in block:
            if isinstance(s, ir.Instruction):
                self._raise(s, self._result(s))
            match s:
                case ir.Declare():
                    self._depth[s.var] = len(guards)
                    self._raise(s.var, Kind.VARYING if s.var in self._tables else self.of(s.value))
                case ir.Store() | ir.Atomic() if self.is_private(s.place.root):
                    since_declaration = guards[self._depth[s.place.root] :]
                    self._raise(s.place.root, self._scrambled(*operands(s), *since_declaration))
                case ir.If():
                    self._block(s.then, (*guards, s.condition))
                    self._block(s.otherwise, (*guards, s.condition))
                case ir.While():
                    self._block(s.test, (*guards, s))
                    self._raise(s, self._scrambled(s.condition))
                    self._block(s.body, (*guards, s))
                case ir.For():
                    self._raise(s, self._scrambled(*operands(s)))
                    wraps = self._scrambled(*(bound for pair in s.bounds[1:] for bound in pair))
                    for index, (begin, _) in zip(s.indices, s.bounds):
                        self._raise(index, max(wraps, self.of(begin)))
                    self._block(s.body, (*guards, s))
                case ir.Break() | ir.Continue():
                    depth = max(k for k, guard in enumerate(guards) if isinstance(guard, ir.For | ir.While))
                    self._raise(guards[depth], self._scrambled(*guards[depth + 1 :]))

    def _result(self, s: ir.Instruction) -> Kind:
        match s:
            case ir.Apply(op="add" | "sub") | ir.Compose() if not s.type.dtype.is_float:
                return self.of(*operands(s))
            case ir.Extract():
                return max(self.of(s.tensor), self._scrambled(*s.component))
            case ir.Load() | ir.Atomic() if self.is_private(s.place.root):
                return max(self.of(s.place.root), self._scrambled(*s.place.component))
            case ir.Atomic() | ir.Load(place=ir.Place(root=Stack())) | simt.Collective() | external.Call():
                return Kind.VARYING
            case ir.Load() if self.of(*operands(s)):
                return Kind.VARYING
        return self._scrambled(*operands(s))
