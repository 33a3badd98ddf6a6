"""A kernel with a symbolic argument for each parameter."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from taijax.errors import TaichiRuntimeError, TaichiRuntimeTypeError, TaichiTypeError
from taijax.graph.arguments import Arg, ArgKind
from taijax.runtime.kernel import Launchable
from taijax.runtime.method import Method
from taijax.types.annotations import AnyTextureType, NdarrayType, spells
from taijax.types.compound import StructType, TensorType, resolve
from taijax.types.scalar import ScalarType


def unbound(kernel_fn: object) -> tuple[Launchable, tuple[object, ...]]:
    """A kernel, and the object if it came as a method of one."""
    kernel, owner = (kernel_fn.__func__, kernel_fn.args) if isinstance(kernel_fn, Method) else (kernel_fn, ())
    if not isinstance(kernel, Launchable):
        raise TaichiRuntimeTypeError(f"a ti.kernel is needed here, not {kernel_fn!r}")
    return kernel, owner


class Dispatch(NamedTuple):
    kernel_fn: Any
    args: tuple[Arg, ...]

    def values(self, named: Mapping[str, Any]) -> list[Any]:
        return [named[arg.name] for arg in self.args]

    def translate(self) -> None:
        """So that mistakes show, and Python's values are taken in, where the graph is built."""
        kernel, owner = unbound(self.kernel_fn)
        definition, names = kernel.definition(), kernel.names[len(owner) :]
        if len(names) != len(self.args):
            raise TaichiTypeError(f"this takes {len(names)} arguments, not {len(self.args)}", definition.span)
        stand_ins = {}
        for name, arg in zip(names, self.args):
            if not _fits(arg, annotation := kernel.annotations[name]):
                raise TaichiTypeError(f"parameter {name!r} cannot take {arg.name!r}, which is {arg}", definition.span)
            if arg.tag is ArgKind.TEXTURE and getattr(annotation, "fmt", None):
                arg = Arg(ArgKind.RWTEXTURE, arg.name, ndim=arg.ndim, fmt=annotation.fmt)
            stand_ins[arg.name] = arg.stand_in()
        try:
            kernel.call_with(*owner, *self.values(stand_ins))
        except TaichiRuntimeTypeError as error:
            raise TaichiTypeError(error.cause, error.span) from None


def _fits(arg: Arg, annotation: Any) -> bool:
    """The kernel itself checks the types of arrays and textures."""
    if arg.tag in (ArgKind.SCALAR, ArgKind.MATRIX):
        return is_by_value(annotation) and resolve(annotation) == arg.dtype
    return spells(annotation, AnyTextureType if arg.is_texture else NdarrayType)


def is_by_value(annotation: Any) -> bool:
    return isinstance(annotation, ScalarType | TensorType | StructType) or annotation in (int, float, bool)


def by_name(args: Iterable[Arg]) -> dict[str, Arg]:
    named: dict[str, Arg] = {}
    for arg in args:
        if (first := named.setdefault(arg.name, arg)) != arg:
            raise TaichiRuntimeError(f"the graph's argument {arg.name!r} is {first}, so it cannot also be {arg}")
    return named
