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
from taijax.runtime.boundary import user_facing
from taijax.runtime.ndarray import Ndarray
from taijax.types.annotations import NdarrayType, Template
from taijax.types.compound import StructType, Type, resolve
from taijax.types.scalar import u32

T = TypeVar("T")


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
        self._names = list(self.signature.parameters)
        for name, parameter in self.signature.parameters.items():
            if parameter.default is not parameter.empty:
                raise self.refusal(f"parameter {name!r} of a kernel cannot have a default value")
        self._program: weakref.ref[program.Program] | None = None
        self._instances: dict[Hashable, _Instance] = {}
        self._launches: dict[Hashable, Launch] = {}
        self._resolve_annotations()

    def _resolve_annotations(self) -> None:
        def kind_of(name: str) -> Template | NdarrayType | Type | StructType:
            annotation = self.annotations.get(name)
            if is_template(annotation):
                return Template()
            if is_array(annotation):
                return annotation if isinstance(annotation, NdarrayType) else NdarrayType()
            try:
                return resolve(annotation)
            except TaichiTypeError:
                what = "the result" if name == "return" else f"parameter {name!r}"
                raise self.refusal(f"{what} needs a Taichi type as its annotation, such as `float`") from None

        self._kinds = [kind_of(name) for name in self._names]
        self._result = _result_type(self.annotations.get("return"))

    def grad(self, *args: Any, **kwargs: Any) -> None:
        not_built("automatic differentiation (kernel.grad)")

    @user_facing
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if in_kernel():
            raise TaichiSyntaxError(f"the kernel {self.source.name} cannot be called from a kernel; make it a ti.func")
        if kwargs or len(args) != len(self._names):
            args = self.bind(args, kwargs)
        running = program.current()
        if self._program is None or self._program() is not running:
            self._program, self._instances, self._launches = weakref.ref(running), {}, {}
            self._resolve_annotations()  # `float` and `int` may mean something else now.

        key: list[Hashable] = []
        watched: list[object] = []
        scalars: list[ir.Scalar] = []
        arrays: list[Any] = []
        for name, kind, value in zip(self._names, self._kinds, args):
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
        instance = self._instances.get(tuple(key)) or self._instantiate(running, args, tuple(key), watched)

        memory: list[Any] = [array.storage if isinstance(array, Ndarray) else array for array in arrays]
        for k in instance.written_arrays:
            require_writable(memory[k], memory, self.source.name)
        if instance.is_random:
            scalars += u32.wrap(running.config.random_seed), u32.wrap(running.random_launches)
            running.random_launches += 1
        return result_from(iter(instance.launch(scalars, memory + instance.fields)), self._result)

    def _instantiate(
        self, running: program.Program, args: tuple[Any, ...], key: Hashable, watched: list[object]
    ) -> _Instance:
        arrays: list[Any] = []
        buffers: dict[int, ir.Buffer] = {}

        def parameter(name: str, kind: Template | NdarrayType | Type | StructType, value: Any) -> Parameter:
            if isinstance(kind, Template):
                return CompileTime(value)
            if not isinstance(kind, NdarrayType):
                return kind
            element, rank = array_type(value, kind)
            buffer = buffers.setdefault(position_among(arrays, value), ir.Buffer(name, element, (0,) * rank))
            if buffer.type != element:
                raise TaichiRuntimeTypeError(f"one array cannot be passed as both {buffer.type} and {element}")
            return buffer

        parameters = list(map(parameter, self._names, self._kinds, args))
        translation = translate(self.source, parameters, self._result, running.config.debug)
        kernel = translation.kernel
        text = show(kernel)
        if running.config.print_ir:
            print(text)
        # Instances often differ only in their fields, as when two buffers swap roles each step.
        form = text, *(statement.span for statement in walk(kernel.body))
        if form not in self._launches:
            self._launches[form] = running.backend.compile(kernel)
        written = effects(kernel.body).writes
        self._instances[key] = _Instance(
            launch=self._launches[form],
            fields=[running.storage[buffer] for buffer in kernel.buffers[len(buffers) :]],
            written_arrays=[k for k, buffer in enumerate(buffers.values()) if buffer in written],
            is_random=translation.is_random,
        )
        for value in watched:  # Another object may get its `id`, and its fields should be freed.
            weakref.finalize(value, _forget, weakref.ref(self), key).atexit = False
        return self._instances[key]


def _forget(kernel: weakref.ref[Kernel], key: Hashable) -> None:
    if alive := kernel():
        alive._instances.pop(key, None)


def _result_type(annotation: Any) -> Result:
    members = members_of_tuple(annotation)
    return None if annotation is None else tuple(map(_result_type, members)) if members else resolve(annotation)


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
