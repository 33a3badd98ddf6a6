"""A launch as a function from planes to planes, and its derivatives."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp

from taijax.ir import nodes as ir
from taijax.ir.analysis import effects
from taijax.jax_backend.derivatives.activity import dependents
from taijax.jax_backend.derivatives.derivative import Derivative
from taijax.jax_backend.executable import trace_launch
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.plain.scalarise import scalarised
from taijax.jax_backend.reports import NO_FAULT, Reports
from taijax.jax_backend.schedule import Target
from taijax.limits import deeper_stack
from taijax.runtime.maker import Maker
from taijax.tracing.boxing import batched

Buffers = tuple[ir.Buffer, ...]
Planes = dict[ir.Buffer, list[Any]]


class Form(Maker):
    """A boxed kernel with the layouts of its buffers, and all that has been made of it."""

    def __init__(self, kernel: ir.Kernel, layouts: dict[ir.Buffer, Layout], backend: Any, reports: Reports) -> None:
        super().__init__()
        self.kernel, self.layouts, self.backend, self.reports = kernel, layouts, backend, reports
        self.shapes = {buffer: layout.shape for buffer, layout in layouts.items()}
        self.effects = effects(kernel.body)


class Linearisation:
    """Of a form, with respect to some of its inputs. All that it gives back is taken to be overwritten later."""

    def __init__(self, form: Form, seeds: Collection[ir.Buffer], outputs: Buffers) -> None:
        active = dependents(scalarised(form.kernel, form.shapes).body, seeds)
        buffers = [x for x in form.layouts if x in active]
        self.derivative = derivative = Derivative(
            replace(form.kernel, buffers=tuple(form.layouts)), form.shapes, buffers, {*outputs, *form.effects.writes}
        )
        self.tangents, self.logs = derivative.tangents, tuple(derivative.logs)
        self.form, self.layouts = form, dict(form.layouts)
        self.layouts |= {tangent: form.layouts[buffer] for buffer, tangent in self.tangents.items()}
        for log, shape in derivative.logs.items():
            self.layouts[log] = form.backend.layout_of_copy(form.layouts[derivative.logged[log]], shape, log.type)
        is_unchanged = derivative.saving is derivative.original
        self.saving = form if is_unchanged else self._form(derivative.saving)
        self.linear = self._form(derivative.linear)

    def _form(self, kernel: ir.Kernel) -> Form:
        return Form(kernel, self.layouts, self.form.backend, self.form.reports)

    @cached_property
    def adjoint(self) -> Form:
        return self._form(self.derivative.adjoint)


@dataclass(frozen=True)
class Operation:
    """It takes the planes of `inputs` and gives those of `outputs`, then a fault word if the kernel is checked.

    A buffer that is not an input starts as zeros.
    """

    form: Form
    inputs: Buffers
    outputs: Buffers
    batch: tuple[tuple[int, frozenset[ir.Buffer]], ...] = ()
    """The leading axes that `vmap` has added, each with the inputs that have it. All other buffers have them all."""
    pair: Linearisation | None = None
    """If the form is its `linear` or its `adjoint`."""

    def __str__(self) -> str:
        return self.form.kernel.name

    def batch_of(self, buffer: ir.Buffer, as_input: bool = False) -> tuple[int, ...]:
        return tuple(size for size, mapped in self.batch if buffer in mapped or not as_input)

    def grouped(self, buffers: Buffers, flat: Sequence[Any]) -> Planes:
        planes = iter(flat)
        return {buffer: [next(planes) for _ in range(self.form.layouts[buffer].plane_count)] for buffer in buffers}

    def avals(self, buffer: ir.Buffer, as_input: bool = False) -> list[Any]:
        layout = self.form.layouts[buffer]
        shape = self.batch_of(buffer, as_input) + layout.plane_shape
        return [jax.core.ShapedArray(shape, layout.element.dtype.numpy)] * layout.plane_count

    def spread(self, buffer: ir.Buffer, plane: Array) -> Array:
        """A plane of an input, with every batch axis."""
        shape = self.avals(buffer)[0].shape
        kept = [k for k in range(len(shape)) if k >= len(self.batch) or buffer in self.batch[k][1]]
        return plane if len(kept) == len(shape) else jax.lax.broadcast_in_dim(plane, shape, kept)

    def with_buffers(
        self, inputs: Buffers, outputs: Buffers, fresh: Collection[ir.Buffer], **changes: Any
    ) -> Operation:
        """The `fresh` inputs have every batch axis."""
        batch = tuple((size, frozenset(x for x in inputs if x in mapped or x in fresh)) for size, mapped in self.batch)
        return replace(self, inputs=inputs, outputs=outputs, batch=batch, **changes)

    def linearisation(self, seeds: Buffers) -> Linearisation:
        return self.form.made(Linearisation, seeds, self.outputs)

    def jaxpr(self, target: Target) -> Any:
        """With no tags."""
        return self.form.made(_traced, self, target)

    def run(self, target: Target, given: Planes) -> list[Array]:
        form = self.form
        own = [x for x in form.layouts if x in self.outputs or x in form.effects.writes or x not in given]
        planes = {x: self._with_all_axes(x, given.get(x)) for x in own if x in form.kernel.buffers or x in self.outputs}
        planes = given | planes
        axes = [(size, [x for x in form.kernel.buffers if x in mapped or x in own]) for size, mapped in self.batch]
        run = self._in_turn if target.stages or form.effects.talks else self._at_once
        results, word = run(target, axes, [planes[x] for x in form.kernel.buffers])
        planes.update(zip(form.kernel.buffers, results))
        return [plane for x in self.outputs for plane in planes[x]] + [word] * form.kernel.is_checked

    def _with_all_axes(self, buffer: ir.Buffer, planes: list[Array] | None) -> list[Array]:
        if planes is None:
            return [jnp.zeros(aval.shape, aval.dtype) for aval in self.avals(buffer)]
        return [self.spread(buffer, plane) for plane in planes]

    def _in_turn(self, target: Target, axes: Sequence[tuple[int, list[ir.Buffer]]], planes: Any) -> tuple[Any, Array]:
        """One member of a batch after another, each in place."""
        form, backend = self.form, self.form.backend
        layouts = [form.layouts[buffer] for buffer in form.kernel.buffers]
        kernel = backend.prepared(form.kernel, layouts)
        for size, mapped in reversed(axes):
            is_mapped = [buffer in mapped for buffer in form.kernel.buffers]
            kernel = batched(kernel, size, [buffer for buffer, has_axis in zip(kernel.buffers, is_mapped) if has_axis])
            layouts = [x.batched(size) if has_axis else x for x, has_axis in zip(layouts, is_mapped)]
        planner = backend.planner(kernel, layouts, target)
        planes = [list(map(layout.with_filler, some)) for layout, some in zip(layouts, planes)]
        outcome = trace_launch(kernel, planner, form.reports, backend.debug, layouts, planes, [], backend.vectoriser)
        return list(map(_without_filler, layouts, outcome.planes)), outcome.fault_word

    def _at_once(self, target: Target, axes: Sequence[tuple[int, list[ir.Buffer]]], planes: Any) -> tuple[Any, Array]:
        if not axes:
            return self._in_turn(target, (), planes)
        (size, mapped), *inner = axes
        positions = [0 if buffer in mapped else None for buffer in self.form.kernel.buffers]
        run = functools.partial(self._at_once, target, inner)
        results, words = jax.vmap(run, (positions,), (positions, 0), axis_size=size)(planes)
        return results, words.min(initial=NO_FAULT)


def _without_filler(layout: Layout, planes: list[Array]) -> list[Array]:
    if layout.array_shape == layout.plane_shape:
        return planes
    # XLA's partitioner confuses an array with a slice that has the same blocks.
    return list(map(layout.without_filler, jax.lax.optimization_barrier(planes)))


def _traced(_: Form, operation: Operation, target: Target) -> Any:
    avals = (aval for buffer in operation.inputs for aval in operation.avals(buffer, as_input=True))
    with jax.enable_x64(True), deeper_stack():
        trace = jax.make_jaxpr(lambda *flat: operation.run(target, operation.grouped(operation.inputs, flat)))
        return trace(*(jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in avals))
