"""The kernels that differentiate one kernel, for given shapes."""

from __future__ import annotations

from collections.abc import Collection, Container
from dataclasses import replace
from functools import cached_property
from typing import cast

from taijax.ir import nodes as ir
from taijax.ir.analysis import blocks, walk
from taijax.ir.opacity import require_derivatives
from taijax.jax_backend.derivatives.access_rule import dry_run
from taijax.jax_backend.derivatives.activity import dependents, is_local
from taijax.jax_backend.derivatives.grafts import with_grafts
from taijax.jax_backend.derivatives.linearise import with_tangents
from taijax.jax_backend.derivatives.logs import Hazards, Redirector, Saver
from taijax.jax_backend.derivatives.ordering import ordered
from taijax.jax_backend.derivatives.regions import Regions
from taijax.jax_backend.derivatives.transpose import transposed
from taijax.jax_backend.plain.collapsing import collapsed
from taijax.jax_backend.plain.footprint import Footprints
from taijax.jax_backend.plain.outline import Outline, pruned
from taijax.jax_backend.plain.scalarise import Shapes, scalarised
from taijax.limits import deeper_stack


class Derivative:
    """With respect to the `active` buffers. The others are constants, and stop whatever is stored in them.

    `saving` is the launch, which also fills the `logs`. After it, `linear` does to the `tangents` what the launch did
    to the buffers, and `adjoint` is the transpose of that. Beside tangents these two change only logs.

    `volatile` buffers may be changed by others in between. If that is `None` there has been no `saving` launch:
    nothing is logged, and all buffers are read as they are found.
    """

    @deeper_stack()
    def __init__(
        self, kernel: ir.Kernel, shapes: Shapes, active: Collection[ir.Buffer], volatile: Container[ir.Root] | None
    ) -> None:
        require_derivatives(kernel, active)
        self.original = kernel
        self.tangents = {x: replace(x, name=f"d{x.name}") for x in kernel.buffers if x in active}
        self.shapes = {**shapes, **{tangent: shapes[x] for x, tangent in self.tangents.items()}}
        plain = collapsed(scalarised(kernel, shapes), shapes)
        self._primal = ordered(plain, dependents(plain.body, active, is_local))
        self._both = replace(self._primal, body=with_tangents(self._primal.body, self.tangents))
        outline = Outline(self._both.body)
        self._footprints = Footprints(outline, self.shapes)
        self._hazards = hazards = Hazards(self._footprints, volatile or ())

        tangents = set(self.tangents.values())
        wanted = [s for tangent in tangents for s in outline.writes[tangent]]
        is_logged = volatile is not None
        self._kept = outline.slice(wanted, lambda s: hazards.replayed_for(s) if is_logged and s in self._loads else ())
        self._needed = [s for s in self._loads if s in self._kept]
        self._logs = hazards.logs(self._needed if is_logged else ())
        self.logs = {log.buffer: log.box.sizes for logs in self._logs.values() for log in logs}
        self.logged = {log.buffer: cast(ir.Buffer, log.box.root) for logs in self._logs.values() for log in logs}
        """What each log has a box of."""
        self.shapes.update(self.logs)

    @cached_property
    def _loads(self) -> dict[ir.Load, None]:
        loads = self._footprints.outline.loads
        return {load: None for buffer in self.original.buffers for load in loads[buffer]}

    @cached_property
    @deeper_stack()
    def saving(self) -> ir.Kernel:
        was_parallel, is_parallel = (_parallel_loops(kernel) for kernel in (self.original, self._primal))
        if not self.logs and was_parallel == is_parallel:
            return self.original
        primal = {*walk(self._primal.body), *filter(blocks, walk(self._both.body))}
        logs = tuple(self.logs)
        return Saver(self._logs, primal).kernel(self._both, buffers=self.original.buffers + logs, fresh=logs)

    @cached_property
    @deeper_stack()
    def linear(self) -> ir.Kernel:
        sliced = Redirector(self._logs, self._kept).kernel(replace(self._both, results=()))
        return self._tidied(with_grafts(sliced), "linear")

    @cached_property
    @deeper_stack()
    def adjoint(self) -> ir.Kernel:
        return self._tidied(transposed(self.linear, self.shapes, self.tangents.values()), "adjoint")

    def _tidied(self, kernel: ir.Kernel, role: str) -> ir.Kernel:
        kernel = replace(
            kernel, name=f"{self.original.name}.{role}", buffers=tuple(self.shapes), is_checked=False, fresh=()
        )
        return pruned(scalarised(kernel, self.shapes), set(self.tangents.values()))

    @cached_property
    def rereads(self) -> Regions:
        """What `linear` and `adjoint` read of the launch's own buffers."""
        logged = {s for logs in self._logs.values() for log in logs for s in log.accesses}
        return Regions(self.original, self._footprints, [s for s in self._needed if s not in logged])

    @deeper_stack()
    def overwriting_check(self) -> tuple[ir.Kernel, dict[ir.Buffer, ir.Buffer]] | None:
        """A kernel that fails if the launch overwrites something that the derivative needs, and its marks."""
        loads = [load for load in self._needed if self._hazards.overwriting(load)]
        writes = [write for load in loads for write in self._hazards.overwriting(load)]
        return dry_run(self._both, self._footprints.outline, [*loads, *writes]) if loads else None


def _parallel_loops(kernel: ir.Kernel) -> int:
    return sum(isinstance(s, ir.For) and s.parallel for s in walk(kernel.body))
