"""Two changes to what a kernel takes, which make it a function of arrays and nothing else."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from taijax.ir import nodes as ir
from taijax.ir.editing import Rewriter


def boxed(kernel: ir.Kernel) -> ir.Kernel:
    """With a buffer of no axes for each argument and then each result, after its own."""
    out = Rewriter()
    arguments = [ir.Buffer(argument.name, argument.type, ()) for argument in kernel.arguments]
    results = [ir.Buffer("result", value.type, ()) for value in kernel.results]
    out.names.update(zip(kernel.arguments, map(out.load, arguments)))
    out.statements(kernel.body)
    for buffer, value in zip(results, kernel.results):
        out.store(buffer, out.name(value))
    return replace(kernel, arguments=(), buffers=(*kernel.buffers, *arguments, *results), body=out.block, results=())


def batched(kernel: ir.Kernel, size: int, mapped: Collection[ir.Buffer]) -> ir.Kernel:
    """For a boxed kernel: it runs once for each index along a new first axis of the `mapped` buffers."""
    out = _Batcher({buffer: replace(buffer, offset=(0, *buffer.offset)) for buffer in mapped})
    counter = out.declare("member", 0)
    with out.into([]) as test:
        has_more = out.apply("lt", out.load(counter), size)
    with out.into([]) as body:
        out.member = out.load(counter)
        out.statements(kernel.body)
        out.step(counter, 1)
    out.emit(ir.While, test, has_more, body, True)
    return replace(kernel, buffers=out.renamed(kernel.buffers), body=out.block)


class _Batcher(Rewriter):
    member: ir.Value

    def __init__(self, buffers: dict[ir.Buffer, ir.Buffer]) -> None:
        super().__init__()
        self.buffers = buffers
        self.names.update(buffers)

    def statement(self, s: ir.Statement) -> None:
        if isinstance(s, ir.Extent) and s.buffer in self.buffers:
            self.copy(s, axis=s.axis + 1)
        elif isinstance(s, ir.Access) and s.place.root in self.buffers:
            place = self.renamed(s.place)
            self.copy(s, place=replace(place, index=(self.member, *place.index)))
        else:
            self.copy(s)
