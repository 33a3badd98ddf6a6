"""A program that works on the host's memory in place, on one thread or on a team of them."""

from __future__ import annotations

import functools
import itertools
import operator
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax import lax

from taijax.ir.analysis import walk
from taijax.ir.nodes import Scalar
from taijax.ir.printer import show
from taijax.jax_backend.cpu_engine import CpuEngine
from taijax.jax_backend.executable import Executable, slot, slots
from taijax.jax_backend.host.team import Pace
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.packing import WORD
from taijax.jax_backend.program import Program, State, Wiring, compiler_options
from taijax.jax_backend.reports import NO_FAULT
from taijax.jax_backend.sharing.nodes import FLAG_SPACING
from taijax.jax_backend.vectoriser import Outcome
from taijax.jax_backend.xla_cpu import in_place, tuned

if TYPE_CHECKING:
    from taijax.jax_backend.host import HostBackend

# A worker's mailbox starts with these words, and goes on with a fault word for each member, the results and the table.
_ZERO, _WORKER, _WORKERS, _FAULTS = range(4)


class Compiled(NamedTuple):
    execute: Callable[[list[Any]], object]
    loaded: Any
    can_share: bool
    """XLA never copies or rewrites a whole plane in it, which would undo the work of other threads."""
    may_fault: bool


class _Mailbox:
    def __init__(self, program: HostProgram, worker: int) -> None:
        (self.words,) = in_place.aligned_zeros(1, program.table_start + program.table_size, np.dtype(np.uint32))
        self.view, self.bytes = program.backend.client.view(self.words), self.words.data.cast("B")
        self.faults, self.table = self.words[_FAULTS : program.results_start], self.bytes[WORD * program.table_start :]
        self.words[_WORKER], self.words[_WORKERS], self.faults[:] = worker, 1, NO_FAULT


def _at_once(calls: list[tuple[Any, ...]]) -> None:
    """All in C, so that Ctrl-C cannot come between them."""
    tuple(itertools.starmap(operator.call, calls))


class HostProgram(Program):
    """Its notes are the worker's mailbox. If any member is shared, each row ends with a barrier."""

    backend: HostBackend

    def __init__(self, members: Sequence[Executable], wiring: Wiring) -> None:
        super().__init__(members, wiring)
        self.results_start = _FAULTS + len(members)
        self.table_start = self.results_start + members[0].result_packer.size
        shared = (wires[len(x.original.buffers)] for x, wires in zip(members, wiring) if x.plan.is_shared)
        self._flags = next(shared, None)
        """Which storage that is."""
        self._mailboxes = [_Mailbox(self, k) for k in range(1 if self._flags is None else self.backend.team.size)]
        self._pace = Pace()
        self._failure: BaseException | None = None
        self._no_faults = self._mailboxes[0].faults.tobytes()

    # Compiling

    def words(self, state: State) -> Array:
        return state.notes

    def finish_row(self, member: int, launch: Callable[..., tuple[State, Outcome]], state: State) -> State:
        executable, engine = self.members[member], CpuEngine()
        worker, workers = seat = [state.notes[k].astype(np.int32) for k in (_WORKER, _WORKERS)]

        def launch_and_note(state: State) -> State:
            state, outcome = launch(state, seat)
            mailbox = state.notes
            if executable.reports.sites:
                word = lax.min(mailbox[_FAULTS + member], outcome.fault_word.astype(np.uint32))
                mailbox = engine.overwrite(mailbox, [_FAULTS + member], word.reshape(1))
            if outcome.results:
                mailbox = engine.overwrite(
                    mailbox, [self.results_start], executable.result_packer.pack(outcome.results)
                )
            return state._replace(notes=mailbox)

        if self._flags is None:
            return launch_and_note(state)
        is_shared = executable.plan.is_shared
        state = launch_and_note(state) if is_shared else engine.branch(worker == 0, launch_and_note, state)
        written = dict(state.written)
        flags, (written, mailbox) = engine.meet(written.pop(self._flags)[0], worker, workers, (written, state.notes))
        return state._replace(written=written | {self._flags: [flags]}, notes=mailbox)

    def _function(self, mailbox: Array, planes: list[list[Array]]) -> Array:
        def trip(planes: list[list[Array]], state: State) -> tuple[Array, State]:
            state = self.take_rows(planes, state)
            return self.next_tag(state) != 0, state

        owned = jax.tree.map(in_place.owned, ({k: planes[k] for k in self.written}, mailbox))
        state, zero = State(np.uint32(self.table_start), *owned), mailbox[_ZERO]
        read_only = [[] if k in self.written else some for k, some in enumerate(planes)]
        jaxpr, shapes = jax.make_jaxpr(trip, return_shape=True)(read_only, state)
        body = tuned(jaxpr, any(member.kernel.is_repeatable for member in self.members), is_compact=True)

        def tuned_trip(carry: tuple[Array, State]) -> Any:
            return jax.tree.unflatten(jax.tree.structure(shapes), body(zero, *jax.tree.leaves((read_only, carry[1]))))

        return in_place.kept(*jax.tree.leaves(lax.while_loop(lambda carry: carry[0], tuned_trip, (np.True_, state))))

    def _key(self) -> str:
        def described(member: Executable) -> object:
            kernel, sites = member.original, dict[object, int]()
            lines = [sites.setdefault(statement.span, len(sites)) for statement in walk(kernel.body)]
            return show(kernel), kernel.is_checked, kernel.is_repeatable, lines

        backend, layouts = (
            self.backend,
            [(x.shape, x.is_stacked, x.is_padded, x.is_borrowed, x.margin) for x in self.layouts],
        )
        return repr(
            (*map(described, self.members), self.wiring, layouts, backend.target, backend.debug, backend.fast_math)
        )

    def compile(self) -> Compiled:
        client, talks = self.backend.client, any(member.talks for member in self.members)
        cache = None if talks else self.backend.cache  # Callbacks cannot be stored.
        if cache and (entry := cache.get(self._key())) and (loaded := client.load(entry[2:])):
            return Compiled(loaded.execute_sharded, loaded, bool(entry[0]), bool(entry[1]))
        mailbox = slot(self._mailboxes[0].words.shape, np.uint32, client.device)
        planes = [slots(layout, client.device) for layout in self.layouts]
        shared = [] if self._flags is None else [planes[k][0] for k in self.written]
        function = functools.partial(self._function)
        function.__name__ = self.name  # type: ignore[attr-defined]
        lowered = jax.jit(function, keep_unused=True).lower(mailbox, planes)
        options = compiler_options(self.backend.fast_math, "tree_reduction_rewriter")  # A tile is short enough.
        if talks:  # Only JAX knows how to pass the callbacks, and the tokens that keep them in order.
            with client.unmarking():
                compiled, tree = lowered.compile(options), jax.tree.structure((mailbox, planes))
            return Compiled(
                lambda views: compiled(*jax.tree.unflatten(tree, views)), compiled.runtime_executable(), False, True
            )
        loaded, can_share = client.compile(lowered, options, any(x.planner.unrolls for x in self.members), shared)
        can_share &= all(member.planner.can_share for member in self.members)
        may_fault = any(member.reports.sites for member in self.members)
        if cache:
            cache.put(self._key(), bytes([can_share, may_fault]) + loaded.serialize())
        return Compiled(loaded.execute_sharded, loaded, can_share, may_fault)

    # Running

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
        own.words[_WORKERS] = workers = team.size if self._pace.wants_team() else 1
        for inbox, mailbox in zip(team.inboxes, self._mailboxes[1:workers]):
            calls.insert(0, (inbox.put, functools.partial(self._help, mailbox, table, views)))
        began = time.perf_counter()
        try:
            _at_once(calls)
        except jax.errors.JaxRuntimeError as error:
            self._drop_out(own, error)
        finally:
            own.words[_WORKERS] = 1
        if self._failure:
            failure, self._failure = self._failure, None
            then()  # A part of it has run, so it must not run again.
            raise failure
        self._pace.record(workers, (time.perf_counter() - began) / len(table))

    def _help(self, mailbox: _Mailbox, table: bytes, views: list[Any]) -> None:
        """A worker posts its own table, since it may still be reading the last one when the leader has moved on."""
        mailbox.table[: len(table)], mailbox.words[_WORKERS] = table, len(self._mailboxes)
        try:
            self.compiled.execute([mailbox.view, *views])
        except jax.errors.JaxRuntimeError as error:
            self._drop_out(mailbox, error)

    def _drop_out(self, mailbox: _Mailbox, error: BaseException) -> None:
        """As when memory runs out. The other workers must not wait for this one, now or later."""
        self._failure = error
        if mailbox.words[_WORKERS] > 1:
            self.backend.team.size = 1
            self.backend.flags.planes[0][mailbox.words[_WORKER] * FLAG_SPACING :][:1] += 1 << 30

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
