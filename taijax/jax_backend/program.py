"""Launches as one XLA program: a loop over a table, which has a row for each."""

from __future__ import annotations

import contextlib
import functools
import gc
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax import lax

from taijax.ir.nodes import Scalar
from taijax.jax_backend.executable import Executable
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.vectoriser import Outcome
from taijax.limits import deeper_stack

Wiring: TypeAlias = tuple[tuple[int, ...], ...]
"""For each member of a program, which of the program's storages its buffers are."""

_TABLE_WORDS, _LONG_TABLE_WORDS = 1 << 12, 1 << 16


class LongWiring(tuple[tuple[int, ...], ...]):
    """That of a program with room for a long table, which costs more to send to an accelerator."""

    def __repr__(self) -> str:
        return f"long {super().__repr__()}"  # It is part of a program's name on the disk.


def tag(member: int) -> bytes:
    """The first word of a row, before its arguments. A table ends with a word of zero."""
    return np.uint32(member + 1).tobytes()


END = tag(-1)


def compiler_options(fast_math: bool, *unwanted_passes: str) -> dict[str, str | bool]:
    return {
        "xla_allow_excess_precision": False,  # f16 is rounded at each step.
        "xla_cpu_enable_platform_dependent_math": False,  # Its estimate of 1 / sqrt(1) is not 1, so rest states drift.
        "xla_disable_hlo_passes": ",".join(unwanted_passes + ("algsimp",) * (not fast_math)),
    }


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Tracing makes so many objects that it would set off a full collection, which takes as long as a small kernel."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class State(NamedTuple):
    cursor: Array
    """Where the next row starts."""
    written: dict[int, list[Array]]
    notes: Any
    """Whatever else a kind of program carries from row to row."""


class Program(ABC):
    """It runs any sequence of its members, with any arguments."""

    def __init__(self, members: Sequence[Executable], wiring: Wiring) -> None:
        self.members, self.wiring, self.backend = members, wiring, members[0].backend
        self.name = members[0].kernel.name if len(members) == 1 else "rolled"
        layouts = {k: layout for x, wires in zip(members, wiring) for k, layout in zip(wires, x.layouts)}
        self.layouts = [layouts[k] for k in range(len(layouts))]
        self.written = sorted({wires[k] for x, wires in zip(members, wiring) for k in x.written})
        widest = 1 + max(x.packer.size for x in members)
        self.most_rows = max(1, (_LONG_TABLE_WORDS if isinstance(wiring, LongWiring) else _TABLE_WORDS) // widest)
        self.table_size = self.most_rows * widest + 1

    @abstractmethod
    def compile(self) -> Any: ...

    @abstractmethod
    def run(self, table: bytes, storages: Sequence[Any], then: Callable[[], object]) -> None:
        """`then` is called, perhaps twice, once the launches have run or been sent off. If it is C code, no Ctrl-C
        can come between."""

    @abstractmethod
    def results(self) -> Sequence[Scalar]:
        """Waits for the last launch."""

    @abstractmethod
    def take_fault(self) -> tuple[Executable, int] | None:
        """A member with a fault that has not been taken yet, and its fault word."""

    @abstractmethod
    def words(self, state: State) -> Array:
        """The array that holds the table."""

    @abstractmethod
    def finish_row(self, member: int, launch: Callable[..., tuple[State, Outcome]], state: State) -> State:
        """Trace `launch(state, seat)`, and note its outcome."""

    @cached_property
    def compiled(self) -> Any:
        return self.timed(self.compile)

    def timed(self, build: Callable[[], Any]) -> Any:
        began = time.perf_counter()
        with jax.enable_x64(True), deeper_stack(), _collector_paused():
            compiled = build()
        self.backend.compile_seconds += time.perf_counter() - began
        return compiled

    @property
    def is_compiled(self) -> bool:
        return "compiled" in vars(self)

    def next_tag(self, state: State) -> Array:
        return lax.dynamic_index_in_dim(self.words(state), state.cursor, keepdims=False)

    def take_rows(self, planes: Sequence[list[Array]], state: State) -> State:
        """At least one, and as many as come in the order of the members."""
        if len(self.members) == 1:
            return self.take_row(0, planes, state)
        for k in range(len(self.members)):
            is_next = functools.partial(lambda k, state: self.next_tag(state) == k + 1, k)
            state = lax.while_loop(is_next, functools.partial(self.take_row, k, planes), state)
        return state

    def take_row(self, member: int, planes: Sequence[list[Array]], state: State) -> State:
        executable, wires = self.members[member], self.wiring[member]
        start, size = state.cursor + np.uint32(1), executable.packer.size
        words = lax.dynamic_slice(self.words(state), [start], [size])

        def launch(state: State, seat: Sequence[Array] = ()) -> tuple[State, Outcome]:
            outcome = executable.call(words, seat, [state.written.get(k, planes[k]) for k in wires])
            changed = dict(zip((wires[k] for k in executable.written), outcome.planes))
            return state._replace(written=state.written | changed), outcome

        return self.finish_row(member, launch, state)._replace(cursor=start + np.uint32(size))
