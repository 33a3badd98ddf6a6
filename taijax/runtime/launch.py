"""A translated kernel, and one launch of it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from taijax.ir import nodes as ir
from taijax.ir.analysis import effects
from taijax.runtime.backend import Backend, Launch, Memories, Observer
from taijax.runtime.maker import Maker
from taijax.runtime.memory import Memory


class Code(Maker):
    """A kernel's IR, and all that has been made of it."""

    def __init__(
        self, kernel: ir.Kernel, backend: Backend, is_random: bool = False, observers: Sequence[Observer] = ()
    ) -> None:
        super().__init__()
        self.kernel, self.backend, self.is_random = kernel, backend, is_random
        self.observers = observers
        """Only the program's own kernels have any."""
        writes = effects(kernel.body).writes
        self.written = [k for k, buffer in enumerate(kernel.buffers) if buffer in writes]

    @functools.cached_property
    def launch(self) -> Launch:
        launch = self.backend.compile(self.kernel)
        for observer in self.observers:
            launch = observer.around_launch(self.kernel, launch)
        return launch

    def shapes(self, given: Sequence[tuple[int, ...]]) -> dict[ir.Buffer, tuple[int, ...]]:
        """Those of another library's arrays go on with the element's."""
        return {buffer: shape[: len(buffer.offset)] for buffer, shape in zip(self.kernel.buffers, given)}


class Binding:
    """Code, with a memory for each of its buffers. Launches that differ only in their scalars can share one."""

    __slots__ = ("_moves", "_storages", "code", "constant", "memories", "written")

    def __init__(self, code: Code, memories: list[Memory], constant: frozenset[int] = frozenset()) -> None:
        self.code, self.memories = code, memories
        self.constant = constant
        """The positions of the buffers whose parameters say `needs_grad=False`."""
        self.written = [memories[k] for k in code.written]
        self._moves = -1

    def storages(self) -> Memories:
        if self._moves != Memory.moves:
            self._moves, self._storages = Memory.moves, tuple([memory.for_launch for memory in self.memories])
        return self._storages

    def storages_to_write(self) -> Memories:
        for memory in self.written:
            memory.version += 1
        return self.storages()


class Call:
    __slots__ = ("binding", "scalars")

    def __init__(self, binding: Binding, scalars: list[Any]) -> None:
        self.binding, self.scalars = binding, scalars

    @property
    def code(self) -> Code:
        return self.binding.code

    @property
    def memories(self) -> list[Memory]:
        return self.binding.memories

    @property
    def constant(self) -> frozenset[int]:
        return self.binding.constant

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple([memory.shape for memory in self.memories])

    def run(self) -> list[ir.Scalar]:
        return self.binding.code.launch(self.scalars, self.binding.storages_to_write())
