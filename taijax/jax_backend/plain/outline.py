"""Where each statement of a block stands, and which statements others cannot do without."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.analysis import blocks, defined, effects, operands, walk
from taijax.ir.editing import only

Sources = Callable[[ir.Load], Iterable[ir.Statement]]
"""The writes that must run for a load from a buffer to find the right value."""


class Outline:
    def __init__(self, block: ir.Block) -> None:
        self.block = block
        self.order = {s: position for position, s in enumerate(walk(block))}
        self.around: dict[ir.Statement, tuple[ir.Statement, ...]] = dict.fromkeys(block, ())
        """The branches and loops, outermost first."""
        self.definitions: dict[object, ir.Statement] = {}
        self.loads: dict[ir.Root, list[ir.Load]] = defaultdict(list)
        self.writes: dict[ir.Root, list[ir.Write]] = defaultdict(list)
        self.jumps: dict[ir.Statement, list[ir.Statement]] = defaultdict(list)
        for s in self.order:
            for inner in blocks(s):
                self.around.update(dict.fromkeys(inner, (*self.around[s], s)))
            self.definitions.update(dict.fromkeys(defined(s), s))
            match s:
                case ir.Load():
                    self.loads[s.place.root].append(s)
                case ir.Store() | ir.Atomic():
                    self.writes[s.place.root].append(s)
                case ir.Break() | ir.Continue():
                    for loop in self.loops(s)[-1:]:
                        self.jumps[loop].append(s)

    def loops(self, s: ir.Statement) -> list[ir.For | ir.While]:
        return [outer for outer in self.around[s] if isinstance(outer, ir.For | ir.While)]

    def stage(self, s: ir.Statement) -> ir.Statement:
        """The statement of the block itself that is or holds `s`."""
        return (*self.around[s], s)[0]

    def is_defined_in(self, name: object, scope: ir.Statement) -> bool:
        definition = self.definitions.get(name)
        return definition is not None and (definition is scope or scope in self.around[definition])

    def slice(self, wanted: Iterable[object], sources: Sources = lambda _: ()) -> set[ir.Statement]:
        """What must run for the wanted statements and values to come out the same. Others are passed over."""
        kept: set[ir.Statement] = set()
        read: set[ir.Root] = set()
        pending = list(wanted)
        while pending:
            name = pending.pop()
            s = self.definitions.get(name, name)
            if not isinstance(s, ir.Statement) or s in kept or s not in self.order:
                continue
            kept.add(s)
            pending += (*operands(s), *self.around[s][-1:], *self.jumps.get(s, ()))
            if isinstance(s, ir.Access) and isinstance(root := s.place.root, ir.Var):
                pending.append(root)
                if not isinstance(s, ir.Store) and root not in read:
                    read.add(root)
                    pending += self.writes[root]
            elif isinstance(s, ir.Load):
                pending += sources(s)
        return kept


def pruned(kernel: ir.Kernel, outputs: Container[ir.Root]) -> ir.Kernel:
    """With only what decides the contents of the outputs, and the buffers that this uses."""
    outline = Outline(kernel.body)
    wanted = [s for root in effects(kernel.body).writes if root in outputs for s in outline.writes[root]]
    kept = outline.slice(wanted, lambda load: outline.writes[load.place.root])
    roots = {s.place.root for s in kept if isinstance(s, ir.Access)}
    return replace(kernel, body=only(kept, kernel.body), buffers=tuple(x for x in kernel.buffers if x in roots))
