"""`Tape(validation=True)`."""

from __future__ import annotations

from taijax.jax_backend.derivatives.access_rule import validating
from taijax.runtime.launch import Binding, Call, Code
from taijax.runtime.memory import Memory
from taijax.types.scalar import u1


def _validating(code: Code, watched: tuple[int, ...]) -> tuple[Code, list[int]]:
    """With the positions of the buffers whose marks it takes."""
    buffers = code.kernel.buffers
    kernel, marks = validating(code.kernel, {buffers[k] for k in watched})
    return Code(kernel, code.backend, observers=code.observers), list(map(buffers.index, marks))


class Validator:
    """Remembers which scalars of the fields with gradients have been read."""

    def __init__(self) -> None:
        self.marks: dict[Memory, Memory] = {}

    def checking(self, call: Call) -> Call:
        watched = tuple(k for k, memory in enumerate(call.memories) if "grad" in memory.companions and memory.storage)
        code, marked = call.code.made(_validating, watched)
        for memory in (call.memories[k] for k in marked if call.memories[k] not in self.marks):
            element = memory.element.with_dtype(u1)
            storage = code.backend.allocate(memory.shape, element)
            self.marks[memory] = Memory(memory.name, element, memory.shape, storage, storage)
        memories = [*call.memories, *(self.marks[call.memories[k]] for k in marked)]
        return Call(Binding(code, memories, call.constant), call.scalars)
