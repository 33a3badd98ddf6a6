"""Rewrites a kernel on sparse fields as one on the ordinary buffers that hold them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeGuard

from taijax.ir import nodes as ir
from taijax.ir import simt, sparse
from taijax.ir.analysis import accesses, mentioned, walk
from taijax.ir.numbering import Numbering
from taijax.ir.sparse import ActiveFor, Grid, Node, Structural
from taijax.jax_backend.sparse.loops import Visitor
from taijax.jax_backend.sparse.pages import OFTEN, Demands
from taijax.types.scalar import i32


class Lowered(NamedTuple):
    kernel: ir.Kernel
    demands: Demands
    frees: bool = False
    """It may leave pages empty."""


def lowered(kernel: ir.Kernel) -> Lowered:
    """The kernel keeps its original, which then has the same buffers."""
    statements = list(walk(kernel.body))
    nodes = [s.node for s in statements if isinstance(s, Structural | ActiveFor)]
    nodes += [buffer.node for buffer in kernel.buffers if isinstance(buffer, sparse.Field)]
    if not nodes:
        return Lowered(kernel, {})
    lowering = _Lowering(kernel)
    flat = lowering.kernel(kernel)
    used = [x for s in walk(flat.body) for x in mentioned(s) if _comes_with_a_launch(x)]
    states = [x for node in nodes for level in node.path() if level.state for x in level.state.buffers()]
    plain = [x for b in kernel.buffers for x in (b.array.buffers() if isinstance(b, sparse.Field) else [b])]
    buffers = tuple(dict.fromkeys([*plain, *used, *states]))
    original = replace(kernel, buffers=buffers, annotated=None)
    annotated = kernel.annotated and replace(kernel.annotated, buffers=buffers)
    spellings = {x.array.buffer if isinstance(x, sparse.Field) else x: name for x, name in kernel.spellings.items()}
    flat = replace(flat, buffers=buffers, original=original, annotated=annotated, spellings=spellings)
    return Lowered(flat, dict(lowering.demands), any(map(_deactivates, statements)))


def _comes_with_a_launch(name: object) -> TypeGuard[ir.Buffer]:
    return isinstance(name, ir.Buffer) and not isinstance(name, simt.SharedArray)


def _deactivates(s: ir.Statement) -> bool:
    return isinstance(s, Structural) and s.op == "deactivate"


def _reads_a_local(s: ir.Statement) -> bool:
    return isinstance(s, ir.Load) and isinstance(s.place.root, ir.Var)


class _Lowering(Visitor):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self.numbering = Numbering(kernel.body)
        self.known: list[set[Hashable]] = [set()]
        """For each block around the statement, the cells that are sure to be active, or to have pages."""
        self.changed: dict[Node, None] = {}
        """The nodes whose activity the outermost statement may change."""

    # Statements

    def statements(self, block: ir.Block) -> None:
        self.known.append(set())
        for s in block:
            self.span = s.span
            self.statement(s)
            if self.is_outermost:
                self.outdate(self.changed)
                self.changed = {}
        self.known.pop()

    def statement(self, s: ir.Statement) -> None:
        match s:
            case ir.Load() | ir.Store() | ir.Atomic() if isinstance(s.place.root, sparse.Field):
                self.access(s, s.place.root)
            case Structural():
                self.names[s] = self.structural(s) or self.constant(0)
            case ir.For() | ir.While() | ir.Routine():
                if any(map(_deactivates, walk([s]))):  # A later trip comes after that.
                    self.forget()
                self.loop(s)
            case ir.If():
                with self.nested():
                    self.copy(s)
            case _:
                self.copy(s)

    def forget(self) -> None:
        for cells in self.known:
            cells.clear()

    def loop(self, s: ir.For | ir.While | ir.Routine) -> None:
        if isinstance(s, ir.While) and s.outermost:
            with self.nested(OFTEN, is_outermost=True):
                self.copy(s, test=self.test(s.test))
        elif isinstance(s, ActiveFor):
            self.active_loop(s)
        else:
            with self.nested(s.bounds if isinstance(s, ir.For) else OFTEN):
                self.copy(s)

    def test(self, block: ir.Block) -> ir.Block:
        with self.nested():
            return self.rewritten(block)

    def active_loop(self, s: ActiveFor) -> None:
        offset = [int(begin.value) for begin, _ in s.bounds if isinstance(begin, ir.Const)]
        own = self.keys(s.indices, offset)
        if self.only_clears(s, own):
            self.changed[s.node] = None
            self.clear(s.node)
            return
        self.known.append({self.cell_key(level, own, s.node.grid) for level in s.node.path()})
        with self.active_cells(s.node, s.parallel, self.owned(s, own)) as cell:
            self.names.update((index, self.plus(at, start)) for index, at, start in zip(s.indices, cell, offset))
            self.statements(s.body)
        self.known.pop()

    def only_clears(self, s: ActiveFor, own: Sequence[Hashable]) -> bool:
        """Whether all it does is to deactivate each cell, with no pointer that a bitmasked cell could hide."""
        before, last = s.body[:-1], s.body and s.body[-1]
        if not (s.parallel and s.node.kind == "pointer" and isinstance(last, Structural) and _deactivates(last)):
            return False
        is_plain = all(isinstance(x, ir.Declare | ir.Compose | ir.Extract) or _reads_a_local(x) for x in before)
        above = (level for node in s.node.below() if node.kind == "pointer" for level in node.path())
        is_own = last.node is s.node and self.keys(last.index) == own
        return is_plain and is_own and all(level.kind != "bitmasked" for level in above)

    def owned(self, s: ActiveFor, own: Sequence[Hashable]) -> tuple[ir.Root, ...]:
        """The buffers of which each iteration touches only its own element."""
        is_own: dict[ir.Root, bool] = {}
        for place in (access.place for access in accesses(s.body)):
            if isinstance(root := place.root, ir.Buffer):
                buffer = root.array.buffer if isinstance(root, sparse.Field) else root
                is_own[buffer] = is_own.get(buffer, True) and self.keys(place.index, root.offset) == own
        return () if any(map(_deactivates, walk(s.body))) else tuple(root for root in is_own if is_own[root])

    # Cells

    def keys(self, index: Sequence[ir.Value], offset: Sequence[int] = ()) -> list[Hashable]:
        return [(self.numbering.of(at), start) for at, start in zip(index, offset or [0] * len(index))]

    def cell_key(self, level: Node, keys: Sequence[Hashable], grid: Grid) -> Hashable:
        return level, *((keys[k], divisor) for k, divisor in grid.divisors(level.grid))

    def inactive(self, node: Node, keys: Sequence[Hashable], grid: Grid) -> list[Node]:
        """The levels down to the node at which a cell may not be active yet. From here on it is taken to be."""
        cells = {level: self.cell_key(level, keys, grid) for level in node.path()}
        levels = [level for level, cell in cells.items() if not any(cell in known for known in self.known)]
        self.known[-1].update(cells.values())
        self.changed.update(dict.fromkeys(levels))
        return levels

    def access(self, s: ir.Access, field: sparse.Field) -> None:
        array, grid, writes = field.array, field.array.grid, not isinstance(s, ir.Load)
        index = [self.plus(self.name(at), -start) for at, start in zip(s.place.index, field.offset)]
        levels = self.inactive(field.node, self.keys(s.place.index, field.offset), grid) if writes else []
        if writes and array.pool:
            self.require_inside(index, grid)
            self.activate(levels, index, grid)
            page = array.pool, *self.keys(s.place.index, field.offset)
            if not any(page in known for known in self.known):
                self.known[-1].add(page)
                self.prepare(array, index, grid)
        place = replace(self.renamed(s.place), root=array.buffer, index=tuple(self.position(array, index)))
        copy = self.copy(s, place=place)
        if not array.pool:  # An index outside is then blamed on the field's shape.
            self.activate(levels, index, grid)
        holders = [level for level in field.node.path() if level.kind != "bitmasked"]
        if isinstance(copy, ir.Load) and field.companions and holders:  # [sparse.gradient]
            choices = self.is_active(holders[-1], index, grid), copy, ir.Const(copy.type.dtype, 0.0)
            self.names[s] = self.emit(ir.Apply, copy.type, "select", choices)

    def structural(self, s: Structural) -> ir.Value | None:
        node, index, grid = s.node, list(self.renamed(s.index)), s.grid
        match s.op:
            case "is_active":
                return self.cast(self.is_active(node, index, grid), i32)
            case "length":
                return self.length(node, index, grid)
            case "activate":
                self.require_inside(index, grid)
                self.activate(self.inactive(node, self.keys(s.index), grid), index, grid)
            case "deactivate":
                self.require_inside(index, grid)
                self.forget()
                self.changed[node] = None
                self.deactivate(node, index)
            case "extend":
                assert node.parent
                self.require_inside(index, grid)
                self.activate(self.inactive(node.parent, self.keys(s.index), grid), index, grid)
                self.inactive(node, self.keys((*s.index[: node.axis], s, *s.index[node.axis :])), node.grid)
                return self.extend(node, index)
        return None
