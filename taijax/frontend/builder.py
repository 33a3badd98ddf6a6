"""The kernel under construction."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import Any, NamedTuple, Protocol, TypeVar

from taijax.errors import Span, TaichiCompilationError, TaichiSyntaxError
from taijax.frontend.frames import Frame
from taijax.ir import nodes as ir
from taijax.ir.analysis import weight
from taijax.limits import MOST_CALLS, MOST_OPERATIONS, MOST_STATEMENTS, MOST_UNROLLED

S = TypeVar("S", bound=ir.Statement)

# `ti.sqrt(x)` is an ordinary call, so the builder cannot be passed to it.
_active: ContextVar[Builder | None] = ContextVar("builder", default=None)


_BUDGETS = {"statements": MOST_STATEMENTS, "inlined calls": MOST_CALLS, "scalar operations": MOST_OPERATIONS}


class Step(NamedTuple):
    key: Any
    is_attribute: bool

    @property
    def is_constant(self) -> bool:
        return isinstance(self.key, int | str | Enum)

    def from_(self, owner: Any) -> Any:
        return getattr(owner, self.key) if self.is_attribute else owner[self.key]


class Options(Protocol):
    @property
    def debug(self) -> bool: ...

    @property
    def recursion_limit(self) -> int: ...


class Builder:
    def __init__(self, span: Span, options: Options) -> None:
        self.span, self.options = span, options
        self.body: ir.Block = []
        self.arguments: list[ir.Argument] = []
        self.buffers: dict[ir.Buffer, None] = {}
        self.follow: Callable[[Any, Step], Any] = lambda owner, step: step.from_(owner)
        """Evaluates `a.b` and `a[b]`. The runtime's own gives stand-ins for what comes with each launch."""
        self.stops: list[tuple[ir.Block, list[ir.Root]]] = []
        """The blocks that call `ti.stop_grad`, with the buffers that they name."""
        self.spellings: dict[ir.Buffer, str] = {}
        self.spent = dict.fromkeys(_BUDGETS, 0)

        # Where the next statement stands.
        self.block = self.outermost_block = self.body
        self.parallel_loop: ir.For | None = None
        self.serialise_next_loop, self.next_block_dim = False, ir.DEFAULT_BLOCK_DIM
        self.is_static = False
        """Inside `ti.static(...)`, where even vectors are Python values."""
        self.is_quadrants = False
        """In code that was written for Quadrants, or called from there."""
        self.unrolled_copies, self.call_depth = 1, 0
        self.routines: tuple[Any, ...] = ()
        self.frame: Frame | None = None

        self.seed: tuple[ir.Argument, ...] = ()
        self.random_streams: dict[ir.For | None, Any] = {}
        self.trip_counts: tuple[Any, ...] = ()
        """Of the `do_while` loops around the statement."""
        self.runs: dict[ir.Buffer, Any] = {}
        """The last run of additions to each sparse matrix builder, by its counter."""

    @property
    def is_outermost(self) -> bool:
        """No run-time `if` or loop encloses the next statement."""
        return self.block is self.outermost_block

    def require_outermost(self, function: str) -> None:
        """For a function whose loops must be parallel."""
        if not self.is_outermost:
            raise TaichiSyntaxError(f"{function} cannot be called inside a run-time `if` or loop")

    def emit(self, node: Callable[..., S], *fields: Any) -> S:
        statement = node(*fields, span=self.span)
        self.spend("statements", 1)
        self.spend("scalar operations", weight(statement))
        self.block.append(statement)
        return statement

    def mark(self, is_breakpoint: bool = False) -> None:
        if self.frame:
            self.block.append(ir.Line(self.frame, is_breakpoint, span=self.frame.span))

    def spend(self, what: str, amount: int) -> None:
        self.spent[what] += amount
        if self.spent[what] > _BUDGETS[what]:
            raise TaichiCompilationError(
                f"written out, this kernel has more than {_BUDGETS[what]} {what}; use run-time loops, or split it"
            )

    @contextmanager
    def unrolling(self, iterable: Iterable[Any]) -> Iterator[list[Any]]:
        """The items of a loop that runs at compile time. A nest that is too large is refused as it is entered."""
        outer = self.unrolled_copies
        items = list(itertools.islice(iterable, MOST_UNROLLED // outer + 1))
        if outer * len(items) > MOST_UNROLLED:
            raise TaichiCompilationError(
                f"this would unroll more than {MOST_UNROLLED} trips, with the loops around it; use a run-time loop"
            )
        with self.setting(unrolled_copies=outer * len(items)):
            yield items

    @contextmanager
    def outermost_loop(self, condition: Callable[[], ir.Value]) -> Iterator[ir.While]:
        """A run-time loop whose body may hold parallel loops."""
        test: ir.Block = []
        with self.setting(block=test):
            loop = ir.While(test, condition(), [], outermost=True, span=self.span)
        with self.setting(block=loop.body, outermost_block=loop.body):
            yield loop
        self.block.append(loop)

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


in_kernel: Callable[[], object] = _active.get
"""True while a kernel is being translated. Every launch and access asks, so no Python function is in between."""


def at_run_time() -> bool:
    """Whether a new vector or a cast is a run-time value here."""
    builder = _active.get()
    return builder is not None and not builder.is_static


def current(feature: str = "a kernel's value") -> Builder:
    builder = _active.get()
    if builder is None:
        raise TaichiSyntaxError(f"{feature} can be used only inside a kernel or a ti.func")
    return builder
