"""`@ti.kernel`: translates a function once for each set of template arguments, and launches it."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taijax.errors import TaichiError, TaichiRuntimeError, TaichiRuntimeTypeError, TaichiSyntaxError, user_facing
from taijax.frontend.builder import Builder, in_kernel
from taijax.frontend.functions import Function
from taijax.frontend.translation import translate
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.ir.printer import show
from taijax.limits import deeper_stack
from taijax.runtime import foreign, program
from taijax.runtime.gradients import pull_as_found
from taijax.runtime.inputs import Inputs, require_writable
from taijax.runtime.launch import Call, Code
from taijax.runtime.members import Live, MemberFinder
from taijax.runtime.memory import Memory
from taijax.runtime.method import Method
from taijax.runtime.parameters import parameter_for
from taijax.runtime.values import result_from
from taijax.types.annotations import result_type
from taijax.types.scalar import u32


@dataclass(frozen=True)
class _Instance:
    """A kernel compiled for one set of template arguments and array types."""

    code: Code
    sources: list[int | Memory]
    """For each buffer, the position of an array argument or the memory of a field."""
    constant: frozenset[int]
    watches: list[weakref.ref[object]]
    """They end it when an object in its key dies: another may get that `id`, and its fields should be freed."""

    def call(self, inputs: Inputs) -> Call:
        memories = [inputs.memories[source] if isinstance(source, int) else source for source in self.sources]
        return Call(self.code, inputs.scalars, memories, self.constant)


class Kernel(Function):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        for name, parameter in self.signature.parameters.items():
            if parameter.default is not parameter.empty:
                raise self.refusal(f"parameter {name!r} of a kernel cannot have a default value")

    def check_annotations(self) -> None:
        _Compiled(self)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else Method(self, instance)

    @user_facing
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs, _Compiled.launch)

    @user_facing
    def grad(self, /, *args: Any, **kwargs: Any) -> None:
        """Add to the gradients of what a launch with these arguments read, from those of what it wrote.

        Fields are read as they are now. If the kernel overwrites a value that is needed, it must run in a Tape.
        """
        self._call(args, kwargs, _Compiled.pull_back)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], action: _Action) -> Any:
        if in_kernel():
            raise TaichiSyntaxError(f"the kernel {self.source.name} cannot be called from a kernel; make it a ti.func")
        running = program.current()
        compiled = running.kernels.get(self) or running.kernels.setdefault(self, _Compiled(self))
        return action(compiled, running, *compiled.find(running, self.bind(args, kwargs)))


class _Compiled:
    """A kernel's instances in one program."""

    def __init__(self, kernel: Kernel) -> None:
        self.source = kernel.source
        self.parameters = {name: kernel.annotated(name, parameter_for) for name in kernel.names}
        self.result = kernel.annotated("return", result_type)
        self.instances: dict[Hashable, _Instance] = {}
        self.live_members: list[Live] = []
        """Each set of them that some instance takes, the largest first. There is seldom more than one."""
        self.codes: dict[Hashable, Code] = {}

    def find(self, running: program.Program, args: tuple[Any, ...]) -> tuple[_Instance, Inputs]:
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
                    return instance, extended
        return self.instances.get(tuple(inputs.key)) or self.instantiate(running, args, inputs), inputs

    def blamed(self, error: TaichiError) -> TaichiError:
        return error.at(self.source.span(self.source.tree))

    def launch(self, running: program.Program, instance: _Instance, inputs: Inputs) -> Any:
        if not running.session.is_tracing and foreign.is_staging():
            raise TaichiRuntimeError(
                f"{self.source.name} would run only while JAX traces this function; mark the function @ti.functional"
            )
        call, code = instance.call(inputs), instance.code
        for k in code.written:
            if isinstance(array := call.memories[k].for_launch, np.ndarray):
                require_writable(array, call.storages(), self.source.name)
        if code.is_random:
            call.scalars.extend((u32.wrap(running.config.random_seed), running.count_random_launch()))
        results = running.session.launch(call)
        for position, original in inputs.copies.items():
            if any(instance.sources[k] == position for k in code.written):
                foreign.copy_back(original, inputs.memories[position].for_launch)
        sequence = tuple if self.source.is_quadrants else list
        return self.result and result_from(iter(results), self.result, sequence)

    def pull_back(self, running: program.Program, instance: _Instance, inputs: Inputs) -> None:
        if running.session.is_tracing:
            raise TaichiRuntimeError("kernel.grad() cannot run inside a ti.functional function; use jax.grad")
        if instance.code.is_random:
            raise self.blamed(TaichiRuntimeError("only a ti.ad.Tape knows which random numbers a launch drew"))
        pull_as_found(instance.call(inputs))

    @deeper_stack()
    def instantiate(self, running: program.Program, args: tuple[Any, ...], inputs: Inputs) -> _Instance:
        """The live members that it finds are added to `inputs`."""
        _require_promised_places(running)
        finder = MemberFinder(inputs)

        def receive(builder: Builder) -> dict[str, Any]:
            builder.follow = finder
            return {name: x.receive(value, name, inputs) for (name, x), value in zip(self.parameters.items(), args)}

        translation = translate(self.source, receive, self.result, running.config)
        kernel, members = translation.kernel, finder.finish()
        key = (*inputs.key, *members)
        positions = {buffer: position for (position, _), buffer in inputs.buffers.items()}
        sources = [positions[x] if x in positions else running.fields[x].memory for x in kernel.buffers]
        memories = (inputs.memories[source] if isinstance(source, int) else source for source in sources)
        kernel = replace(kernel, is_repeatable=any(memory.companions for memory in memories))
        code = self.code_for(running, kernel, translation.is_random)
        for k in code.written:
            if sources.count(sources[k]) > 1:
                cause = f"{kernel.buffers[k].name!r} is written, so it cannot also be passed with another element type"
                raise self.blamed(TaichiRuntimeTypeError(cause))

        if members and members not in self.live_members:
            self.live_members = sorted([*self.live_members, members], key=len, reverse=True)
        forget = functools.partial(_forget, weakref.ref(self), key)
        watches = [weakref.ref(value, forget) for value in inputs.watched]
        constant = frozenset(k for k, source in enumerate(sources) if source in inputs.constant)
        self.instances[key] = _Instance(code, sources, constant, watches)
        return self.instances[key]

    def code_for(self, running: program.Program, kernel: ir.Kernel, is_random: bool) -> Code:
        """Instances often differ only in their fields, as when two buffers swap roles each step, and share code."""
        text = show(kernel)
        if running.config.print_ir:
            print(text)
        form = text, kernel.is_repeatable, *(statement.span for statement in walk(kernel.body))
        if form not in self.codes:
            self.codes[form] = Code(kernel, running.backend, is_random)
        return self.codes[form]


_Action = Callable[[_Compiled, program.Program, _Instance, Inputs], Any]


def _require_promised_places(running: program.Program) -> None:
    """A gradient that is missing would silently be zero."""
    for reference, role in running.promised:
        if (field := reference()) is not None and field._memory and role not in field._placed_roles():
            raise TaichiRuntimeError(
                f"{field!r} has needs_{role}=True, but its .{role} has no place; "
                f"place that too, or call ti.root.lazy_{role}()"
            )


def _forget(compiled: weakref.ref[_Compiled], key: Hashable, _: object) -> None:
    if alive := compiled():
        alive.instances.pop(key, None)
