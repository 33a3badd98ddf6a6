"""Raises, each time that a traced function runs, if a kernel has failed or a captured field is out of date."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import batching, mlir

from taijax.errors import TaichiRuntimeError
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.reports import NO_FAULT, Reports
from taijax.runtime.memory import Memory


class Capture:
    """A memory at the moment when its contents were compiled in."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.version = weakref.ref(memory), memory.version
        # Another library can write to shared memory unseen.
        self.shared = memory.for_launch.tobytes() if isinstance(memory.for_launch, np.ndarray) else None

    def require_fresh(self) -> None:
        if (memory := self.memory()) is None or memory.is_derived:
            return
        is_shared = isinstance(memory.for_launch, np.ndarray)
        if memory.version != self.version or (is_shared and self.shared != memory.for_launch.tobytes()):
            raise TaichiRuntimeError(
                f"{memory} has been written since this function was traced with its contents. Set it inside "
                "a ti.functional function, with from_jax() or fill(), or call the jitted function's clear_cache()"
            )


class _Checks:
    def __init__(self, captures: Iterable[Capture], reports: Reports | None, is_debug: bool) -> None:
        self.captures, self.reports = list(captures), reports
        self.is_ordered = is_debug
        """After the callbacks by which assertions fail."""

    def __call__(self, word: Array) -> None:
        for capture in self.captures:
            capture.require_fresh()
        if self.reports:
            self.reports.raise_fault(int(word))
            self.reports.raise_failure()

    def __str__(self) -> str:
        return f"{len(self.captures)} captured"


_guard = core.Primitive("taijax_guard")
_guard.multiple_results = True


def guard(word: Array, captures: Iterable[Capture], reports: Reports | None = None, is_debug: bool = False) -> None:
    _guard.bind(word, checks=_Checks(captures, reports, is_debug))


def guard_capture(memory: Memory) -> None:
    guard(NO_FAULT, [Capture(memory)])


def _evaluate(word: Array, checks: _Checks) -> list[Array]:
    jax.effects_barrier()
    checks(word)
    return []


@functools.cache
def _callback_effects(is_ordered: bool) -> Any:
    return jax.make_jaxpr(lambda: jax.debug.callback(print, ordered=is_ordered))().effects


def _types(word: Any, checks: _Checks) -> tuple[list[Any], Any]:
    return [], _callback_effects(checks.is_ordered)


def _lower(ctx: Any, word: Any, checks: _Checks) -> Any:
    def check(word: Array) -> list[Array]:
        if checks.captures or checks.is_ordered:
            jax.debug.callback(checks, word, ordered=checks.is_ordered)
        elif checks.reports and checks.reports.sites:
            jax.lax.cond(word == NO_FAULT, lambda: None, lambda: jax.debug.callback(checks, word))
        return []

    # An export has no host to call, and keeps what it captured.
    if ctx.module_context.lowering_parameters.for_export and not checks.is_ordered:
        return []
    return mlir.lower_fun(check)(ctx, word)


def _batch(words: Sequence[Array], axes: object, checks: _Checks) -> tuple[list[Any], list[Any]]:
    return _guard.bind(words[0].min(), checks=checks), []


_guard.def_impl(_evaluate)
_guard.def_effectful_abstract_eval(_types)
mlir.register_lowering(_guard, _lower)
batching.primitive_batchers[_guard] = _batch
