"""`ti.aot.load`: a saved module as fields, kernels and graphs of the running program."""

from __future__ import annotations

import functools
import inspect
import io
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from taijax.aot import metadata
from taijax.aot.files import Reading, reading
from taijax.aot.signatures import annotation_of, arg_of, type_of
from taijax.aot.stored_ir import decoded, element_type
from taijax.errors import (
    Span,
    TaichiError,
    TaichiRuntimeError,
    TaichiSyntaxError,
    TaichiValueError,
    blaming,
    user_facing,
)
from taijax.frontend.arrays import ArrayParameter
from taijax.frontend.builder import Builder, Options
from taijax.frontend.translation import Translation
from taijax.graph import Graph
from taijax.graph.dispatch import Dispatch
from taijax.ir import nodes as ir
from taijax.ir.editing import Rewriter
from taijax.runtime import program
from taijax.runtime.creation import field
from taijax.runtime.field import PlacedField
from taijax.runtime.kernel import Definition, Launchable, Receiver
from taijax.runtime.parameters import Parameter, parameter_for
from taijax.types.annotations import Result
from taijax.types.scalar import u32

T = TypeVar("T")


@user_facing
def load(path: str | os.PathLike[str]) -> LoadedModule:
    """From a folder or an archive. All of it is read and checked now, and nothing is written."""
    try:
        with reading(Path(path)) as stored:
            return LoadedModule(stored)
    except TaichiError as error:
        raise TaichiRuntimeError(f"cannot load {os.fspath(path)}: {error}") from None


class _Named(dict[str, T]):
    def __missing__(self, name: str) -> T:
        raise KeyError(f"there is no {name!r} among {list(self)}")


class LoadedModule:
    """`fields`, `kernels` and `graphs` are dicts by name. Each load has fields of its own."""

    def __init__(self, stored: Reading) -> None:
        self.metadata = described = stored.metadata
        fields = [_field(x, stored.file(x.file)) for x in described.fields]

        @functools.cache
        def kernel(x: metadata.Kernel) -> LoadedKernel:
            with blaming(f"kernel {x.name!r}"):
                code = decoded(stored.file(x.file), x.file)
                return LoadedKernel(x, code, fields, stored.file(x.stablehlo.file) if x.stablehlo else None)

        def graph(x: metadata.Graph) -> Graph:
            if set(x.order) != set(range(len(x.dispatches))):
                raise TaichiValueError(f"the order of graph {x.name!r} does not match its dispatches")
            return Graph([Dispatch(kernel(y.kernel), tuple(map(arg_of, y.arguments))) for y in x.dispatches], x.order)

        self.fields = _Named({x.name: made for x, made in zip(described.fields, fields) if x.is_added})
        self.kernels = _Named({x.name: kernel(x) for x in described.kernels})
        self.graphs = _Named({x.name: graph(x) for x in described.graphs})


def _field(described: metadata.Field, contents: bytes) -> PlacedField:
    with blaming(f"field {described.name!r}"):
        try:
            array = np.lib.format.read_array(io.BytesIO(contents), allow_pickle=False)
        except ValueError as error:
            raise TaichiValueError(f"{described.file} is not an array: {error}") from None
        element = element_type(described.dtype, described.element_shape)
        if array.shape != described.shape + element.shape:
            raise TaichiValueError(f"{described.file} has shape {array.shape}, not {described.shape + element.shape}")
        made: PlacedField = field(element, described.shape, name=described.name, offset=described.offset)
        made.from_numpy(array)
        return made


class _Linker(NamedTuple):
    """Stands in for the translator: it puts a call's arrays and the module's fields in the stored IR."""

    kernel: ir.Kernel
    sources: list[str | PlacedField]
    """For each buffer, the name of a parameter or a field."""
    is_random: bool
    span: Span

    def translate(self, receive: Receiver, result: Result, options: Options, keeps_lines: bool) -> Translation:
        builder, out = Builder(self.span, options), Rewriter()
        with builder.activated():
            received = receive(builder)
        given = [argument.type for argument in builder.arguments] + [u32, u32] * self.is_random
        if given != [argument.type for argument in self.kernel.arguments]:
            raise TaichiValueError("its stored IR does not take the arguments that its metadata lists", self.span)
        for stored, source in zip(self.kernel.buffers, self.sources):
            found = out.names[stored] = _buffer_of(received[source] if isinstance(source, str) else source)
            if (found.type, found.offset) != (stored.type, stored.offset):
                cause = f"it was exported for {stored.name!r} of {stored.type}, so it cannot take {found.type}"
                raise TaichiValueError(cause, self.span)
        buffers = tuple(dict.fromkeys(out.names.values()))  # An array that is passed twice is one buffer.
        kernel = out.kernel(self.kernel, buffers=buffers)
        return Translation(replace(kernel, annotated=kernel if keeps_lines else None), self.is_random, False)


def _buffer_of(source: Any) -> ir.Buffer:
    if isinstance(source, PlacedField):
        source._require_usable()
    return source.buffer if isinstance(source, ArrayParameter) else source._buffers()[""]


class LoadedKernel(Launchable):
    """It is called as the original was, less the template arguments, with arrays of any length."""

    def __init__(
        self, described: metadata.Kernel, code: ir.Kernel, fields: Sequence[PlacedField], stablehlo: bytes | None
    ) -> None:
        self.metadata, self.__name__ = described, described.name
        self.stablehlo = stablehlo
        """The portable artifact for the shapes that it was exported with, if they were known."""
        self._annotations = {argument.name: annotation_of(argument) for argument in described.arguments}
        self.names, self._result = list(self.annotations), type_of(described.result) if described.result else None
        arrays = {x.index: x.name for x in described.arguments if x.kind in ("ndarray", "texture", "rw_texture")}
        known: dict[str, dict[int, Any]] = {"argument": arrays, "field": dict(enumerate(fields))}
        try:
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
            self.signature = inspect.Signature([inspect.Parameter(name, kind) for name in self.names])
            sources = [known[x.source][x.index] for x, _ in zip(described.buffers, code.buffers, strict=True)]
        except (KeyError, ValueError):
            raise TaichiValueError("its arguments and buffers do not match its IR") from None
        text = f"{described.name}{self.signature}"
        span = Span("<loaded module>", 1, described.name, text, 0, len(text))
        self._linker = _Linker(code, sources, described.is_random, span)

    @property
    def annotations(self) -> dict[str, Any]:
        return self._annotations

    def definition(self) -> Definition:
        sequence = tuple if self.metadata.result and self.metadata.result.kind == "tuple" else list
        return Definition(self.__name__, self._linker.span, self._linker.translate, sequence)

    def interface(self) -> tuple[dict[str, Parameter], Result]:
        return {name: parameter_for(annotation) for name, annotation in self.annotations.items()}, self._result

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if not kwargs and len(args) == len(self.names):
            return args
        try:
            return self.signature.bind(*args, **kwargs).args
        except TypeError as error:
            raise TaichiSyntaxError(f"{self.__name__}(): {error}") from None

    @user_facing
    def exported(self, *args: Any, platforms: Sequence[str] = ("cpu",)) -> Any:
        """A `jax.export.Exported` for the shapes of these arguments, made by the JAX that is installed now."""
        call, portable = self.call_with(*args), program.import_with_jax("taijax.aot.portable").portable
        shapes = list(call.code.shapes(call.shapes).values())
        return portable(call.code.kernel, shapes, program.current().config.debug, platforms).exported

    def __repr__(self) -> str:
        return f"<loaded kernel {self._linker.span.text}>"
