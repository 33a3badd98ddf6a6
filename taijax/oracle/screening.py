"""Looks for where to spend the interpreter's time, by running a large launch on the `jax` backend. It never accuses."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from taijax.errors import TaichiAssertionError
from taijax.ir import nodes as ir
from taijax.ir.analysis import effects
from taijax.oracle.comparing import Arrays
from taijax.runtime import program
from taijax.runtime.backend import Backend, Launch

_SUSPICIOUS = 0.01  # of a field's largest magnitude


class Screen:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel, self.effects = kernel, effects(kernel.body)

    @functools.cached_property
    def _compiled(self) -> tuple[Backend, Launch]:
        backend = program.current().jax_backend
        return backend, backend.compile(self.kernel)

    def suspect(self, arguments: Sequence[ir.Scalar], inputs: Arrays, outputs: Arrays) -> tuple[int, ...] | None:
        """The index of the element that is furthest from what that backend gives, if any is far."""
        (backend, launch), expected = self._compiled, [array.copy() for array in inputs]
        try:
            launch(arguments, expected)
            backend.sync()
        except TaichiAssertionError:
            return ()
        for buffer, ours, theirs in zip(self.kernel.buffers, expected, outputs):
            if buffer not in self.effects.writes or np.array_equal(ours, theirs):
                continue
            errors, allowed = ours != theirs, 0.0
            if buffer.type.dtype.is_float:
                with np.errstate(all="ignore"):
                    errors = np.where(np.isfinite(ours), np.nan_to_num(np.abs(ours - theirs), nan=np.inf), 0)
                allowed = _SUSPICIOUS * np.abs(ours).max(initial=0, where=np.isfinite(ours))
            if errors.max() > allowed:
                position = np.unravel_index(errors.argmax(), errors.shape)
                return tuple(int(at) + start for at, start in zip(position, buffer.offset))
        return None
