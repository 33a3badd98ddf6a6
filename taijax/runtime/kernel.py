"""`@ti.kernel`: translates a function once for each set of template arguments, and launches it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from taijax.errors import (
    TaichiError,
    TaichiRuntimeTypeError,
    TaichiSyntaxError,
    TaichiTypeError,
    not_built,
    user_facing,
)
from taijax.frontend.builder import in_kernel
from taijax.frontend.functions import (
    CompileTime,
    Func,
    Function,
    Parameter,
    PyFunc,
    Result,
    is_array,
    is_template,
    members_of_tuple,
    translate,
)
from taijax.ir import nodes as ir
from taijax.ir.analysis import effects, walk
from taijax.ir.printer import show
from taijax.runtime import program
from taijax.runtime.arguments import array_type, position_among, require_writable, result_from, scalars_of, template_key
from taijax.runtime.backend import Launch, Storage
from taijax.runtime.ndarray import Ndarray
from taijax.types.annotations import NdarrayType, Template
from taijax.types.compound import StructType, Type, resolve
from taijax.types.scalar import u32

T = TypeVar("T")
Kind = Template | NdarrayType | Type | StructType


@dataclass(frozen=True)
class _Instance:
    """A kernel compiled for one set of template arguments and array types."""

    launch: Launch
    fields: list[Storage]
    written_arrays: list[int]
    is_random: bool


class Kernel(Function):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.names = list(self.signature.parameters)
        for name, parameter in self.signature.parameters.items():
            if parameter.default is not parameter.empty:
                raise self.refusal(f"parameter {name!r} of a kernel cannot have a default value")
        self.types()  # A bad annotation is refused where it is written, not at the first call.

    def types(self) -> tuple[list[Kind], Result]:
        """Of the parameters and of the result, as `float` and `int` stand now."""

        def annotated(name: str, meaning: Callable[[Any], T]) -> T:
            try:
                return meaning(self.annotations.get(name))
            except TaichiTypeError:
                raise self.refusal(f"{name!r} needs a Taichi type as its annotation, such as `float`") from None

        return [annotated(name, _parameter_kind) for name in self.names], annotated("return", _result_type)

    def grad(self, *args: Any, **kwargs: Any) -> None:
        not_built("automatic differentiation (kernel.grad)")

    @user_facing
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if in_kernel():
            raise TaichiSyntaxError(f"the kernel {self.source.name} cannot be called from a kernel; make it a ti.func")
        if kwargs or len(args) != len(self.names):
            args = self.bind(args, kwargs)
        running = program.current()
        compiled = running.kernels.get(self) or running.kernels.setdefault(self, _Compiled(self))
        return compiled.call(running, args)


def _parameter_kind(annotation: Any) -> Kind:
    if is_template(annotation):
        return Template()
    if is_array(annotation):
        return annotation if isinstance(annotation, NdarrayType) else NdarrayType()
    return resolve(annotation)


def _result_type(annotation: Any) -> Result:
    members = members_of_tuple(annotation)
    return None if annotation is None else tuple(map(_result_type, members)) if members else resolve(annotation)


class _Compiled:
    """A kernel's instances in one program."""

    def __init__(self, kernel: Kernel) -> None:
        self.source, self.names, (self.kinds, self.result) = kernel.source, kernel.names, kernel.types()
        self.instances: dict[Hashable, _Instance] = {}
        self.launches: dict[Hashable, Launch] = {}

    def call(self, running: program.Program, args: tuple[Any, ...]) -> Any:
        key: list[Hashable] = []
        watched: list[object] = []
        scalars: list[ir.Scalar] = []
        arrays: list[Any] = []
        for name, kind, value in zip(self.names, self.kinds, args):
            try:
                if isinstance(kind, Template):
                    key.append(template_key(value, watched))
                elif isinstance(kind, NdarrayType):  # An array that is passed twice is one buffer.
                    key.append((array_type(value, kind), position_among(arrays, value)))
                else:
                    scalars += scalars_of(value, kind)
            except TaichiError as error:
                cause = f"argument {name!r}: {error.cause}"
                raise type(error)(cause, self.source.span(self.source.tree)) from None
        instance = self.instances.get(tuple(key)) or self.instantiate(running, args, tuple(key), watched)

        memory: list[Any] = [array.storage if isinstance(array, Ndarray) else array for array in arrays]
        for k in instance.written_arrays:
            require_writable(memory[k], memory, self.source.name)
        if instance.is_random:
            scalars += u32.wrap(running.config.random_seed), u32.wrap(running.random_launches)
            running.random_launches += 1
        return result_from(iter(instance.launch(scalars, memory + instance.fields)), self.result)

    def instantiate(
        self, running: program.Program, args: tuple[Any, ...], key: Hashable, watched: list[object]
    ) -> _Instance:
        arrays: list[Any] = []
        buffers: dict[int, ir.Buffer] = {}

        def parameter(name: str, kind: Kind, value: Any) -> Parameter:
            if isinstance(kind, Template):
                return CompileTime(value)
            if not isinstance(kind, NdarrayType):
                return kind
            element, rank = array_type(value, kind)
            buffer = buffers.setdefault(position_among(arrays, value), ir.Buffer(name, element, (0,) * rank))
            if buffer.type != element:
                raise TaichiRuntimeTypeError(f"one array cannot be passed as both {buffer.type} and {element}")
            return buffer

        parameters = list(map(parameter, self.names, self.kinds, args))
        translation = translate(self.source, parameters, self.result, running.config.debug)
        kernel = translation.kernel
        text = show(kernel)
        if running.config.print_ir:
            print(text)
        # Instances often differ only in their fields, as when two buffers swap roles each step.
        form = text, *(statement.span for statement in walk(kernel.body))
        if form not in self.launches:
            self.launches[form] = running.backend.compile(kernel)
        written = effects(kernel.body).writes
        self.instances[key] = _Instance(
            launch=self.launches[form],
            fields=[running.storage[buffer] for buffer in kernel.buffers[len(buffers) :]],
            written_arrays=[k for k, buffer in enumerate(buffers.values()) if buffer in written],
            is_random=translation.is_random,
        )
        for value in watched:  # Another object may get its `id`, and its fields should be freed.
            weakref.finalize(value, _forget, weakref.ref(self), key).atexit = False
        return self.instances[key]


def _forget(compiled: weakref.ref[_Compiled], key: Hashable) -> None:
    if alive := compiled():
        alive.instances.pop(key, None)


@user_facing
def kernel(fn: Callable[..., Any]) -> Kernel:
    """Make a function a kernel. Its outermost `for` loops run in parallel."""
    return Kernel(fn)


@user_facing
def func(fn: Callable[..., Any]) -> Func:
    """Make a function that kernels and other funcs can call."""
    return Func(fn)


@user_facing
def pyfunc(fn: Callable[..., Any]) -> PyFunc:
    """Make a func that Python scope can call too."""
    return PyFunc(fn)


def data_oriented(cls: type[T]) -> type[T]:
    """Mark a class whose methods are kernels and funcs. They bind `self` by themselves, so this adds nothing."""
    return cls
