"""Taichi's exception classes, and the source spans that their messages point at."""

from __future__ import annotations

import functools
import inspect
import traceback
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn, Self, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class Span(NamedTuple):
    """A stretch of one source line, and the call through which its function was inlined."""

    file: str
    line: int
    function: str
    text: str
    start: int
    end: int
    caller: Span | None = None

    def quote(self) -> str:
        """The line, with carets under the span."""
        indent = len(self.text) - len(self.text.lstrip())
        before, marked = self.text[indent : self.start], self.text[self.start : self.end]
        carets = " " * _columns(before) + "^" * max(1, _columns(marked))
        return f"    {self.text.strip()}\n    {carets}".replace("\t", " ")

    def explain(self, cause: str) -> str:
        lines = [f"{self.file}:{self.line}: in {self.function}: {cause}", self.quote()]
        calls: dict[str, None] = {}
        call = self.caller
        while call:  # A func that calls itself is listed once.
            calls[f"{call.file}:{call.line}: called from {call.function}\n{call.quote()}"], call = None, call.caller
        return "\n".join([*lines, *calls])


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


class TaichiError(Exception):
    """A mistake in the user's program. `span` is set once the line at fault is known."""

    def __init__(self, cause: str = "", span: Span | None = None) -> None:
        super().__init__(span.explain(cause) if span else cause)
        self.cause, self.span = cause, span

    def at(self, span: Span) -> Self:
        return self if self.span else type(self)(self.cause, span)

    def about(self, part: str) -> Self:
        return self if self.span else type(self)(f"{part}: {self.cause}")

    def hide_frames(self) -> None:
        """Follow this with a bare `raise`, which unlike `raise error` does not add the current frame."""
        self.__traceback__, self.__suppress_context__ = None, True


class TaichiCompilationError(TaichiError):
    """A kernel could not be translated."""


class TaichiSyntaxError(TaichiCompilationError, SyntaxError):
    """Python that is not part of the kernel language, or not allowed where it stands."""


class TaichiNameError(TaichiCompilationError, NameError):
    """A name that no enclosing scope defines."""


class TaichiTypeError(TaichiCompilationError, TypeError):
    """An operand of the wrong type or shape."""


class InvalidType(TaichiTypeError, ValueError):
    """Something that is not a type, where one is needed."""


class TaichiIndexError(TaichiCompilationError, IndexError):
    """An index known to be wrong at compile time."""


class TaichiRuntimeError(TaichiError, RuntimeError):
    """A launch, or a use of a field from Python, went wrong."""


class TaichiRuntimeTypeError(TaichiRuntimeError, TypeError):
    """A kernel was given an argument that does not fit its parameter."""


class TaichiValueError(TaichiRuntimeTypeError, ValueError):
    """An array of the wrong element type, rank or shape."""


class TaichiAssertionError(TaichiRuntimeError, AssertionError):
    """An `assert` failed in debug mode."""


class OutOfBounds(TaichiAssertionError, TaichiIndexError):
    """An index from Python scope that is outside a field."""


class UndefinedBehaviour(TaichiAssertionError):
    """A running kernel did something that has no meaning, such as storing out of bounds."""

    kind: str | None = None
    """Such as "race" or "out-of-bounds", if the interpreter found it."""

    def explained(self, kind: str, lines: Iterable[str]) -> Self:
        self.kind, self.args = kind, ("\n".join([str(self), *lines]),)
        return self


class NotBuiltError(TaichiCompilationError, NotImplementedError):
    """A part of Taichi that taijax does not have yet."""


class _NameNotBuiltError(NotBuiltError, AttributeError):
    """As an `AttributeError`, it lets `hasattr` probe for a feature."""


@contextmanager
def blaming(part: str) -> Iterator[None]:
    """Say which member or argument a mistake is about."""
    try:
        yield
    except TaichiError as error:
        raise error.about(part) from None


def user_facing(function: F) -> F:
    """A mistake in the user's program leaves this function with no traceback through our own code.

    The extra call costs 0.2 microseconds, so launches and accesses to elements have this handler written out.
    """

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except TaichiError as error:
            error.hide_frames()
            raise

    return cast(F, guarded)


def callers_line(*through: str) -> tuple[str, int] | None:
    """The file and the line from which the program has called into taijax, perhaps `through` other packages."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("taijax", "functools", *through):
            return frame.f_code.co_filename, line
    return None


@user_facing
def not_built(feature: str) -> NoReturn:
    raise NotBuiltError(f"{feature} is not built yet in taijax")


def missing_names(namespace: str, planned: Iterable[str]) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`, which tells Taichi's names that are still to come from typos."""
    planned = frozenset(planned)

    @user_facing
    def missing(name: str) -> NoReturn:
        if name in planned:
            raise _NameNotBuiltError(f"{namespace}.{name} is not built yet in taijax")
        raise AttributeError(f"{namespace} has no attribute {name!r}")

    return missing
