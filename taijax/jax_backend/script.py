"""Launches whose order is known beforehand, as one table for one program."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from taijax.ir import nodes as ir
from taijax.jax_backend.executable import Executable
from taijax.jax_backend.launch_queue import wired
from taijax.jax_backend.packing import WORD
from taijax.jax_backend.program import END, LongWiring, Program, Wiring, tag
from taijax.jax_backend.xla_backend import XlaBackend

_MOST_PROGRAMS = 8


class Step(NamedTuple):
    executable: Executable
    storages: Sequence[Any]
    scalars: Sequence[ir.Scalar]
    is_counted: bool
    """Its last scalar is a u32, to which each of its launches adds the number of counted ones before it."""


class Script:
    """`order` gives the number of a step for each launch."""

    def __init__(self, backend: XlaBackend, order: Sequence[int]) -> None:
        self.backend, self.order, self.numbers = backend, order, np.array(order)
        self._programs: dict[Hashable, Program] = {}

    def run(self, steps: Sequence[Step]) -> None:
        members = [(step.executable, (*step.storages, *step.executable.scratch)) for step in steps]
        tags = {member: tag(k) for k, member in enumerate(dict.fromkeys(members))}
        executables, storages, wiring = wired(list(tags))
        rows = [tags[member] + step.executable.pack(*step.scalars) for member, step in zip(members, steps)]

        table = np.frombuffer(bytearray().join(map(rows.__getitem__, self.order)), np.uint32)
        ends = np.cumsum(np.take([len(row) // WORD for row in rows], self.numbers))
        counters = ends[np.take([step.is_counted for step in steps], self.numbers)] - 1
        table[counters] += np.arange(len(counters), dtype=np.uint32)

        program = self._program(executables, wiring)
        with self.backend.queue.lock:
            self.backend.queue.flush()
            for part in np.split(table, ends[program.most_rows - 1 : -1 : program.most_rows]):
                program.run(part.tobytes() + END, storages, then=lambda: None)

    def _program(self, executables: tuple[Executable, ...], wiring: Wiring) -> Program:
        key = executables, wiring
        if not (program := self._programs.pop(key, None)):
            program = self.backend.program(executables, wiring)
            if len(self.order) > program.most_rows:
                program = self.backend.new_program(executables, LongWiring(wiring))
        self._programs[key] = program
        if len(self._programs) > _MOST_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program
