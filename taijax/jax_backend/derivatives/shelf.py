"""Rows of saved state, of which each lane has its own."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from taijax.ir import nodes as ir
from taijax.ir.editing import Rewriter
from taijax.jax_backend.plain.footprint import Box
from taijax.jax_backend.routines import Stack
from taijax.types.compound import TensorType, Type


def scalars_in(box: Box) -> int:
    return math.prod(box.sizes) * (box.root.type.size if isinstance(box.root, ir.Buffer) else 1)


class Shelf:
    """Each thing that is kept has a key, and a stack of its own, which is declared in `declarations`."""

    def __init__(self, out: Rewriter, rows: int, declarations: ir.Block) -> None:
        self.out, self.rows, self.declarations = out, rows, declarations
        self.stacks: dict[object, Stack] = {}

    def _stack(self, key: object, kind: Type, width: int = 1) -> Stack:
        if key not in self.stacks:
            self.stacks[key] = Stack("shelf", TensorType((self.rows, width), kind.dtype))
            self.declarations.append(ir.Declare(self.stacks[key], ir.Const(kind.dtype, 0), span=self.out.span))
        return self.stacks[key]

    def put(self, row: ir.Value, key: object, value: ir.Value) -> None:
        self.out.store(self._stack(key, value.type), value, row, 0)

    def get(self, row: ir.Value, key: object) -> ir.Value:
        return self.out.load(self.stacks[key], row, 0)

    def put_box(self, row: ir.Value, key: object, box: Box) -> None:
        out, stack = self.out, self._stack(key, box.root.type, scalars_in(box))
        origin = box.origin(out, clamps=isinstance(box.root, ir.Var))
        for axis, at in enumerate(origin):
            self.put(row, (key, axis), at)
        with self._each_scalar(box, origin) as scalars:
            for position, coordinates in scalars:
                out.store(stack, out.load(out.name(box.root), *coordinates), row, position)

    def restore_box(self, row: ir.Value, key: object, box: Box) -> None:
        out = self.out
        with self._each_scalar(box, [self.get(row, (key, axis)) for axis in range(len(box.axes))]) as scalars:
            for position, coordinates in scalars:
                out.store(out.name(box.root), out.load(self.stacks[key], row, position), *coordinates)

    @contextmanager
    def _each_scalar(
        self, box: Box, origin: Sequence[ir.Value]
    ) -> Iterator[list[tuple[ir.Value, list[ir.Value | int]]]]:
        """A loop over the box, with the position in a row and the coordinates of each scalar at that point."""
        out, kind = self.out, box.root.type
        components = list(itertools.product(*map(range, kind.shape if isinstance(box.root, ir.Buffer) else ())))
        with out.over(*box.sizes) as point:
            first: ir.Value | int = 0
            for at, size in zip(point, box.sizes):
                first = out.apply("add", out.apply("mul", first, size), at)
            first = out.apply("mul", first, len(components))
            index = [out.apply("add", *pair) for pair in zip(origin, point)]
            yield [(out.apply("add", first, k), [*index, *component]) for k, component in enumerate(components)]
