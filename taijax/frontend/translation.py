"""The translation of a whole kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from taijax.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError
from taijax.frontend.builder import Builder, Options
from taijax.frontend.source import Source
from taijax.frontend.statements import Translator
from taijax.frontend.struct import Struct, convert, is_same_type
from taijax.frontend.variables import unpack
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.ir.detaching import detached
from taijax.ir.editing import only
from taijax.ir.verify import verify
from taijax.types.annotations import Result
from taijax.types.compound import StructType


@dataclass(frozen=True)
class Translation:
    kernel: ir.Kernel
    is_random: bool
    """It takes a seed and a count of launches after the arguments that were received."""
    has_breakpoint: bool


def translate(
    source: Source, receive: Callable[[Builder], Mapping[str, Any]], result: Result, options: Options, keeps_lines: bool
) -> Translation:
    """`receive` gives what each parameter stands for, and may emit IR to do so."""
    builder = Builder(source.span(source.tree), options)
    builder.is_quadrants = source.is_quadrants
    translator = Translator(builder, source)
    with builder.activated():
        translator.names.update(receive(builder))
        try:
            returned = translator.run()
        except RecursionError:
            raise TaichiCompilationError(
                "Python code that this kernel calls recurses too deeply", builder.span
            ) from None
        with translator.at(returned or source.tree):
            results = _scalars(as_result(translator.result, result))
    arguments = (*builder.arguments, *builder.seed)
    statements = list(walk(builder.body))
    body = only({s for s in statements if not isinstance(s, ir.Line)}, builder.body)
    spellings = {buffer: builder.spellings[buffer] for buffer in builder.buffers if buffer in builder.spellings}
    kernel = ir.Kernel(source.name, arguments, tuple(builder.buffers), body, tuple(results), spellings=spellings)
    verify(kernel)
    has_breakpoint = any(isinstance(s, ir.Line) and s.is_breakpoint for s in statements)
    annotated = replace(kernel, body=builder.body) if keeps_lines or has_breakpoint else None  # It keeps fields alive.
    return Translation(
        replace(detached(kernel, builder.stops), annotated=annotated), bool(builder.seed), has_breakpoint
    )


def as_result(value: Any, kind: Result) -> Any:
    """What a kernel or a `real_func` returns, in the type that it is annotated with."""
    if (value is None) != (kind is None):
        raise TaichiSyntaxError("a value is returned if and only if the function is annotated, as in `-> float`")
    if isinstance(kind, tuple):
        return tuple(map(as_result, unpack(value, len(kind)), kind))
    given = value._struct_type if isinstance(value, Struct) else None
    if isinstance(kind, StructType) and given and not is_same_type(given, kind):
        raise TaichiTypeError(f"the result is annotated as {kind}, but this is {given}")
    return kind and convert(value, kind)


def _scalars(value: Any) -> list[ir.Value]:
    if isinstance(value, tuple | Struct):
        return [scalar for part in value for scalar in _scalars(part)]
    return [] if value is None else [component.value for component in value._components()]
