"""`ti.trace`."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from taijax.debugging.interpreting import Arguments, Arrays, Interpreting, as_they_are, restore
from taijax.debugging.page import page
from taijax.debugging.recording import Recorder, Step
from taijax.errors import TaichiError, TaichiRuntimeError, TaichiRuntimeTypeError, UndefinedBehaviour, user_facing
from taijax.ir import nodes as ir
from taijax.runtime.kernel import Kernel
from taijax.runtime.method import Method


class Trace:
    """What a launch did. `print` it, `save` it as a page, or leave it last in a notebook's cell."""

    def __init__(self, recorder: Recorder, before: Arrays, result: Any) -> None:
        self.result = result
        self.steps: Sequence[Step] = recorder.steps
        self.mistakes: Sequence[UndefinedBehaviour] = recorder.first_mistakes
        """The first of each kind on each line."""
        self._recorder, self._before = recorder, before

    def __repr__(self) -> str:
        lines, iteration = [f"launch of {self._recorder.kernel.name}"], ""
        for step in self.steps:
            if step.iteration != iteration:
                lines.append(f"iteration {iteration}" if (iteration := step.iteration) else "after the loop")
            lines.append(f"  {step.span.line}: {step.span.text.strip()}")
            lines += [f"      {event}" for event in step.events]
            lines += [textwrap.indent(mistake.cause, "      ! ") for mistake in step.mistakes]
        return "\n".join(lines + [f"returns {self.result}"] * (self.result is not None))

    def html(self) -> str:
        """One page that needs no other file and no network."""
        return page(self._recorder, self._before)

    def save(self, file: str | os.PathLike[str]) -> None:
        Path(file).write_text(self.html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        attributes = 'title="trace" sandbox="allow-scripts" style="width: 100%; height: 36em; border: 0"'
        return f'<iframe {attributes} srcdoc="{html.escape(self.html())}"></iframe>'


class _Tracer(Interpreting):
    needs_lines = True
    recorder: Recorder
    before: Arrays

    def run(self, kernel: ir.Kernel, arguments: Arguments, arrays: Arrays) -> list[ir.Scalar]:
        self.recorder, before = Recorder(kernel.annotated or kernel, arrays), as_they_are(kernel, arrays)
        try:
            results = self.recorder.launch(arguments)
        except TaichiError:
            restore(arrays, before)
            raise
        self.before = [array.copy() if array is same else array for array, same in zip(before, arrays)]
        return results

    def bypassed(self, kernel: ir.Kernel) -> None:
        raise TaichiRuntimeError("ti.trace cannot be called in a ti.functional function")


@user_facing
def trace(kernel: Any, /, *args: Any, **kwargs: Any) -> Trace:
    """Launch a kernel on the interpreter, and record what each iteration reads, computes and writes.

        print(ti.trace(blur, 0.5))
        ti.trace(blur, 0.5).save("blur.html")

    The launch changes fields as any other does, and goes on after a mistake. One too long to record changes nothing.
    """
    if isinstance(kernel, Method):
        kernel, args = kernel.__func__, (kernel.__self__, *args)
    if not isinstance(kernel, Kernel):
        raise TaichiRuntimeTypeError(f"ti.trace takes a kernel and then its arguments, not {kernel!r}")
    tracer = _Tracer()
    result = kernel.observed_by(tracer, *args, **kwargs)
    return Trace(tracer.recorder, tracer.before, result)
