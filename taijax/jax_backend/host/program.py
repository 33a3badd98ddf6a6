"""Runs a program on the host's memory, with one thread or with a team."""

from __future__ import annotations

import functools
import itertools
import operator
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from taijax.ir.nodes import Scalar
from taijax.jax_backend.executable import Executable
from taijax.jax_backend.host.compiling import FAULTS, WORKER, WORKERS, InPlaceProgram
from taijax.jax_backend.host.team import Pace
from taijax.jax_backend.packing import WORD
from taijax.jax_backend.program import Wiring
from taijax.jax_backend.reports import NO_FAULT
from taijax.jax_backend.sharing.nodes import FLAG_SPACING
from taijax.jax_backend.xla_cpu import in_place


class _Mailbox:
    def __init__(self, program: HostProgram, worker: int) -> None:
        (self.words,) = in_place.aligned_zeros(1, program.mailbox_size, np.dtype(np.uint32))
        self.view, self.bytes = program.backend.client.view(self.words), self.words.data.cast("B")
        self.faults, self.table = self.words[FAULTS : program.results_start], self.bytes[WORD * program.table_start :]
        self.words[WORKER], self.words[WORKERS], self.faults[:] = worker, 1, NO_FAULT


def _at_once(calls: list[tuple[Any, ...]]) -> None:
    """All in C, so that Ctrl-C cannot come between them."""
    tuple(itertools.starmap(operator.call, calls))


class HostProgram(InPlaceProgram):
    def __init__(self, members: Sequence[Executable], wiring: Wiring) -> None:
        super().__init__(members, wiring)
        self._mailboxes = [_Mailbox(self, k) for k in range(1 if self.flags is None else self.backend.team.size)]
        self._no_faults, self._pace = self._mailboxes[0].faults.tobytes(), Pace()
        self._failure: BaseException | None = None

    def run(self, table: bytes, storages: Sequence[Any], then: Callable[[], object]) -> None:
        compiled, own = self.compiled, self._mailboxes[0]
        own.table[: len(table)], views = table, [own.view]
        for storage in storages:
            views += storage.views
        if compiled.may_fault:
            self.backend.unchecked[self] = None
        calls: list[tuple[Any, ...]] = [(compiled.execute, views), (then,)]
        if compiled.can_share and self.backend.team.size > 1:
            self._lead(table, views[1:], calls)
        else:
            _at_once(calls)

    def _lead(self, table: bytes, views: list[Any], calls: list[tuple[Any, ...]]) -> None:
        (then,), own, team = calls[-1], self._mailboxes[0], self.backend.team
        own.words[WORKERS] = workers = team.size if self._pace.wants_team() else 1
        for inbox, mailbox in zip(team.inboxes, self._mailboxes[1:workers]):
            calls.insert(0, (inbox.put, functools.partial(self._help, mailbox, table, views)))
        began = time.perf_counter()
        try:
            _at_once(calls)
        except jax.errors.JaxRuntimeError as error:
            self._drop_out(own, error)
        finally:
            own.words[WORKERS] = 1
        if self._failure:
            failure, self._failure = self._failure, None
            then()  # A part of it has run, so it must not run again.
            raise failure
        self._pace.record(workers, (time.perf_counter() - began) / len(table))

    def _help(self, mailbox: _Mailbox, table: bytes, views: list[Any]) -> None:
        """A worker posts its own table, since it may still be reading the last one when the leader has moved on."""
        mailbox.table[: len(table)], mailbox.words[WORKERS] = table, len(self._mailboxes)
        try:
            self.compiled.execute([mailbox.view, *views])
        except jax.errors.JaxRuntimeError as error:
            self._drop_out(mailbox, error)

    def _drop_out(self, mailbox: _Mailbox, error: BaseException) -> None:
        """As when memory runs out. The other workers must not wait for this one, now or later."""
        self._failure = error
        if mailbox.words[WORKERS] > 1:
            self.backend.team.size = 1
            self.backend.flags.planes[0][mailbox.words[WORKER] * FLAG_SPACING :][:1] += 1 << 30

    def results(self) -> Sequence[Scalar]:
        return self.members[0].result_packer.layout.unpack_from(self._mailboxes[0].bytes, WORD * self.results_start)

    def take_fault(self) -> tuple[Executable, int] | None:
        if all(mailbox.faults.tobytes() == self._no_faults for mailbox in self._mailboxes):
            return None
        words = np.min([mailbox.faults for mailbox in self._mailboxes], axis=0)
        member = int(np.argmax(words != NO_FAULT))
        for mailbox in self._mailboxes:
            mailbox.faults[member] = NO_FAULT
        return self.members[member], int(words[member])
