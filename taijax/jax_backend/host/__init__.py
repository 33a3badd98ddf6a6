"""The JAX backend on the CPU, where fields stay in the host's memory and a team of threads works on them in place."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.ir import nodes as ir
from taijax.jax_backend import barrier
from taijax.jax_backend.executable import Executable
from taijax.jax_backend.host.disk_cache import DiskCache
from taijax.jax_backend.host.filling import Filling
from taijax.jax_backend.host.loans import WORTH_BORROWING, Borrowed, Copied
from taijax.jax_backend.host.pool import Pool
from taijax.jax_backend.host.program import HostProgram
from taijax.jax_backend.host.storage import HostStorage
from taijax.jax_backend.host.team import MOST_WORKERS, team_of
from taijax.jax_backend.layout import CACHE_LINE, Layout
from taijax.jax_backend.program import Program, Wiring
from taijax.jax_backend.schedule import XLA_CPU, XLA_CPU_IN_PLACE, Schedule
from taijax.jax_backend.sharing import Plan, planned
from taijax.jax_backend.sharing.nodes import FLAG_SPACING, FLAGS
from taijax.jax_backend.xla_backend import Loan, XlaBackend
from taijax.jax_backend.xla_cpu.in_place import client_for
from taijax.limits import MOST_SCALARS

_cushioned = functools.lru_cache(256)(Layout.cushioned)


class HostBackend(XlaBackend):
    is_accelerator = False

    def __init__(
        self, debug: bool, fast_math: bool, schedule: Schedule | None, threads: int, cache: DiskCache | None
    ) -> None:
        super().__init__(replace(XLA_CPU_IN_PLACE, forced=schedule), debug, fast_math)
        self.traced_target, self.cache = replace(XLA_CPU, forced=schedule), cache
        self.team = team_of(min(threads, MOST_WORKERS))
        self.client = client_for(self.team.size)
        self.pool = Pool(self.client)
        self.flags = self.storage(Layout((MOST_WORKERS * FLAG_SPACING,), FLAGS.type, is_stacked=False))
        self._small_loan = functools.lru_cache(64)(lambda layout, position: Copied(layout, self))

    def layout(self, plain: Layout, is_lent: bool = False) -> Layout:
        if is_lent and not plain.is_padded and plain.size * plain.element.dtype.numpy.itemsize >= WORTH_BORROWING:
            return replace(plain, is_borrowed=plain.size < MOST_SCALARS - CACHE_LINE)
        return _cushioned(plain)

    def storage(self, layout: Layout) -> HostStorage:
        return HostStorage(layout, self)

    def loan(self, layout: Layout, array: NDArray[Any], position: int) -> Loan:
        if not layout.is_borrowed and array.nbytes < WORTH_BORROWING:
            return self._small_loan(layout, position)
        return (Borrowed if layout.is_borrowed and Borrowed.can_take(array) else Copied)(layout, self)

    def plan(self, kernel: ir.Kernel, layouts: Sequence[Layout]) -> Plan:
        return Plan(kernel) if self._is_fill(kernel) else planned(kernel, layouts)

    def _is_fill(self, kernel: ir.Kernel) -> bool:
        return any(kernel is launcher.kernel for launcher in self.fillers.values())

    def scratch(self, plan: Plan) -> tuple[HostStorage, ...]:
        if not plan.is_shared:
            return ()
        barrier.register()
        storages = [self.storage(self.layout(Layout.for_field(x.shape, x.buffer.type))) for x in plan.scratch]
        for storage, wanted in zip(storages, plan.scratch):
            storage.reset(np.full(wanted.buffer.type.shape, wanted.initial))
        return self.flags, *storages

    def new_program(self, members: Sequence[Executable], wiring: Wiring) -> Program:
        is_fill = len(members) == 1 and self._is_fill(members[0].original)
        return (Filling if is_fill else HostProgram)(members, wiring)
