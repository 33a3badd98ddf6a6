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
    def __init__(self, captures: Iterable[Capture], reports: Reports | None, backend: Any) -> None:
        self.captures, self.reports, self.backend = list(captures), reports, backend
        self.is_ordered = bool(reports and backend.debug)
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


def guard(word: Array, captures: Iterable[Capture], reports: Reports | None = None, backend: Any = None) -> None:
    """`reports` come with the backend whose launches made them."""
    _guard.bind(word, checks=_Checks(captures, reports, backend), claim=backend and backend.claim)


def guard_capture(memory: Memory) -> None:
    guard(NO_FAULT, [Capture(memory)])


def _evaluate(word: Array, checks: _Checks, claim: object) -> list[Array]:
    jax.effects_barrier()
    checks(word)
    return []


@functools.cache
def _callback_effects(is_ordered: bool) -> Any:
    return jax.make_jaxpr(lambda: jax.debug.callback(print, ordered=is_ordered))().effects


def _types(word: Any, checks: _Checks, claim: object) -> tuple[list[Any], Any]:
    return [], _callback_effects(checks.is_ordered)


def _lower(ctx: Any, word: Any, checks: _Checks, claim: object) -> Any:
    def check(word: Array) -> None:
        if checks.captures or checks.is_ordered:
            jax.debug.callback(checks, word, ordered=checks.is_ordered)
        elif checks.reports and checks.reports.sites:
            jax.lax.cond(word == NO_FAULT, lambda: None, lambda: jax.debug.callback(checks, word))

    def check_everywhere(word: Array) -> list[Array]:  # If only one device stopped, the others would wait for it.
        checks.backend.on_every_device(check, word) if checks.backend else check(word)
        return []

    # An export has no host to call, and keeps what it captured.
    if ctx.module_context.lowering_parameters.for_export and not checks.is_ordered:
        return []
    return mlir.lower_fun(check_everywhere)(ctx, word)


def _batch(words: Sequence[Array], axes: object, **params: Any) -> tuple[list[Any], list[Any]]:
    return _guard.bind(words[0].min(), **params), []


_guard.def_impl(_evaluate)
_guard.def_effectful_abstract_eval(_types)
mlir.register_lowering(_guard, _lower)
batching.primitive_batchers[_guard] = _batch
