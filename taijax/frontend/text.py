"""What `print`, `assert` and f-strings say: text with gaps for run-time scalars."""

from __future__ import annotations

import re
import string
from dataclasses import dataclass
from typing import Any

from taijax.errors import TaichiSyntaxError, TaichiTypeError
from taijax.frontend.builder import current
from taijax.frontend.expr import NUMBERS, lower
from taijax.frontend.operand import Operand
from taijax.frontend.struct import Struct
from taijax.ir import nodes as ir
from taijax.types.scalar import ScalarType, f64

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
    return Text(describe(separator).template.join(p.template for p in parts), sum((p.values for p in parts), ()))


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
    """A gap in an f-string. Unlike `print`, it leaves a Python number to Python."""
    return describe(format(value, spec)) if isinstance(value, NUMBERS) else describe(value, spec)


def _python_spec(spec: str, dtype: ScalarType) -> str:
    """Taichi takes printf's specifications, which differ a little from Python's."""
    found = _PRINTF.fullmatch(spec)
    kind = found and (found["kind"] or ("f" if dtype.is_float else "d"))
    if not found or not kind or dtype.is_float != (kind in "eEfFgG"):
        raise TaichiTypeError(f"a value of type {dtype} cannot be formatted with {spec!r}")
    flags, width, digits = found["flags"], found["width"], found["digits"]
    if not dtype.is_float and digits:
        flags, width = flags + "0", digits
    sign = "+" if "+" in flags else " " if " " in flags else ""
    layout = "<" * ("-" in flags) + sign + "#" * ("#" in flags) + "0" * ("0" in flags and "-" not in flags) + width
    if not dtype.is_float:
        return layout + ("d" if kind in "iu" else kind)
    return f"{layout}.{(12 if dtype is f64 and not spec else 6) if digits is None else digits or 0}{kind}"


def format_string(template: str, /, *args: Any, **kwargs: Any) -> Text:
    """`template.format(...)`."""
    text, formatter, next_position = Text(), string.Formatter(), 0
    for literal, name, spec, _ in formatter.parse(template):
        text += literal
        if name == "":
            name, next_position = str(next_position), next_position + 1
        if name is not None:
            try:
                value = formatter.get_field(name, args, kwargs)[0]
            except LookupError:
                raise TaichiSyntaxError(f"format() was given nothing for {{{name}}}") from None
            text += interpolate(value, spec or "")
    return text


def percent_format(template: str, values: Any) -> Text:
    """`template % values`, which Taichi allows in the message of an `assert`."""
    braces = template.replace("{", "{{").replace("}", "}}")
    converted = re.sub(r"%(%|[^a-zA-Z]*[a-zA-Z])", lambda m: "%" if m[1] == "%" else f"{{:{m[1]}}}", braces)
    return format_string(converted, *(values if isinstance(values, tuple) else [values]))


def print_values(*values: Any, sep: str = " ", end: str = "\n", flush: bool = True) -> None:
    current().emit(ir.Print, (_join(sep, [describe(value) for value in values]) + end).message())
