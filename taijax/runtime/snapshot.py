"""A copy of a box of a memory, which can be put back."""

from __future__ import annotations

from collections.abc import Sequence

from taijax.runtime.copying import copy_call
from taijax.runtime.memory import Memory
from taijax.runtime.program import Program
from taijax.runtime.splitting import allocate_copy


class Snapshot:
    def __init__(self, running: Program, memory: Memory, ranges: Sequence[range]) -> None:
        self.running, self.memory = running, memory
        self.sizes, self.corner = tuple(map(len, ranges)), [axis.start for axis in ranges]
        storage = allocate_copy(running.backend, memory.for_launch, self.sizes, memory.element)
        self.copy = Memory(memory.name, memory.element, self.sizes, storage, storage)
        copy_call(running, memory, self.copy, self.sizes, self.corner + [0] * len(ranges), is_new=True).run()

    def restore(self) -> None:
        copy_call(self.running, self.copy, self.memory, self.sizes, [0] * len(self.sizes) + self.corner).run()
