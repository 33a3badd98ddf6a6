"""`ti.func`, which is inlined where it is called, and what it shares with kernels."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

from taijax.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError, blaming, user_facing
from taijax.frontend.arrays import ArrayParameter
from taijax.frontend.builder import Builder, current, in_kernel
from taijax.frontend.expr import Expr, lower
from taijax.frontend.matrix import cast
from taijax.frontend.source import Source, UnknownAnnotation, annotations_of
from taijax.frontend.statements import Translator
from taijax.frontend.textures import require_texture
from taijax.frontend.variables import copy_to_variables, unpack
from taijax.limits import DEEPEST_INLINING
from taijax.types.annotations import (
    AnyTextureType,
    NdarrayType,
    RefType,
    Template,
    members_of_tuple,
    spells,
    without_none,
)
from taijax.types.compound import TensorType
from taijax.types.scalar import ScalarType

T = TypeVar("T")


class ShapeMismatch(TaichiTypeError, TaichiSyntaxError):
    """A vector or a matrix that is not of the shape its parameter is annotated with."""


class Function:
    """What kernels and funcs have in common: source, a signature, and binding as methods."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.source = Source(function)
        functools.update_wrapper(self, function, updated=())
        self.signature = inspect.signature(self.source.function)
        self.names = list(self.signature.parameters)
        self._evaluate_annotations = annotations_of(self.source.function)
        for parameter in self.signature.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD, parameter.KEYWORD_ONLY):
                raise self.refusal(f"`{parameter}` is not allowed: each parameter is one plain name")
        try:
            self.check_annotations()
        except UnknownAnnotation:  # It may name its own class, or something that is defined further down.
            if not (self.source.postpones_annotations or self.is_method()):
                raise

    @functools.cached_property
    def annotations(self) -> dict[str, Any]:
        annotations = self._evaluate_annotations()
        del self._evaluate_annotations  # It holds the frames around the definition.
        return {self.names[0]: Template()} | annotations if self.names and self.is_method() else annotations

    def check_annotations(self) -> None:
        """A bad one is refused where it is written, not at the first call."""
        _ = self.annotations

    def is_method(self) -> bool:
        owner = self.source.function.__qualname__.split(".")[-2:-1]
        if owner in ([], ["<locals>"]):
            return False
        return "staticmethod" not in map(ast.unparse, self.source.tree.decorator_list)

    def refusal(self, cause: str) -> TaichiSyntaxError:
        return TaichiSyntaxError(cause, self.source.span(self.source.tree))

    def annotated(self, name: str, meaning: Callable[[Any], T]) -> T:
        """The meaning of a parameter's annotation, or of the result's, as `float` and `int` stand now."""
        try:
            return meaning(self.annotations.get(name))
        except TaichiTypeError as error:
            detail = f": {error.cause}" if name in self.annotations else ", such as `float`"
            raise self.refusal(f"{name!r} needs a Taichi type as its annotation{detail}") from None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if not kwargs and len(args) == len(self.names):
            return args
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TaichiSyntaxError(f"{self.source.name}(): {error}") from None
        bound.apply_defaults()
        return bound.args


class Func(Function):
    """A function that kernels call. Its arguments are copied, except those annotated `ti.template()`."""

    def __init__(self, function: Callable[..., Any], requires_top_level: bool = False) -> None:
        super().__init__(function)
        self.requires_top_level = requires_top_level

    def takes_reference(self, parameter: int | str | None) -> bool:
        name = dict(enumerate(self.names)).get(parameter) if isinstance(parameter, int) else parameter
        annotation = self.annotations.get(name or "")
        return spells(annotation, Template) or isinstance(annotation, RefType)

    @user_facing
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        builder = current(f"the ti.func {self.source.name}")
        if builder.call_depth == DEEPEST_INLINING:
            raise TaichiCompilationError(
                f"calls nest more than {DEEPEST_INLINING} deep; only a ti.real_func can call itself at run time, "
                "and its template arguments must then repeat"
            )
        if self.requires_top_level:
            builder.require_outermost(self.source.name)
        builder.spend("inlined calls", 1)
        is_quadrants = builder.is_quadrants or self.source.is_quadrants
        with builder.setting(is_static=False, call_depth=builder.call_depth + 1, is_quadrants=is_quadrants):
            return self.inline(builder, dict(zip(self.names, self.bind(args, kwargs))))

    def inline(self, builder: Builder, arguments: dict[str, Any]) -> Any:
        translator = Translator(builder, self.source, caller=builder.span)
        for name, value in arguments.items():
            translator.names[name] = self.receive(name, value)
        returned = translator.run()
        declared = self.annotations.get("return")
        if declared is not None and not returned:
            raise self.refusal("this function is annotated with a result, but returns none")
        return _as_declared(translator.result, declared)

    def receive(self, name: str, value: Any) -> Any:
        annotation = self.annotations.get(name)
        if self.takes_reference(name) or (value is None and without_none(annotation) is not annotation):
            return value
        if spells(annotation, NdarrayType) and not isinstance(value, ArrayParameter):
            raise TaichiTypeError(f"parameter {name!r} of {self.source.name} takes an ndarray, not {value!r}")
        if spells(annotation, AnyTextureType):
            with blaming(f"parameter {name!r} of {self.source.name}"):
                require_texture(value, without_none(annotation))
        if isinstance(annotation, TensorType):  # As in Taichi, it fixes the shape only.
            value = Expr(lower(value))
            if value.get_shape() != annotation.shape:
                raise ShapeMismatch(f"parameter {name!r} of {self.source.name} is {annotation}, not {value.type}")
        return copy_to_variables(name, _as_declared(value, annotation))


class PyFunc(Func):
    """A func that Python scope can call too."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return (super().__call__ if in_kernel() else self.source.function)(*args, **kwargs)


def _as_declared(value: Any, annotation: Any) -> Any:
    if members := members_of_tuple(annotation):
        return tuple(map(_as_declared, unpack(value, len(members)), members))
    is_scalar = isinstance(annotation, ScalarType) or any(annotation is builtin for builtin in (int, float, bool))
    return cast(value, annotation) if is_scalar else value
