"""One instance of a kernel, taken out of the running program without a launch."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from taijax.aot import metadata
from taijax.aot.signatures import KINDS, described_value, dtype_name
from taijax.aot.tasks import access_to
from taijax.errors import TaichiCompilationError, TaichiError, blaming
from taijax.graph import Arg, ArgKind
from taijax.graph.dispatch import is_by_value, unbound
from taijax.ir import nodes as ir
from taijax.runtime import program
from taijax.runtime.inputs import Inputs
from taijax.runtime.memory import Memory
from taijax.runtime.parameters import parameter_for
from taijax.runtime.texture import Texture
from taijax.runtime.values import result_from, scalars_of
from taijax.types.annotations import AnyTextureType, NdarrayType, RWTextureType, Template, spells, without_none
from taijax.types.compound import resolve, shaped
from taijax.types.formats import Format

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Captured:
    kernel: ir.Kernel
    arguments: tuple[metadata.Argument, ...]
    result: metadata.Value | None
    is_random: bool
    sources: list[int | Memory]
    """For each buffer, the index of an argument or the memory of a field."""
    shapes: list[Shape | None]
    """For each buffer, if it is a field or had an example."""


@dataclass(frozen=True)
class _Passed:
    """A parameter that is left for the caller of the loaded kernel."""

    argument: metadata.Argument
    stand_in: Any
    scalars: int = 0
    memory: Memory | None = None
    shape: Shape | None = None


def captured(kernel_fn: Any, examples: Mapping[str, Any]) -> Captured:
    """`examples` has the values of template parameters, and examples or full annotations for arrays and textures."""
    kernel, owner = unbound(kernel_fn)
    definition, (_, result) = kernel.definition(), kernel.interface()
    names, values, passed = kernel.names[len(owner) :], list(owner), list[_Passed]()
    try:
        for name in examples.keys() - names:
            raise TaichiCompilationError(f"there is no parameter {name!r}")
        for name in names:
            if spells(kernel.annotations[name], Template):
                if name not in examples:
                    raise TaichiCompilationError(f"the template parameter {name!r} needs a value in template_args")
                values.append(examples[name])
                continue
            with blaming(f"parameter {name!r}"):
                passed.append(_passed(len(passed), name, kernel.annotations[name], examples.get(name)))
            values.append(passed[-1].stand_in)
        call = kernel.call_with(*values)
        lowered, positions = call.code.kernel, {x.memory: x.argument.index for x in passed}
        sources = [positions.get(memory, memory) for memory in call.memories]
        _require_exportable(lowered, sources, has_other_scalars=len(call.scalars) != sum(x.scalars for x in passed))
    except TaichiError as error:
        raise error.at(definition.span) from None
    access = {source: access_to(buffer, lowered.body) for buffer, source in zip(lowered.buffers, sources)}
    return Captured(
        lowered,
        tuple(replace(x.argument, access=access.get(k, x.argument.access)) for k, x in enumerate(passed)),
        described_value("", result, definition.sequence) if result else None,
        call.code.is_random,
        sources,
        [passed[x].shape if isinstance(x, int) else x.shape for x in sources],
    )


def _require_exportable(kernel: ir.Kernel, sources: list[int | Memory], has_other_scalars: bool) -> None:
    if kernel.original:
        raise TaichiCompilationError("a kernel on sparse fields cannot be exported")
    if has_other_scalars:
        raise TaichiCompilationError("a kernel that takes numbers from an object at each call cannot be exported")
    fields = {field.memory for field in program.current().fields.values()}
    for buffer, source in zip(kernel.buffers, sources):
        if isinstance(source, Memory) and source not in fields:
            raise TaichiCompilationError(f"the ndarray {buffer.name} cannot be exported unless it is a parameter")


def _passed(index: int, name: str, annotation: Any, example: Any) -> _Passed:
    if is_by_value(annotation):
        if example is not None:
            raise TaichiCompilationError("it is given at each call, so it has no place in template_args")
        kind = resolve(annotation)
        value, zero = described_value(name, kind), result_from(itertools.repeat(0), kind)
        argument = metadata.Argument(index, **vars(value), ndim=0, fmt=None, access="read", stops_gradient=False)
        return _Passed(argument, zero, len(scalars_of(zero, kind)))
    annotation = without_none(annotation)
    if isinstance(annotation, AnyTextureType):
        arg, shape = _texture(name, annotation, example)
    elif spells(annotation, NdarrayType):
        arg, shape = _array(name, annotation, example)
    else:
        raise TaichiCompilationError(f"{annotation} cannot be exported; pass its parts as parameters of their own")
    stand_in = arg.stand_in()
    array = stand_in.texels if arg.is_texture else stand_in
    if getattr(example, "_grad", None) is not None:
        array._place_companion("grad")
    is_read_only = arg.is_texture and not isinstance(annotation, RWTextureType)
    argument = metadata.Argument(
        index=index,
        name=name,
        kind=KINDS[ArgKind.TEXTURE if is_read_only else arg.tag],
        dtype=dtype_name(array.element_type),
        element_shape=array.element_shape,
        members=(),
        ndim=arg.ndim,
        fmt=arg.fmt and arg.fmt.name,
        access="none",
        stops_gradient=getattr(annotation, "needs_grad", None) is False,
    )
    return _Passed(argument, stand_in, memory=array.memory, shape=shape)


def _texture(name: str, annotation: AnyTextureType, example: Any) -> tuple[Arg, Shape | None]:
    if example is not None and not isinstance(example, AnyTextureType):
        parameter_for(annotation).gather(example, Inputs())
    fmt = getattr(example, "fmt", None) or annotation.fmt or Format.rgba8
    shape = example.shape if isinstance(example, Texture) else None
    return Arg(ArgKind.RWTEXTURE, name, ndim=annotation.num_dimensions, fmt=fmt), shape


def _array(name: str, annotation: Any, example: Any) -> tuple[Arg, Shape | None]:
    described = example if isinstance(example, NdarrayType) else annotation
    parameter: Any = parameter_for(described)
    if example is None or example is described:
        element = parameter.element
        if element.dtype is None or None in element.shape or parameter.annotation.ndim is None:
            raise TaichiCompilationError("annotate it with a dtype and an ndim, or give an example in template_args")
        kind = shaped(element.shape, element.dtype)
        return Arg(ArgKind.NDARRAY, name, kind, parameter.annotation.ndim), None
    inputs = Inputs()
    inputs.position(example)
    kind, rank = parameter.type_of(example, inputs.memories[0].for_launch)
    return Arg(ArgKind.NDARRAY, name, kind, rank), tuple(example.shape[:rank])
