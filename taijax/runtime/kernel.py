"""`@ti.kernel`: translates a function once for each set of template arguments, and launches it."""

from __future__ import annotations

import functools
import importlib
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from taijax.errors import Span, TaichiError, TaichiRuntimeError, TaichiRuntimeTypeError, TaichiSyntaxError, user_facing
from taijax.frontend.builder import Builder, Options, in_kernel
from taijax.frontend.functions import Function
from taijax.frontend.translation import Translation, translate
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.ir.printer import show
from taijax.ir.sparse import Pool
from taijax.jax_backend.sparse import lowered
from taijax.limits import deeper_stack
from taijax.runtime import foreign, program
from taijax.runtime.backend import Observer
from taijax.runtime.explaining import explanation
from taijax.runtime.gradients import pull_as_found
from taijax.runtime.inputs import Inputs, require_writable
from taijax.runtime.launch import Binding, Call, Code
from taijax.runtime.members import Live, MemberFinder
from taijax.runtime.memory import Memory
from taijax.runtime.method import Method
from taijax.runtime.parameters import Parameter, parameter_for
from taijax.runtime.pools import Pools, most_slots
from taijax.runtime.values import result_from
from taijax.types.annotations import Result, result_type
from taijax.types.scalar import u32


@dataclass(slots=True)
class _Instance:
    """A kernel compiled for one set of template arguments and array types."""

    code: Code
    sources: list[int | Memory]
    """For each buffer, the position of an array argument or the memory of a field."""
    constant: frozenset[int]
    watches: list[weakref.ref[object]]
    """They end it when an object in its key dies: another may get that `id`, and its fields should be freed."""
    demands: Callable[[Call], dict[Pool, float]] | None
    """The most slots that a launch asks of the pools of sparse fields, if it asks for any."""
    binding: Binding | None = None
    """That of every call, if it takes no arrays."""

    def bind(self, arrays: Sequence[Memory]) -> Binding:
        memories = [arrays[source] if isinstance(source, int) else source for source in self.sources]
        return Binding(self.code, memories, self.constant)


Receiver: TypeAlias = Callable[[Builder], Mapping[str, Any]]


class Definition(NamedTuple):
    """Where a kernel's IR comes from. It does not keep the kernel alive."""

    name: str
    span: Span
    translate: Callable[[Receiver, Result, Options, bool], Translation]
    sequence: type
    """That of several results."""


class Launchable(ABC):
    """A kernel, whether it was written in this program or loaded from a file."""

    names: list[str]
    _latest: Callable[[], _Compiled | None] = staticmethod(lambda: None)
    """A weak reference, since the program owns what is compiled for it."""

    @property
    @abstractmethod
    def annotations(self) -> dict[str, Any]: ...

    @abstractmethod
    def definition(self) -> Definition: ...

    @abstractmethod
    def interface(self) -> tuple[dict[str, Parameter], Result]:
        """The parameters and the result, as `float` and `int` stand now."""

    @abstractmethod
    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """A value for each parameter."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._compiled().launch(self.bind(args, kwargs))
        except TaichiError as error:
            error.hide_frames()
            raise

    @user_facing
    def grad(self, /, *args: Any, **kwargs: Any) -> None:
        """Add to the gradients of what a launch with these arguments read, from those of what it wrote.

        Fields are read as they are now. If the kernel overwrites a value that is needed, it must run in a Tape.
        """
        self._compiled().pull_back(self.bind(args, kwargs))

    @user_facing
    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """How each loop runs and why, by source line: with these arguments, or else as it was last compiled.

        Nothing is launched.
        """
        compiled = self._compiled()
        if args or kwargs or not self.names:
            return compiled.explain(self.bind(args, kwargs))
        return compiled.explain(None)

    def call_with(self, /, *args: Any, **kwargs: Any) -> Call:
        """What a launch with these arguments comes to, bar the seed of a random kernel. Nothing is launched."""
        return self._compiled().call(self.bind(args, kwargs))

    def plain_call(self, /, *args: Any) -> Call | None:
        """The same, if the backend may be given it directly: nobody watches, and it takes the backend's own memory."""
        return self._compiled().plain_call(args)

    def observed_by(self, observer: Observer, /, *args: Any, **kwargs: Any) -> Any:
        """One launch, translated anew for the observer."""
        return _Compiled(self, self._compiled().program, [observer]).launch(self.bind(args, kwargs))

    def _compiled(self) -> _Compiled:
        if in_kernel():
            name = self.definition().name
            raise TaichiSyntaxError(f"the kernel {name} cannot be called from a kernel; make it a ti.func")
        compiled = self._latest()
        if compiled is None or not compiled.program.is_running:
            running = program.current()
            compiled = running.kernels[self] = _Compiled(self, running, running.observers)
            self._latest = weakref.ref(compiled)
        return compiled


class Kernel(Function, Launchable):
    __call__ = Launchable.__call__

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        for name, parameter in self.signature.parameters.items():
            if parameter.default is not parameter.empty:
                raise self.refusal(f"parameter {name!r} of a kernel cannot have a default value")

    def check_annotations(self) -> None:
        self.interface()

    def definition(self) -> Definition:
        source = self.source
        sequence = tuple if source.is_quadrants else list
        return Definition(source.name, source.span(source.tree), functools.partial(translate, source), sequence)

    def interface(self) -> tuple[dict[str, Parameter], Result]:
        return {name: self.annotated(name, parameter_for) for name in self.names}, self.annotated("return", result_type)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else Method(self, instance)


class _Compiled:
    """A kernel's instances in one program."""

    def __init__(self, kernel: Launchable, running: program.Program, observers: Sequence[Observer]) -> None:
        self.definition, self.program, self.observers = kernel.definition(), running, observers
        self.name, (self.parameters, self.result) = self.definition.name, kernel.interface()
        self.gatherers = [(k, parameter.gather) for k, parameter in enumerate(self.parameters.values())]
        self.instances: dict[Hashable, _Instance] = {}
        self.live_members: list[Live] = []
        """Each set of them that some instance takes, the largest first. There is seldom more than one."""
        self.codes: dict[Hashable, Code] = {}

    def find(self, args: tuple[Any, ...]) -> tuple[_Instance, Inputs]:
        inputs = Inputs()
        for k, gather in self.gatherers:
            try:
                gather(args[k], inputs)
            except TaichiError as error:
                raise self.blamed(error.about(f"argument {list(self.parameters)[k]!r}")) from None
        for members in self.live_members:
            extended = inputs.copy()
            for member in members:
                if not member.gather(extended):
                    break
            else:
                if instance := self.instances.get((*extended.key, *members)):
                    return instance, extended
        return self.instances.get(tuple(inputs.key)) or self.instantiate(args, inputs), inputs

    def blamed(self, error: TaichiError) -> TaichiError:
        return error.at(self.definition.span)

    def launch(self, args: tuple[Any, ...]) -> Any:
        instance, inputs = self.find(args)
        running = self.program
        if not running.session.is_tracing and foreign.is_staging():
            raise TaichiRuntimeError(
                f"{self.name} would run only while JAX traces this function; mark the function @ti.functional"
            )
        if (binding := instance.binding) is None:
            binding = instance.bind(inputs.memories)
            for memory in binding.written:
                if isinstance(memory.for_launch, np.ndarray):
                    require_writable(memory.for_launch, binding.storages(), self.name)
        if instance.code.is_random:
            inputs.scalars.extend((u32.wrap(running.config.random_seed), running.count_random_launch()))
        call = Call(binding, inputs.scalars)
        if instance.demands and not running.session.is_tracing:
            results = running.made(Pools).launch(call, instance.demands(call))
        else:
            results = running.session.launch(call)
        for position, original in inputs.copies:
            if inputs.memories[position] in binding.written:
                foreign.copy_back(original, inputs.memories[position].for_launch)
        return self.result and result_from(iter(results), self.result, self.definition.sequence)

    def call(self, args: tuple[Any, ...]) -> Call:
        instance, inputs = self.find(args)
        return Call(instance.bind(inputs.memories), inputs.scalars)

    def plain_call(self, args: tuple[Any, ...]) -> Call | None:
        instance, inputs = self.find(args)
        binding = instance.binding or instance.bind(inputs.memories)
        if instance.demands or instance.code.observers or np.ndarray in map(type, binding.storages()):
            return None
        return Call(binding, inputs.scalars)

    def pull_back(self, args: tuple[Any, ...]) -> None:
        call = self.call(args)
        if self.program.session.is_tracing:
            raise TaichiRuntimeError("kernel.grad() cannot run inside a ti.functional function; use jax.grad")
        if call.code.is_random:
            raise self.blamed(TaichiRuntimeError("only a ti.ad.Tape knows which random numbers a launch drew"))
        pull_as_found(call)

    def explain(self, args: tuple[Any, ...] | None) -> str:
        if args is not None:
            instance, inputs = self.find(args)
            binding: Binding | None = instance.bind(inputs.memories)
        elif self.instances:
            instance = next(reversed(self.instances.values()))
            binding = instance.binding
        else:
            raise TaichiRuntimeError(f"{self.name} has not been launched, so explain() needs its arguments")
        notes = self.program.backend.explain(instance.code.kernel, binding.storages() if binding else None)
        return explanation(self.name, notes)

    @deeper_stack()
    def instantiate(self, args: tuple[Any, ...], inputs: Inputs) -> _Instance:
        """The live members that it finds are added to `inputs`."""
        running = self.program
        _require_promised_places(running)
        inputs.buffers, inputs.constant = {}, set()
        finder = MemberFinder(inputs)

        def receive(builder: Builder) -> dict[str, Any]:
            builder.follow = finder
            return {name: x.receive(value, name, inputs) for (name, x), value in zip(self.parameters.items(), args)}

        keeps_lines = any(observer.needs_lines for observer in self.observers)
        translation = self.definition.translate(receive, self.result, running.config, keeps_lines)
        (kernel, demands, frees), members = lowered(translation.kernel), finder.finish()
        if frees:
            running.made(Pools).may_have_garbage = True
        key = (*inputs.key, *members)
        positions = {buffer: position for (position, _), buffer in inputs.buffers.items()}
        sources = [positions[x] if x in positions else running.memory_of(x) for x in kernel.buffers]
        memories = (inputs.memories[source] if isinstance(source, int) else source for source in sources)
        is_repeatable = kernel.is_repeatable or any(memory.companions for memory in memories)
        code = self.code_for(replace(kernel, is_repeatable=is_repeatable), translation)
        for k in code.written:
            if sources.count(sources[k]) > 1:
                cause = f"{kernel.buffers[k].name!r} is written, so it cannot also be passed with another element type"
                raise self.blamed(TaichiRuntimeTypeError(cause))

        if members and members not in self.live_members:
            self.live_members = sorted([*self.live_members, members], key=len, reverse=True)
        forget = functools.partial(_forget, weakref.ref(self), key)
        watches = [weakref.ref(value, forget) for value in inputs.watched]
        constant = frozenset(k for k, source in enumerate(sources) if source in inputs.constant)
        instance = self.instances[key] = _Instance(code, sources, constant, watches, most_slots(kernel, demands))
        if not inputs.memories:
            instance.binding = instance.bind(())
        return instance

    def code_for(self, kernel: ir.Kernel, translation: Translation) -> Code:
        """Instances often differ only in their fields, as when two buffers swap roles each step, and share code."""
        text = show(kernel)
        if self.program.config.print_ir:
            print(text)
        form = text, kernel.is_repeatable, kernel.annotated, *(s.span for s in walk(kernel.body))
        if form not in self.codes:
            observers = [*(_debuggers() if translation.has_breakpoint else ()), *self.observers]
            self.codes[form] = Code(kernel, self.program.backend, translation.is_random, observers)
        return self.codes[form]


def _debuggers() -> list[Observer]:
    return [importlib.import_module("taijax.debugging.debugger").debugger]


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
