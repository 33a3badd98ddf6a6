"""What a kernel does, as its metadata tells it: its loops, and what each reads and writes."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace

from taijax.aot import metadata
from taijax.ir import nodes as ir
from taijax.ir.analysis import accesses, mentioned, parallel_loops, walk


def access_to(buffer: ir.Buffer, block: ir.Block) -> metadata.Access:
    kinds = {type(s) for s in accesses(block) if s.place.root is buffer}
    reads, writes = kinds - {ir.Store}, kinds - {ir.Load}
    return "read_write" if reads and writes else "write" if writes else "read" if reads else "none"


def tasks(
    body: ir.Block, buffers: Mapping[ir.Buffer, metadata.Buffer], textures: Container[ir.Buffer]
) -> Iterator[metadata.Task]:
    def used(block: ir.Block, are_textures: bool) -> tuple[metadata.Buffer, ...]:
        names = {name for s in walk(block) for name in mentioned(s)}
        chosen = (x for x in buffers if x in names and (x in textures) == are_textures)
        return tuple(replace(buffers[x], access=access_to(x, block)) for x in chosen)

    loops = set(parallel_loops(body))
    for loop, statements in itertools.groupby(_flattened(body), lambda s: s if s in loops else None):
        block = list(statements)
        if isinstance(loop, ir.For):
            ranges = tuple(metadata.Range(_known(begin), _known(end)) for begin, end in loop.bounds)
            yield metadata.Task("range_for", ranges, loop.block_dim, used(block, False), used(block, True))
        elif any(map(_acts, walk(block))):
            yield metadata.Task("serial", (), None, used(block, False), used(block, True))


def _flattened(block: ir.Block) -> Iterator[ir.Statement]:
    for s in block:
        yield from _flattened(s.test + s.body) if isinstance(s, ir.While) and s.outermost else [s]


def _acts(s: ir.Statement) -> bool:
    """Code that only works out a loop's bounds from shapes and arguments is not a task."""
    return isinstance(s, ir.Print | ir.Fail) or (isinstance(s, ir.Access) and isinstance(s.place.root, ir.Buffer))


def _known(bound: ir.Value) -> int | None:
    return int(bound.value) if isinstance(bound, ir.Const) else None
