"""A program that is given the planes it writes, and gives back new ones."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import lax

from taijax.ir.nodes import Scalar
from taijax.jax_backend.device.rounds import Habit, Repeat, Rounds, folded, length_of
from taijax.jax_backend.device.storage import placed
from taijax.jax_backend.executable import Executable, slot, slots
from taijax.jax_backend.jax_engine import JaxEngine
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.packing import WORD
from taijax.jax_backend.program import Program, State, Wiring, compiler_options
from taijax.jax_backend.reports import NO_FAULT
from taijax.jax_backend.vectoriser import Outcome

if TYPE_CHECKING:
    from taijax.jax_backend.device import DeviceBackend

_REPEATS_WORTH_A_TRANSFER = 8
_RUNS_WORTH_COMPILING, _MOST_RECOMPILATIONS, _MOST_COPIES = 3, 4, 3


class DeviceProgram(Program):
    """Its notes are the table, a fault word for each member, and the results.

    The host would have to test a loop's condition at each row. So a member by itself has no loop, and a sequence of
    members that keeps coming back is compiled again, with loops of known lengths.
    """

    backend: DeviceBackend

    def __init__(self, members: Sequence[Executable], wiring: Wiring) -> None:
        super().__init__(members, wiring)
        self._fresh = members[0].fresh if len(members) == 1 else set()
        if len(members) == 1:
            self.most_rows, self.table_size = 1, members[0].packer.size + 2
        self._faults: list[Array] = [NO_FAULT] * len(members)
        self._results: list[Array] = []
        self._last_table, self._repeats = b"", 0
        self._words: Array = None
        self._habits: dict[int, Habit] = {}
        """The latest for each length of table."""
        self._recompilations = 0

    def words(self, state: State) -> Array:
        return state.notes[0]

    def finish_row(self, member: int, launch: Callable[..., tuple[State, Outcome]], state: State) -> State:
        state, outcome = launch(state)
        words, faults, _ = state.notes
        faults = [lax.min(word, outcome.fault_word) if k == member else word for k, word in enumerate(faults)]
        return state._replace(notes=(words, faults, outcome.results))

    def take_rounds(self, rounds: Rounds, planes: Sequence[list[Array]], state: State) -> State:
        for item in rounds:
            if isinstance(item, Repeat):
                state = JaxEngine().count(item.times, functools.partial(self.take_rounds, item.body, planes), state)
            else:
                state = self.take_row(item, planes, state)
        return state

    def compile(self, rounds: Rounds | None = None) -> Any:
        jitted, arguments = self.jitted(rounds)
        return jitted.lower(*arguments).compile(compiler_options(self.backend.fast_math))

    def jitted(self, rounds: Rounds | None = None) -> tuple[Any, list[jax.ShapeDtypeStruct]]:
        """With what it takes."""
        rounds = (0,) if len(self.members) == 1 else rounds
        everywhere, shardings = self.backend.everywhere, list(map(self.backend.sharding, self.layouts))
        wanted = [slots(layout) * (k not in self._fresh) for k, layout in enumerate(self.layouts)]
        owners = [k for k, some in enumerate(wanted) for _ in some]

        def program(words: Array, *flat: Array) -> list[Array]:  # Flat arguments dispatch fastest.
            planes = [[x for x, owner in zip(flat, owners) if owner == k] for k in range(len(wanted))]
            state = State(np.uint32(0), {k: planes[k] for k in self.written}, (words, list(flat[len(owners) :]), []))
            if rounds:
                state = self.take_rounds(rounds, planes, state)
            else:
                take = functools.partial(self.take_rows, planes)
                state = lax.while_loop(lambda x: self.next_tag(x) != 0, take, state)
            return jax.tree.leaves((state.written, state.notes[1:]))

        program.__name__ = self.name
        donated = [position for position, k in enumerate(owners, 1) if k in self.written]
        donated += range(1 + len(owners), 1 + len(owners) + len(self.members))  # Or XLA would copy each fault word.
        faults, results = [everywhere] * len(self.members), [everywhere] * len(self.members[0].kernel.results)
        jitted = jax.jit(
            program,
            in_shardings=[everywhere, *(shardings[k] for k in owners), *faults],
            out_shardings=[shardings[k] for k in self.written for _ in slots(self.layouts[k])] + faults + results,
            donate_argnums=donated,
            keep_unused=True,
        )
        table, fault = slot((self.table_size,), np.uint32), slot((), np.int32)
        return jitted, [table, *itertools.chain(*wanted), *[fault] * len(faults)]

    def _compiled_for(self, table: bytes) -> Any:
        if len(self.members) == 1:
            return self.compiled
        words, known = np.frombuffer(table, np.uint32), self._habits.get(len(table))
        if not (known and known.is_kept_by(words)):
            known = self._habits[len(table)] = Habit(words, [1 + x.packer.size for x in self.members])
        known.runs += 1
        if known.runs == _RUNS_WORTH_COMPILING and self._recompilations < _MOST_RECOMPILATIONS:
            rounds = folded((known.tags - 1).tolist())
            if length_of(rounds) <= _MOST_COPIES * len(self.members):
                self._recompilations += 1
                known.compiled = self.timed(lambda: self.compile(rounds))
        return known.compiled or self.compiled

    def _sent(self, table: bytes) -> Array:
        """One that keeps coming back stays on the device."""
        if table != self._last_table:
            self._words = np.frombuffer(table.ljust(WORD * self.table_size, b"\0"), np.uint32)
            self._last_table, self._repeats = table, 0
        self._repeats += 1
        if self._repeats == _REPEATS_WORTH_A_TRANSFER:
            self._words = placed(self._words, self.backend.everywhere)
        return self._words

    def run(self, table: bytes, storages: Sequence[Any], then: Callable[[], object]) -> None:
        if self.members[0].talks:
            self.backend.await_callbacks()
        compiled, inputs = self._compiled_for(table), [self._sent(table)]
        for k, storage in enumerate(storages):
            if k not in self._fresh:
                inputs += storage.planes()
        # The inputs are donated, so Ctrl-C must not come between the call and the keeping of its outputs.
        # It cannot interrupt C code: hence `extend`, and JAX's own C entry point once that exists.
        landed: list[list[Array]] = []
        try:
            landed.extend(itertools.starmap(compiled._call or compiled, [inputs + self._faults]))
            self._keep(landed[0], storages, then)
        except KeyboardInterrupt:
            for outputs in landed:
                self._keep(outputs, storages, then)
            raise
        self.backend.pace(landed[0])

    def _keep(self, outputs: list[Array], storages: Sequence[Any], then: Callable[[], object]) -> None:
        """Hand the new planes to their owners."""
        rest = iter(outputs)
        for k in self.written:
            storages[k].replace(list(itertools.islice(rest, self.layouts[k].plane_count)))
        self._faults, self._results = list(itertools.islice(rest, len(self.members))), list(rest)
        self.backend.running[self] = outputs[0]
        if self._may_fault:
            self.backend.unchecked[self] = None
        then()

    @cached_property
    def _may_fault(self) -> bool:
        return any(member.reports.sites for member in self.members)

    def results(self) -> Sequence[Scalar]:
        return [np.asarray(result).item() for result in self._results]

    def take_fault(self) -> tuple[Executable, int] | None:
        for k, member in enumerate(self.members):
            if (word := np.asarray(self._faults[k]).item()) != NO_FAULT:
                self._faults[k] = NO_FAULT
                return member, word
        return None
