"""Builds a program that works on the host's memory in place, or fetches it from the disk."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax._src.config import embedded_constants_max_bytes

from taijax.ir.analysis import walk
from taijax.ir.printer import show
from taijax.jax_backend.cpu_engine import CpuEngine
from taijax.jax_backend.executable import Executable, slot, slots
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.program import Program, State, Wiring, compiler_options
from taijax.jax_backend.vectoriser import Outcome
from taijax.jax_backend.xla_cpu import in_place, tuned

if TYPE_CHECKING:
    from taijax.jax_backend.host import HostBackend

# A worker's mailbox starts with these words, and goes on with a fault word for each member, the results and the table.
_ZERO, WORKER, WORKERS, FAULTS = range(4)


class Compiled(NamedTuple):
    execute: Callable[[list[Any]], object]
    loaded: Any
    can_share: bool
    """XLA never copies or rewrites a whole plane in it, which would undo the work of other threads."""
    may_fault: bool


def _calls_out(member: Executable) -> bool:
    return member.planner.effects(member.kernel.body).calls_out


class InPlaceProgram(Program):
    """Its notes are the worker's mailbox. If any member is shared, each row ends with a barrier."""

    backend: HostBackend

    def __init__(self, members: Sequence[Executable], wiring: Wiring) -> None:
        super().__init__(members, wiring)
        self.results_start = FAULTS + len(members)
        self.table_start = self.results_start + members[0].result_packer.size
        self.mailbox_size = self.table_start + self.table_size
        shared = (wires[len(x.original.buffers)] for x, wires in zip(members, wiring) if x.plan.is_shared)
        self.flags = next(shared, None)
        """Which storage holds those of the barriers."""

    def words(self, state: State) -> Array:
        return state.notes

    def finish_row(self, member: int, launch: Callable[..., tuple[State, Outcome]], state: State) -> State:
        executable, engine = self.members[member], CpuEngine()
        worker, workers = seat = [state.notes[k].astype(np.int32) for k in (WORKER, WORKERS)]

        def launch_and_note(state: State) -> State:
            state, outcome = launch(state, seat)
            mailbox = state.notes
            if executable.reports.sites or _calls_out(executable):
                word = lax.min(mailbox[FAULTS + member], outcome.fault_word.astype(np.uint32))
                mailbox = engine.overwrite(mailbox, [FAULTS + member], word.reshape(1))
            if outcome.results:
                results = executable.result_packer.pack(outcome.results)
                mailbox = engine.overwrite(mailbox, [self.results_start], results)
            return state._replace(notes=mailbox)

        if self.flags is None:
            return launch_and_note(state)
        is_shared = executable.plan.is_shared
        state = launch_and_note(state) if is_shared else engine.branch(worker == 0, launch_and_note, state)
        written = dict(state.written)
        flags, (written, mailbox) = engine.meet(written.pop(self.flags)[0], worker, workers, (written, state.notes))
        return state._replace(written=written | {self.flags: [flags]}, notes=mailbox)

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
        """Where a statement stands matters only in that faults at one place share a number."""

        def described(member: Executable) -> object:
            kernel, places = member.original, dict[object, int]()
            numbers = [places.setdefault(statement.span, len(places)) for statement in walk(kernel.body)]
            return show(kernel), kernel.is_checked, kernel.is_repeatable, numbers

        options = self.backend.target, self.backend.debug, self.backend.fast_math
        return repr((*map(described, self.members), self.wiring, self.layouts, options))

    def compile(self) -> Compiled:
        # The address of an external function means nothing to another process.
        client, cache = self.backend.client, None if any(map(_calls_out, self.members)) else self.backend.cache
        options = compiler_options(self.backend.fast_math, "tree_reduction_rewriter")  # A tile is short enough.
        options["xla_cpu_experimental_ynn_fusion_type"] = ""  # A native call cannot hand a long sum to that library.
        if any(member.talks for member in self.members):
            return self._with_callbacks(options)
        key = self._key() if cache else ""
        if cache and (entry := cache.get(key)) and (loaded := client.load(entry[2:])):
            return Compiled(loaded.execute_sharded, loaded, bool(entry[0]), bool(entry[1]))
        lengths = [] if self.flags is None else [self.layouts[k].length for k in self.written]
        unrolls = any(member.planner.unrolls for member in self.members)
        loaded, can_share = client.compile(self._lowered(), options, unrolls, lengths)
        can_share &= all(member.planner.can_share for member in self.members)
        may_fault = any(member.reports.sites for member in self.members)
        if cache:
            cache.put(key, bytes([can_share, may_fault]) + loaded.serialize())
        return Compiled(loaded.execute_sharded, loaded, can_share, may_fault)

    def _with_callbacks(self, options: Mapping[str, Any]) -> Compiled:
        """Only JAX knows how to pass them, and the tokens that keep them in order. They cannot be stored."""
        lowered = self._lowered()
        with self.backend.client.unmarking():
            compiled = lowered.compile(options)

        def execute(views: list[Any]) -> None:
            try:
                compiled(*views).block_until_ready()
            except jax.errors.JaxRuntimeError as error:
                if KeyboardInterrupt.__name__ in str(error):  # It came during a callback.
                    raise KeyboardInterrupt from None
                raise

        return Compiled(execute, compiled.runtime_executable(), False, True)

    def _lowered(self) -> Any:
        device = self.backend.client.device
        wanted = slot((self.mailbox_size,), np.uint32, device), [slots(layout, device) for layout in self.layouts]
        flat, tree = jax.tree.flatten(wanted)

        def program(*views: Array) -> Array:
            return self._function(*jax.tree.unflatten(tree, views))

        program.__name__ = self.name
        with embedded_constants_max_bytes(sys.maxsize):  # Or JAX may make arguments of them, which we would not pass.
            return jax.jit(program, keep_unused=True).lower(*flat)
