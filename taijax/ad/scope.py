"""What the two modes share."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np

from taijax.errors import TaichiRuntimeError, user_facing
from taijax.runtime import program
from taijax.runtime.memory import Memory, Session


def fill(memory: Memory, value: float) -> None:
    memory.version += 1
    if memory.storage is None:
        memory.for_launch[...] = value
    else:
        memory.storage.fill(np.full(memory.element.shape, value, memory.element.dtype.numpy))


def clear_companions(role: str) -> None:
    for field in list(program.current().fields.values()):
        if companion := field.memory.companions.get(role):
            fill(companion, 0)


@user_facing
def clear_all_gradients() -> None:
    """Set the `.grad` of every field to zero. Those of ndarrays are left."""
    clear_companions("grad")


class Scope(Session):
    """A session that lasts for one `with` block."""

    def __init__(self) -> None:
        self._exits: ExitStack | None = None

    def require_fresh(self) -> None:
        if self._exits:
            raise TaichiRuntimeError(f"{self.name} can be entered only once")
        if outer := program.current().session.name:
            raise TaichiRuntimeError(f"{self.name} cannot be used inside {outer}; for higher derivatives use jax.grad")

    def open(self) -> None:
        self.program, self._exits = program.current(), ExitStack()
        self._exits.enter_context(self.program.watched_by(self))

    def close(self) -> None:
        assert self._exits
        self._exits.close()
