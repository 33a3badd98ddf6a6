"""How the launches of one kernel are bound, for given layouts."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

from taijax.ir.detaching import detached
from taijax.jax_backend.derivatives.usage import Usage
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.reports import Reports
from taijax.runtime.launch import Code
from taijax.tracing.boxing import boxed
from taijax.tracing.operation import Form, Operation


class Plan:
    def __init__(
        self, code: Code, backend: Any, reports: Reports, layouts: tuple[Layout, ...], constant: Container[int] | None
    ) -> None:
        """No derivative flows from the buffers at the `constant` positions, or if that is `None` from anything."""
        kernel = boxed(code.kernel)
        stopped = [buffer for k, buffer in enumerate(kernel.buffers) if constant is None or k in constant]
        kernel = detached(kernel, [(kernel.body, stopped)])
        self.buffers, scalars = code.kernel.buffers, kernel.buffers[len(layouts) :]
        self.arguments, self.results = scalars[: len(code.kernel.arguments)], scalars[len(code.kernel.arguments) :]
        all_layouts = (*layouts, *(Layout.for_field((), buffer.type) for buffer in scalars))
        form = Form(kernel, dict(zip(kernel.buffers, all_layouts)), backend, reports)
        usage = Usage(kernel, form.shapes)

        # A buffer of which only a slice is read is handed on all the same, so that its adjoint is updated in place.
        read = {buffer: usage.scalars_read(buffer) for buffer in self.buffers}
        sliced = {x for x, count in read.items() if x.type.dtype.is_float and 0 < 2 * count <= form.layouts[x].size}
        outputs = tuple(x for x in self.buffers if x in form.effects.writes or x in sliced)
        inputs = tuple(x for x in self.buffers if not usage.defines(x))
        self.operation = Operation(form, inputs + self.arguments, outputs + self.results)
        self.bytes_read = [count * buffer.type.dtype.numpy.itemsize for buffer, count in read.items()]
