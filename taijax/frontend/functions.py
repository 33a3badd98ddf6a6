"""`ti.func`, which is inlined where it is called, and the translation of a whole kernel."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any

from taijax.errors import TaichiCompilationError, TaichiSyntaxError, TaichiTypeError, user_facing
from taijax.frontend import typed
from taijax.frontend.builder import Builder, current, in_kernel
from taijax.frontend.expr import Expr, lower
from taijax.frontend.iteration import ArrayParameter
from taijax.frontend.matrix import cast
from taijax.frontend.source import Source, annotations_of
from taijax.frontend.statements import Translator
from taijax.frontend.struct import Struct, convert
from taijax.frontend.variables import copy_to_variables, unpack
from taijax.ir import nodes as ir
from taijax.ir.verify import verify
from taijax.types.annotations import NdarrayType, Template
from taijax.types.compound import StructType, TensorType, Type
from taijax.types.scalar import ScalarType


def is_template(annotation: object) -> bool:
    return annotation is Template or isinstance(annotation, Template)


def is_array(annotation: object) -> bool:
    return annotation is NdarrayType or isinstance(annotation, NdarrayType)


def is_scalar_type(annotation: object) -> bool:
    return isinstance(annotation, ScalarType) or any(annotation is builtin for builtin in (int, float, bool))


class Function:
    """What kernels and funcs have in common: source, a signature, and binding as methods."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.source = Source(function)
        self.signature = inspect.signature(function)
        self.annotations = annotations_of(function)
        parameters = list(self.signature.parameters.values())
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD, parameter.KEYWORD_ONLY):
                raise self.refusal(f"`{parameter}` is not allowed: each parameter is one plain name")
        if parameters and self.is_method():
            self.annotations.setdefault(parameters[0].name, Template())

    def is_method(self) -> bool:
        owner = self.source.function.__qualname__.split(".")[-2:-1]
        if owner in ([], ["<locals>"]):
            return False
        return "staticmethod" not in map(ast.unparse, self.source.tree.decorator_list)

    def refusal(self, cause: str) -> TaichiSyntaxError:
        return TaichiSyntaxError(cause, self.source.span(self.source.tree))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TaichiSyntaxError(f"{self.source.name}(): {error}") from None
        bound.apply_defaults()
        return bound.args


class Func(Function):
    """A function that kernels call. Its arguments are copied, except those annotated `ti.template()`."""

    def takes_reference(self, parameter: int | str | None) -> bool:
        name = dict(enumerate(self.signature.parameters)).get(parameter) if isinstance(parameter, int) else parameter
        return is_template(self.annotations.get(name or ""))

    @user_facing
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        builder = current(f"the ti.func {self.source.name}")
        translator = Translator(builder, self.source, caller=builder.span)
        with builder.setting(is_static=False):
            for name, value in zip(self.signature.parameters, self.bind(args, kwargs)):
                translator.names[name] = self.receive(name, value)
            returned = translator.run()
            declared = self.annotations.get("return")
            if declared is not None and not returned:
                raise self.refusal("this function is annotated with a result, but returns none")
            return _as_declared(translator.result, declared)

    def receive(self, name: str, value: Any) -> Any:
        annotation = self.annotations.get(name)
        if is_template(annotation):
            return value
        if is_array(annotation) and not isinstance(value, ArrayParameter):
            raise TaichiTypeError(f"parameter {name!r} of {self.source.name} takes an ndarray, not {value!r}")
        if isinstance(annotation, TensorType):  # As in Taichi, it fixes the shape only.
            value = Expr(lower(value))
            if value.get_shape() != annotation.shape:
                raise TaichiTypeError(f"parameter {name!r} of {self.source.name} is {annotation}, not {value.type}")
        return copy_to_variables(name, _as_declared(value, annotation))


class PyFunc(Func):
    """A func that Python scope can call too."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return (super().__call__ if in_kernel() else self.source.function)(*args, **kwargs)


def members_of_tuple(annotation: Any) -> tuple[Any, ...] | None:
    """The types in `tuple[a, b]` or `(a, b)`."""
    if isinstance(annotation, tuple | list):
        return tuple(annotation)
    return annotation.__args__ if getattr(annotation, "__origin__", None) is tuple else None


def _as_declared(value: Any, annotation: Any) -> Any:
    if members := members_of_tuple(annotation):
        return tuple(map(_as_declared, unpack(value, len(members)), members))
    return cast(value, annotation) if is_scalar_type(annotation) else value


# Kernels


@dataclass(frozen=True)
class CompileTime:
    """A template argument."""

    value: Any


Parameter = CompileTime | ir.Buffer | Type | StructType
Result = Type | StructType | tuple["Result", ...] | None


@dataclass(frozen=True)
class Translation:
    kernel: ir.Kernel
    """Its arguments are the scalars of the by-value parameters in order, and its buffers start with the arrays."""
    is_random: bool
    """It takes a seed and a count of launches as two more arguments."""


def translate(source: Source, parameters: Sequence[Parameter], result: Result, debug: bool) -> Translation:
    builder = Builder(source.span(source.tree), debug)
    translator = Translator(builder, source)
    arguments: list[ir.Argument] = []

    def receive(name: str, parameter: Parameter) -> Any:
        match parameter:
            case CompileTime():
                return parameter.value
            case ir.Buffer():
                builder.buffers[parameter] = None
                return ArrayParameter(parameter)
            case StructType():
                members = {key: receive(f"{name}.{key}", kind) for key, kind in parameter.members.items()}
                return Struct._of(members, parameter)
        scalars = [ir.Argument(parameter.dtype, name) for _ in range(parameter.size)]
        arguments.extend(scalars)
        return Expr(typed.compose(scalars, parameter.shape) if parameter.shape else scalars[0])

    with builder.activated():
        for node, parameter in zip(source.tree.args.posonlyargs + source.tree.args.args, parameters):
            translator.names[node.arg] = receive(node.arg, parameter)
        try:
            returned = translator.run()
        except RecursionError:
            raise TaichiCompilationError("calls nest too deeply; does a ti.func call itself?", builder.span) from None
        with translator.at(returned or source.tree):
            if (translator.result is None) != (result is None):
                raise TaichiSyntaxError("a kernel returns a value if and only if it is annotated, as in `-> float`")
            results = _scalars(translator.result, result)
    kernel = ir.Kernel(source.name, (*arguments, *builder.seed), tuple(builder.buffers), builder.body, tuple(results))
    verify(kernel)
    return Translation(kernel, is_random=bool(builder.seed))


def _scalars(value: Any, kind: Result) -> list[ir.Value]:
    if kind is None:
        return []
    if isinstance(kind, tuple):
        return [x for part, member in zip(unpack(value, len(kind)), kind) for x in _scalars(part, member)]
    value = convert(value, kind)
    if isinstance(kind, StructType):
        return _scalars(list(value), tuple(kind.members.values()))
    return [component.value for component in value._components()]
