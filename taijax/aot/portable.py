"""A launch as a `jax.export` artifact: plain StableHLO for fixed shapes, with no tags and no callbacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from taijax.aot.metadata import Array
from taijax.aot.signatures import dtype_name
from taijax.aot.stored_ir import DTYPES
from taijax.ir import nodes as ir
from taijax.ir.analysis import effects
from taijax.ir.editing import Rewriter
from taijax.jax_backend.device import tpu
from taijax.jax_backend.executable import slot, trace_launch
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.preparing import prepared
from taijax.jax_backend.reports import Reports
from taijax.jax_backend.schedule import XLA_ACCELERATOR, Planner
from taijax.limits import deeper_stack


class Portable(NamedTuple):
    exported: jax.export.Exported
    inputs: tuple[Array, ...]
    """The kernel's scalars, then its buffers."""
    outputs: tuple[Array, ...]
    """The buffers that it writes, the scalars of its result, and the fault word."""
    faults: tuple[str, ...]


class _Silencer(Rewriter):
    """There is no host to talk to. A failed assertion becomes a fault, without its values."""

    def statement(self, s: ir.Statement) -> None:
        if isinstance(s, ir.Fail):
            text = "".join(part if isinstance(part, str) else repr(part) for part in s.message.parts)
            self.emit(ir.Fault, "assert", text)
        elif not isinstance(s, ir.Print):
            self.copy(s)


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """They would put the paths of this machine in the artifact."""
    option = "jax_traceback_in_locations_limit"
    before = getattr(jax.config, option)
    jax.config.update(option, 0)
    try:
        yield
    finally:
        jax.config.update(option, before)


@deeper_stack()
def portable(
    kernel: ir.Kernel, shapes: Sequence[tuple[int, ...]], debug: bool, platforms: Sequence[str] = ("cpu",)
) -> Portable:
    if "tpu" in platforms:
        tpu.require_runnable(kernel)
    layouts = [Layout.for_field(shape, buffer.type) for buffer, shape in zip(kernel.buffers, shapes)]
    silent, reports = prepared(_Silencer().kernel(kernel), layouts), Reports()
    writes = effects(kernel.body).writes
    written = [k for k, buffer in enumerate(kernel.buffers) if buffer in writes]

    def launch(*inputs: Any) -> tuple[Any, ...]:
        scalars, arrays = inputs[: len(kernel.arguments)], inputs[len(kernel.arguments) :]
        planes = [layout.columns(array) for layout, array in zip(layouts, arrays)]
        outcome = trace_launch(silent, Planner(silent, XLA_ACCELERATOR), reports, debug, layouts, planes, scalars)
        changed = (layouts[k].join(outcome.planes[k]) for k in written)
        return tuple(map(jnp.asarray, (*changed, *outcome.results, outcome.fault_word)))

    arrays = [Array(kernel.name_of(x), dtype_name(x.type), y + x.type.shape) for x, y in zip(kernel.buffers, shapes)]
    inputs = (*(Array(x.name, dtype_name(x.type), ()) for x in kernel.arguments), *arrays)
    results = (Array("result", dtype_name(x.type), ()) for x in kernel.results)
    launch.__name__ = kernel.name
    with jax.enable_x64(True), _without_tracebacks():
        export = jax.export.export(jax.jit(launch, keep_unused=True), platforms=platforms)
        exported = export(*(slot(x.shape, DTYPES[x.dtype].numpy) for x in inputs))
    faults = (f"{PurePath(span.file).name}:{span.line}: {cause} [{rule}]" for rule, cause, span in reports.sites)
    outputs = (*(arrays[k] for k in written), *results, Array("fault", "i32", ()))
    return Portable(exported, inputs, outputs, tuple(faults))
