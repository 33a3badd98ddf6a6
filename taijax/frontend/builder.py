"""The kernel under construction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from taijax.errors import Span, TaichiSyntaxError
from taijax.ir import nodes as ir

S = TypeVar("S", bound=ir.Statement)

# `ti.sqrt(x)` is an ordinary call, so the builder cannot be passed to it.
_active: ContextVar[Builder | None] = ContextVar("builder", default=None)


class Builder:
    def __init__(self, span: Span, debug: bool) -> None:
        self.span, self.debug = span, debug
        self.body: ir.Block = []
        self.block = self.body
        self.buffers: dict[ir.Buffer, None] = {}
        self.parallel_loop: ir.For | None = None
        self.serialise_next_loop = False
        self.is_static = False
        """Inside `ti.static(...)`, where even vectors are Python values."""
        self.seed: tuple[ir.Argument, ...] = ()
        self.random_streams: dict[ir.For | None, Any] = {}

    @property
    def is_outermost(self) -> bool:
        """No run-time `if` or loop encloses the next statement."""
        return self.block is self.body

    def emit(self, node: Callable[..., S], *fields: Any) -> S:
        statement = node(*fields, span=self.span)
        self.block.append(statement)
        return statement

    @contextmanager
    def setting(self, **attributes: Any) -> Iterator[None]:
        saved = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        try:
            yield
        finally:
            vars(self).update(saved)

    @contextmanager
    def activated(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)


def in_kernel() -> bool:
    return _active.get() is not None


def at_run_time() -> bool:
    """Whether a new vector or a cast is a run-time value here."""
    builder = _active.get()
    return builder is not None and not builder.is_static


def current(feature: str = "a kernel's value") -> Builder:
    builder = _active.get()
    if builder is None:
        raise TaichiSyntaxError(f"{feature} can be used only inside a kernel or a ti.func")
    return builder
