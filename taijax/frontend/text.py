"""What `print`, `assert` and f-strings say: text with gaps for run-time scalars."""

from __future__ import annotations

import itertools
import re
import string
from dataclasses import dataclass
from typing import Any

import numpy as np

from taijax.errors import TaichiSyntaxError, TaichiTypeError
from taijax.frontend.builder import current
from taijax.frontend.expr import NUMBERS, Expr, lower
from taijax.frontend.matrix import is_run_time
from taijax.frontend.operand import Operand
from taijax.frontend.struct import Struct
from taijax.ir import nodes as ir
from taijax.types.scalar import ScalarType, f64, i64, u1, u64

_PRINTF = re.compile(r"(?P<flags>[-+ #0]*)(?P<width>\d*)(?:\.(?P<digits>\d*))?[hl]*(?P<kind>[diuoxXeEfFgG]?)")


@dataclass(frozen=True)
class Text:
    template: str = ""
    values: tuple[ir.Value, ...] = ()

    def __add__(self, other: Any) -> Text:
        other = describe(other)
        return Text(self.template + other.template, self.values + other.values)

    def __radd__(self, other: Any) -> Text:
        return describe(other) + self

    def message(self) -> ir.Message:
        return ir.Message(self.template, self.values)


def _join(separator: str, parts: list[Text]) -> Text:
    values = tuple(value for part in parts for value in part.values)
    return Text(describe(separator).template.join(p.template for p in parts), values)


def describe(value: Any, spec: str = "") -> Text:
    if isinstance(value, Text):
        return value
    if isinstance(value, Struct):
        return "{" + _join(", ", [f"'{name}': " + describe(x, spec) for name, x in value._values().items()]) + "}"
    if isinstance(value, list | tuple) or (isinstance(value, Operand) and value.ndim):
        return "[" + _join(", ", [describe(item, spec) for item in value]) + "]"
    if isinstance(value, (Operand, *NUMBERS)):
        scalar = lower(value)
        return Text(f"{{:{_python_spec(spec, scalar.type.dtype)}}}", (scalar,))
    return Text(format(value, spec).replace("{", "{{").replace("}", "}}"))


def interpolate(value: Any, spec: str) -> Text:
    """A gap in an f-string or in `format()`. A Python number is left to Python, unless the spec is printf's."""
    if isinstance(value, NUMBERS) and not (spec and _printf(spec, _widened(value).type.dtype)):
        return describe(format(value, spec))
    return describe(Expr(_widened(value)) if isinstance(value, NUMBERS) else value, spec)


def _widened(number: Any) -> ir.Value:
    return lower(number, f64 if isinstance(number, float | np.floating) else i64 if number <= i64.highest else u64)


def _printf(spec: str, dtype: ScalarType) -> re.Match[str] | None:
    found = _PRINTF.fullmatch(spec)
    kinds = "eEfFgG" if dtype.is_float else "di" if dtype.is_signed else "diuoxX" if dtype is u1 else "uoxX"
    return found if found and found["kind"] in kinds else None


def _python_spec(spec: str, dtype: ScalarType) -> str:
    """Taichi takes printf's specifications, which differ a little from Python's."""
    if not (found := _printf(spec, dtype)):
        raise TaichiTypeError(f"a value of type {dtype} cannot be formatted with {spec!r}")
    flags, width, digits, kind = found.groups()
    if not dtype.is_float and digits:
        flags, width = flags + "0", digits
    sign = "+" if "+" in flags else " " if " " in flags else ""
    layout = "<" * ("-" in flags) + sign + "#" * ("#" in flags) + "0" * ("0" in flags and "-" not in flags) + width
    if not dtype.is_float:
        return layout + ("d" if kind in "iu" else kind)
    return f"{layout}.{(12 if dtype is f64 and not spec else 6) if digits is None else digits or 0}{kind or 'f'}"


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
    """`template % values`, which Taichi allows in the message of an `assert`."""
    braces = template.replace("{", "{{").replace("}", "}}")
    converted = re.sub(r"%(%|[^a-zA-Z]*[a-zA-Z])", lambda m: "%" if m[1] == "%" else f"{{:{m[1]}}}", braces)
    return format_string(converted, *(values if isinstance(values, tuple) else [values]))


def print_values(*values: Any, sep: str = " ", end: str = "\n", flush: bool = True) -> None:
    current().emit(ir.Print, (_join(sep, [describe(value) for value in values]) + end).message())
