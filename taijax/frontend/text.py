"""What `print`, `assert` and f-strings say: text with gaps for run-time scalars."""

from __future__ import annotations

import itertools
import re
import string
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from taijax.errors import TaichiSyntaxError, TaichiTypeError
from taijax.frontend.builder import current
from taijax.frontend.expr import NUMBERS, lower
from taijax.frontend.matrix import is_run_time
from taijax.frontend.operand import Operand
from taijax.frontend.struct import Struct
from taijax.ir import nodes as ir
from taijax.ir.printf import Format
from taijax.types.scalar import f32, i64, u64


@dataclass(frozen=True)
class Text:
    parts: tuple[str | Format, ...] = ()
    values: tuple[ir.Value, ...] = ()

    def __add__(self, other: Any) -> Text:
        return _join("", [self, describe(other)])

    def __radd__(self, other: Any) -> Text:
        return describe(other) + self

    def message(self) -> ir.Message:
        return ir.Message(self.parts, self.values)


def _join(separator: str, texts: Iterable[Text]) -> Text:
    between = describe(separator)
    pieces = [piece for text in texts for piece in (between, text)][1:]
    return Text(tuple(x for text in pieces for x in text.parts), tuple(x for text in pieces for x in text.values))


def describe(value: Any, spec: str = "") -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, Struct | dict):
        members = value._values() if isinstance(value, Struct) else value
        return "{" + _join(", ", [f"{name!r}: " + describe(x, spec) for name, x in members.items()]) + "}"
    if isinstance(value, list | tuple) or (isinstance(value, Operand) and value.ndim):
        return "[" + _join(", ", [describe(item, spec) for item in value]) + "]"
    if not isinstance(value, (Operand, *NUMBERS)):
        return Text(tuple(filter(None, [format(value, spec)])))
    scalar = lower(value)
    if not (gap := Format.parse(spec, scalar.type.dtype)):
        raise TaichiTypeError(f"a value of type {scalar.type} cannot be formatted with {spec!r}")
    return Text((gap,), (scalar,))


def interpolate(value: Any, spec: str) -> Text:
    """A gap in an f-string or in `format()`. A Python number is left to Python, unless the spec is `printf`'s."""
    if not isinstance(value, NUMBERS):
        return describe(value, spec)
    is_unsigned = spec.endswith(tuple("uoxX")) and value >= 0
    dtype = f32 if isinstance(value, float | np.floating) else u64 if is_unsigned else i64
    gap = Format.parse(spec, dtype) if spec else None
    return describe(gap(np.asarray(value).item()) if gap else format(value, spec))


def format_string(template: str, /, *args: Any, **kwargs: Any) -> Text:
    """`template.format(...)`."""
    text, formatter, positions = Text(), string.Formatter(), itertools.count()
    used: set[int | str] = set()
    for literal, name, spec, conversion in formatter.parse(template):
        text += literal
        if name is None:
            continue
        try:
            value, key = formatter.get_field(name or str(next(positions)), args, kwargs)
        except LookupError:
            raise TaichiSyntaxError(f"format() was given nothing for {{{name}}}") from None
        used.add(key)
        text += interpolate(value if is_run_time(value) else formatter.convert_field(value, conversion), spec or "")
    last = max((key for key in used if isinstance(key, int)), default=-1)
    if unused := [*range(last + 1, len(args)), *(name for name in kwargs if name not in used)]:
        raise TaichiSyntaxError(f"format() has no gap for its argument {unused[0]!r}")
    return text


def percent_format(template: str, values: Any) -> Text:
    """`template % values`, which Taichi allows in the message of an `assert`. There `%d` takes any integer."""

    def gap(found: re.Match[str]) -> str:
        return "%" if found[1] == "%" else f"{{:{found[1].rstrip('di')}}}"

    braces = template.replace("{", "{{").replace("}", "}}")
    converted = re.sub(r"%(%|[^a-zA-Z]*[a-zA-Z])", gap, braces)
    return format_string(converted, *(values if isinstance(values, tuple) else [values]))


def print_values(*values: Any, sep: str | None = None, end: str | None = None, flush: bool = True) -> None:
    line = _join(" " if sep is None else sep, [describe(value) for value in values])
    current().emit(ir.Print, (line + ("\n" if end is None else end)).message())
