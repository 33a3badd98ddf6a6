"""`taijax ir`: prints what each kernel becomes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import jax

from taijax.ir import nodes as ir
from taijax.ir.printer import listing
from taijax.jax_backend.executable import slot, slots, trace_launch
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.preparing import prepared
from taijax.jax_backend.reports import Reports
from taijax.jax_backend.schedule import XLA_ACCELERATOR, Planner
from taijax.limits import deeper_stack
from taijax.runtime.backend import Derivatives, Memories, Observer


class Lister(Observer):
    """It lists each form of a kernel at its first launch, when the shapes of its arrays are known."""

    def __init__(self, wanted: Collection[str]) -> None:
        self.wanted, self.launched, self.listed = wanted, set[str](), set[ir.Kernel]()

    def around_launch(self, kernel: ir.Kernel, launch: Any) -> Any:
        def listed(arguments: Sequence[ir.Scalar], memory: Memories) -> Any:
            self.list(kernel, memory)
            return launch(arguments, memory)

        return listed

    def around_derivatives(self, kernel: ir.Kernel, active: object, derivatives: Derivatives) -> Derivatives:
        return _ListedDerivatives(derivatives, self.around_launch(kernel, derivatives.launch))

    def bypassed(self, kernel: ir.Kernel) -> None:
        self.list(kernel, None)

    def list(self, kernel: ir.Kernel, memory: Memories | None) -> None:
        self.launched.add(kernel.name)
        if kernel not in self.listed and (not self.wanted or kernel.name in self.wanted):
            self.listed.add(kernel)
            print(listing(kernel), end="\n\n", flush=True)
            if memory is not None:
                print(stablehlo(kernel, memory), flush=True)


class _ListedDerivatives:
    def __init__(self, own: Derivatives, launch: Any) -> None:
        self.launch, self.push, self.pull, self.rereads = launch, own.push, own.pull, own.rereads


def stablehlo(kernel: ir.Kernel, memory: Sequence[Any]) -> str:
    """In the whole-array form, which any of XLA's devices can run. A field has an array for each component."""
    layouts = [
        Layout.for_field(x.shape[: len(buffer.offset)], buffer.type) for buffer, x in zip(kernel.buffers, memory)
    ]
    ready = prepared(kernel, layouts)

    def launch(planes: Any, arguments: Any) -> Any:
        return trace_launch(ready, Planner(ready, XLA_ACCELERATOR), Reports(), False, layouts, planes, arguments)

    launch.__name__ = kernel.name
    scalars = [slot((), argument.type.dtype.numpy) for argument in kernel.arguments]
    with jax.enable_x64(True), deeper_stack():
        return jax.jit(launch).lower(list(map(slots, layouts)), scalars).as_text()
