"""`@ti.kernel`: translates a function once for each set of template arguments, and launches it."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from taijax.errors import TaichiError, TaichiRuntimeTypeError, TaichiSyntaxError, not_built, user_facing
from taijax.frontend.builder import Builder, in_kernel
from taijax.frontend.functions import Function
from taijax.frontend.translation import translate
from taijax.ir import nodes as ir
from taijax.ir.analysis import effects, walk
from taijax.ir.printer import show
from taijax.limits import deeper_stack
from taijax.runtime import foreign, program
from taijax.runtime.backend import Launch
from taijax.runtime.container import Memory
from taijax.runtime.inputs import Inputs, require_writable
from taijax.runtime.members import Live, MemberFinder
from taijax.runtime.parameters import parameter_for
from taijax.runtime.values import result_from
from taijax.types.annotations import result_type
from taijax.types.scalar import u32


@dataclass(frozen=True)
class _Instance:
    """A kernel compiled for one set of template arguments and array types."""

    launch: Launch
    sources: list[int | Memory]
    """For each buffer, the position of an array argument or the memory of a field."""
    written: list[int]
    is_random: bool
    watches: list[weakref.ref[object]]
    """They end it when an object in its key dies: another may get that `id`, and its fields should be freed."""


class Kernel(Function):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        for name, parameter in self.signature.parameters.items():
            if parameter.default is not parameter.empty:
                raise self.refusal(f"parameter {name!r} of a kernel cannot have a default value")

    def check_annotations(self) -> None:
        _Compiled(self)

    def grad(self, *args: Any, **kwargs: Any) -> None:
        not_built("automatic differentiation (kernel.grad)")

    @user_facing
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if in_kernel():
            raise TaichiSyntaxError(f"the kernel {self.source.name} cannot be called from a kernel; make it a ti.func")
        running = program.current()
        compiled = running.kernels.get(self) or running.kernels.setdefault(self, _Compiled(self))
        return compiled.call(running, self.bind(args, kwargs))


class _Compiled:
    """A kernel's instances in one program."""

    def __init__(self, kernel: Kernel) -> None:
        self.source = kernel.source
        self.parameters = {name: kernel.annotated(name, parameter_for) for name in kernel.names}
        self.result = kernel.annotated("return", result_type)
        self.instances: dict[Hashable, _Instance] = {}
        self.live_members: list[Live] = []
        """Each set of them that some instance takes, the largest first. There is seldom more than one."""
        self.launches: dict[Hashable, Launch] = {}

    def call(self, running: program.Program, args: tuple[Any, ...]) -> Any:
        inputs = Inputs()
        for (name, parameter), value in zip(self.parameters.items(), args):
            try:
                parameter.gather(value, inputs)
            except TaichiError as error:
                raise self.blamed(error.about(f"argument {name!r}")) from None
        for members in self.live_members:
            extended = inputs.copy()
            if all(member.gather(extended) for member in members):
                if instance := self.instances.get((*extended.key, *members)):
                    return self.launch(running, instance, extended)
        instance = self.instances.get(tuple(inputs.key)) or self.instantiate(running, args, inputs)
        return self.launch(running, instance, inputs)

    def blamed(self, error: TaichiError) -> TaichiError:
        return error.at(self.source.span(self.source.tree))

    def launch(self, running: program.Program, instance: _Instance, inputs: Inputs) -> Any:
        arrays, scalars = inputs.arrays, inputs.scalars
        memory = [arrays[source] if isinstance(source, int) else source.for_launch for source in instance.sources]
        for k in instance.written:
            if isinstance(array := memory[k], np.ndarray):
                require_writable(array, memory, self.source.name)
        if instance.is_random:
            scalars += u32.wrap(running.config.random_seed), u32.wrap(running.random_launches)
            running.random_launches += 1
        results = instance.launch(scalars, memory)
        for position, original in inputs.copies.items():
            if any(instance.sources[k] == position for k in instance.written):
                foreign.copy_back(original, arrays[position])
        return self.result and result_from(iter(results), self.result, tuple if self.source.is_quadrants else list)

    @deeper_stack()
    def instantiate(self, running: program.Program, args: tuple[Any, ...], inputs: Inputs) -> _Instance:
        """The live members that it finds are added to `inputs`."""
        finder = MemberFinder(inputs)

        def receive(builder: Builder) -> dict[str, Any]:
            builder.follow = finder
            return {name: x.receive(value, name, inputs) for (name, x), value in zip(self.parameters.items(), args)}

        translation = translate(self.source, receive, self.result, running.config)
        kernel, members = translation.kernel, finder.finish()
        key = (*inputs.key, *members)
        positions = {buffer: position for (position, _), buffer in inputs.buffers.items()}
        sources = [positions[x] if x in positions else running.fields[x].memory for x in kernel.buffers]
        writes = effects(kernel.body).writes
        written = [k for k, buffer in enumerate(kernel.buffers) if buffer in writes]
        for k in written:
            if sources.count(sources[k]) > 1:
                cause = f"{kernel.buffers[k].name!r} is written, so it cannot also be passed with another element type"
                raise self.blamed(TaichiRuntimeTypeError(cause))

        if members and members not in self.live_members:
            self.live_members = sorted([*self.live_members, members], key=len, reverse=True)
        forget = functools.partial(_forget, weakref.ref(self), key)
        watches = [weakref.ref(value, forget) for value in inputs.watched]
        self.instances[key] = _Instance(
            self.compiled(running, kernel), sources, written, translation.is_random, watches
        )
        return self.instances[key]

    def compiled(self, running: program.Program, kernel: ir.Kernel) -> Launch:
        """Instances often differ only in their fields, as when two buffers swap roles each step, and share code."""
        text = show(kernel)
        if running.config.print_ir:
            print(text)
        form = text, *(statement.span for statement in walk(kernel.body))
        if form not in self.launches:
            self.launches[form] = running.backend.compile(kernel)
        return self.launches[form]


def _forget(compiled: weakref.ref[_Compiled], key: Hashable, _: object) -> None:
    if alive := compiled():
        alive.instances.pop(key, None)
