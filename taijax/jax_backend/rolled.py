"""Many launches as one XLA program: a loop over the rows of a table."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import jax
import numpy as np
from jax import lax
from jax.extend.core import jaxpr_as_fun
from numpy.typing import NDArray

from taijax.ir.nodes import Scalar
from taijax.jax_backend.executable import Executable, InPlace
from taijax.jax_backend.jax_engine import JaxEngine
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.reports import NO_FAULT

ROWS = 256
_HEADER = 2  # The word of zero, and the number of rows.

Member: TypeAlias = tuple[Executable, tuple[Any, ...]]
"""Launches that differ only in their scalar arguments: an executable and its storages."""


class Rolled(InPlace):
    """A row has a flag and arguments for each member. Those that are flagged run, in order.

    So it runs any sequence of its members, and one that repeats in their order takes a row for each round.
    """

    name = "rolled"

    def __init__(self, members: Sequence[Member]) -> None:
        self.executables = [executable for executable, _ in members]
        self.backend = self.executables[0].backend
        storages = list(dict.fromkeys(storage for _, some in members for storage in some))
        self.wiring = [list(map(storages.index, some)) for _, some in members]
        self._storages, self.layouts = list(map(weakref.ref, storages)), [storage.layout for storage in storages]
        self.written = sorted({wires[k] for x, wires in zip(self.executables, self.wiring) for k in x.written})
        self.starts = [0, *itertools.accumulate(x.word_count for x in self.executables)]
        self.word_count = _HEADER + ROWS * self.starts[-1]
        self.is_repeatable = any(x.is_repeatable for x in self.executables)

    def storages(self) -> list[Any]:
        """With `None` for one that has been freed."""
        return [storage() for storage in self._storages]

    def members(self) -> dict[Member, int]:
        storages = self.storages()
        wired = (tuple(storages[k] for k in wires) for wires in self.wiring)
        return {member: position for position, member in enumerate(zip(self.executables, wired))}

    @cached_property
    def reporters(self) -> list[Executable]:
        return list(dict.fromkeys(reporter for x in self.executables for reporter in x.reporters))

    def table(self, launches: Sequence[tuple[int, Sequence[Scalar]]]) -> tuple[NDArray[np.uint32], int]:
        """For as many of the launches, each a member's position and arguments, as fit. Also how many that is."""
        rows: list[list[int]] = [[] for _ in self.executables]
        arguments: list[list[Sequence[Scalar]]] = [[] for _ in self.executables]
        row, previous = 0, -1
        for position, scalars in launches:
            if position <= previous:
                if row == ROWS - 1:
                    break
                row += 1
            rows[position].append(row)
            arguments[position].append(scalars)
            previous = position
        words = np.zeros(self.word_count, np.uint32)
        words[1], table = row + 1, words[_HEADER:].reshape(ROWS, -1)
        for x, start, some, values in zip(self.executables, self.starts, rows, arguments):
            table[some, start : start + x.word_count] = x.packer.rows(values)
            table[some, start] = 1
        return words, sum(map(len, rows))

    def function(self, words: Array, planes: list[list[Array]]) -> list[Array]:
        def take_row(state: Any) -> Any:
            row, written, faults = state
            entries = lax.dynamic_slice(words, [_HEADER + row * self.starts[-1]], [self.starts[-1]])
            current, faults = dict(enumerate(planes)) | written, dict(zip(self.reporters, faults))
            for x, wires, start in zip(self.executables, self.wiring, self.starts):
                own = entries[start : start + x.word_count]
                targets = [wires[k] for k in x.written]
                state = [current[k] for k in targets], [faults[reporter] for reporter in x.reporters]
                launch = functools.partial(_launch, x, own, [current[k] for k in wires])
                changed, reported = JaxEngine().branch(own[0] != 0, launch, state)
                current.update(zip(targets, changed))
                faults.update(zip(x.reporters, reported))
            return row + np.uint32(1), {k: current[k] for k in self.written}, list(faults.values())

        state = np.uint32(0), {k: planes[k] for k in self.written}, [NO_FAULT] * len(self.reporters)
        return jax.tree.leaves(lax.while_loop(lambda state: state[0] < words[1], take_row, state)[1:])


def _launch(executable: Executable, words: Array, planes: list[list[Array]], state: Any) -> Any:
    (written, faults), tree = state, jax.tree.structure(state)
    latest = dict(enumerate(planes)) | dict(zip(executable.written, written))
    written, new_faults = jax.tree.unflatten(
        tree, jaxpr_as_fun(executable.traced)(words, *itertools.chain(*latest.values()))
    )
    return written, list(map(lax.min, faults, new_faults))
