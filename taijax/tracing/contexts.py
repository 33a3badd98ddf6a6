"""Keeps JAX from reusing the trace of an inner function after the fields that it read have changed.

`jax.jit`, `lax.scan` and their kin cache traces by the arguments, which fields are not. A user context is part of the
key. It is one value outside functional functions and another inside, until an inner function has been staged.
From then on it is new for each call, and after each change to a memory that such a function has read.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import jax

from taijax.runtime.memory import Memory

_context, _numbers = jax.make_user_context(None), itertools.count(1)


def outside() -> AbstractContextManager[Any]:
    """For taijax's own jitted functions, which read no field."""
    manager: AbstractContextManager[Any] = _context(None)
    return manager


class Contexts:
    def __init__(self) -> None:
        self._read_when_staged: weakref.WeakSet[Memory] = weakref.WeakSet()
        self._has_staged = False
        self._entered: list[ExitStack] = []

    @contextmanager
    def scope(self) -> Iterator[None]:
        with ExitStack() as entered:
            self._entered.append(entered)
            entered.callback(self._entered.pop)
            self._renew()
            yield

    def _renew(self) -> None:
        self._entered[-1].enter_context(_context(next(_numbers) if self._has_staged else 0))

    def note_staged_read(self, memory: Memory) -> None:
        self._read_when_staged.add(memory)
        self._has_staged = True

    def note_change(self, memory: Memory) -> None:
        if memory in self._read_when_staged:
            self._renew()
