"""A translated kernel, and one launch of it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from taijax.ir import nodes as ir
from taijax.ir.analysis import effects
from taijax.runtime.backend import Backend, Launch
from taijax.runtime.maker import Maker
from taijax.runtime.memory import Memory


class Code(Maker):
    """A kernel's IR, and all that has been made of it."""

    def __init__(self, kernel: ir.Kernel, backend: Backend, is_random: bool = False) -> None:
        super().__init__()
        self.kernel, self.backend, self.is_random = kernel, backend, is_random
        writes = effects(kernel.body).writes
        self.written = [k for k, buffer in enumerate(kernel.buffers) if buffer in writes]

    @functools.cached_property
    def launch(self) -> Launch:
        return self.backend.compile(self.kernel)

    def shapes(self, given: Sequence[tuple[int, ...]]) -> dict[ir.Buffer, tuple[int, ...]]:
        """Those of another library's arrays go on with the element's."""
        return {buffer: shape[: len(buffer.offset)] for buffer, shape in zip(self.kernel.buffers, given)}


class Call(NamedTuple):
    code: Code
    scalars: list[Any]
    memories: list[Memory]
    """For each buffer."""
    constant: frozenset[int] = frozenset()
    """The positions of the buffers whose parameters say `needs_grad=False`."""

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple([memory.shape for memory in self.memories])

    def run(self) -> list[ir.Scalar]:
        return self.code.launch(self.scalars, self.storages_to_write())

    def storages(self) -> list[Any]:
        return [memory.for_launch for memory in self.memories]

    def storages_to_write(self) -> list[Any]:
        for k in self.code.written:
            self.memories[k].version += 1
        return self.storages()
