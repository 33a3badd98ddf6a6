"""Makes each cooperative loop one over blocks and threads. A tile holds whole blocks, so lockstep keeps barriers."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from taijax.ir import nodes as ir
from taijax.ir import simt
from taijax.ir.analysis import cooperates, parallel_loops
from taijax.ir.editing import Rewriter
from taijax.ir.numbering import Numbering
from taijax.types.scalar import i32


@dataclass(frozen=True, eq=False)
class BlockIndex(ir.Index):
    """The last index but one of such a loop. It is also the first index of each shared array."""


@dataclass(frozen=True, eq=False)
class Rendezvous(simt.Meet):
    """Its last operand is the number of threads in the block."""


def in_blocks(kernel: ir.Kernel) -> ir.Kernel:
    if not any(map(_is_still_flat, parallel_loops(kernel.body))):
        return kernel
    return _Blocker(kernel).kernel(kernel)


def _is_still_flat(loop: ir.For) -> bool:
    return loop.parallel and cooperates(loop) and BlockIndex not in map(type, loop.indices)


class _Blocker(Rewriter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self.numbering = Numbering(kernel.body)
        self.block_index: ir.Value
        self.population: ir.Value
        self.parts: dict[tuple[str, int, int], ir.Value] = {}
        """For `i // block_dim` and `i % block_dim`, which are then affine."""

    def statement(self, s: ir.Statement) -> None:
        match s:
            case ir.For() if _is_still_flat(s):
                self.loop(s)
            case simt.Share(array=array):
                self.names[array] = replace(array, offset=(0, *array.offset))
                self.copy(s)
            case simt.Meet():
                self.emit(Rendezvous, s.scope, (*self.renamed(s.operands), self.population))
            case ir.Load() | ir.Store() | ir.Atomic() if isinstance(s.place.root, simt.SharedArray):
                place = self.renamed(s.place)
                self.copy(s, place=replace(place, index=(self.block_index, *place.index)))
            case ir.Apply(operands=[x, y]) if s.type is i32 and (part := self.parts.get(self.key(s.op, x, y))):
                self.names[s] = part
            case _:
                self.copy(s)

    def key(self, op: str, x: ir.Value, y: ir.Value) -> tuple[str, int, int]:
        return op, self.numbering.of(x), self.numbering.of(y)

    def loop(self, s: ir.For) -> None:
        size, shares = s.block_dim, [x for x in s.body if isinstance(x, simt.Share)]
        extents = [self.apply("max", self.apply("sub", end, begin), 0) for begin, end in self.renamed(s.bounds)]
        total = functools.reduce(functools.partial(self.apply, "mul"), extents, self.constant(1))
        blocks = self.apply("neg", self.apply("floordiv", self.apply("neg", total), size))
        block, thread = BlockIndex(i32, "block"), ir.Index(i32, "thread")
        box = (self.constant(0), blocks), (self.constant(0), self.constant(size))
        with self.into(self.add(replace(s, indices=(block, thread), bounds=box, body=[], owned=())).body):
            self.statements(list(shares))
            first = self.apply("mul", block, size)
            self.block_index, self.population = block, self.apply("min", self.apply("sub", total, first), size)
            with self.when(self.apply("lt", thread, self.population)):
                self.name_indices(s, self.apply("add", first, thread), extents)
                self.name_parts(s, block, thread)
                self.statements([x for x in s.body if x not in shares])

    def name_indices(self, s: ir.For, number: ir.Value, extents: list[ir.Value]) -> None:
        for index, (begin, _), extent in reversed(list(zip(s.indices, self.renamed(s.bounds), extents))):
            within = number
            if index is not s.indices[0]:
                within, number = self.apply("mod", number, extent), self.apply("floordiv", number, extent)
            self.names[index] = self.apply("add", begin, within)

    def name_parts(self, s: ir.For, block: ir.Value, thread: ir.Value) -> None:
        match s.bounds:
            case [(ir.Const(value=begin), _)] if begin % s.block_dim == 0:
                operands = s.indices[0], self.constant(s.block_dim)
                self.parts[self.key("mod", *operands)] = thread
                self.parts[self.key("floordiv", *operands)] = self.apply("add", block, int(begin) // s.block_dim)
