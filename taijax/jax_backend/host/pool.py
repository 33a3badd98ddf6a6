"""The memory of storages. A Tape makes and frees thousands of small ones, and XLA is slow to make a view."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any, NamedTuple

from numpy.typing import NDArray

from taijax.jax_backend.layout import Layout
from taijax.jax_backend.xla_cpu.in_place import Client, aligned_zeros

_LARGEST_KEPT, _MOST_KEPT = 1 << 20, 1 << 27  # bytes


class Block(NamedTuple):
    layout: Layout
    planes: list[NDArray[Any]]
    views: list[Any]
    """The planes with their margins, as XLA takes them."""
    size: int


class Pool:
    def __init__(self, client: Client) -> None:
        self._client, self._kept = client, 0
        self._free: dict[Layout, list[Block]] = defaultdict(list)

    def take(self, layout: Layout) -> Block:
        """All zeros."""
        if free := self._free.get(layout):
            block = free.pop()
            self._kept -= block.size
            for plane in block.planes:
                plane.fill(0)
            return block
        arrays = aligned_zeros(layout.plane_count, layout.length, layout.element.dtype.numpy)
        inner = slice(layout.margin, layout.margin + math.prod(layout.plane_shape))
        planes = [array[inner].reshape(layout.plane_shape) for array in arrays]
        return Block(layout, planes, list(map(self._client.view, arrays)), len(arrays) * (arrays[0].nbytes + 1024))

    def give_back(self, block: Block) -> None:
        if block.size <= _LARGEST_KEPT and self._kept + block.size <= _MOST_KEPT:
            self._kept += block.size
            self._free[block.layout].append(block)
