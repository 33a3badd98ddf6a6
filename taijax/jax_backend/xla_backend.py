"""The vectoriser on JAX, as a backend of the runtime: what is the same on the CPU and on accelerators."""

from __future__ import annotations

import operator
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, Protocol

import jax
import numpy as np
from numpy.typing import NDArray

from taijax.errors import Span, TaichiRuntimeError
from taijax.ir import nodes as ir
from taijax.ir.library import filler
from taijax.jax_backend.derivatives.launching import Differentiating
from taijax.jax_backend.executable import Executable, vectoriser_for
from taijax.jax_backend.launch_queue import FIRST, LaunchQueue
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.preparing import prepared
from taijax.jax_backend.program import END, Program, Wiring
from taijax.jax_backend.reports import Reports
from taijax.jax_backend.schedule import Planner, Target
from taijax.jax_backend.sharing import Plan
from taijax.jax_backend.vectoriser import Vectoriser
from taijax.types.compound import Type

_SHAPES_BEFORE_PADDING = 3


class Loan(Protocol):
    """A storage that stands for a NumPy argument during one launch."""

    def take(self, array: NDArray[Any]) -> list[int]:
        """Gives the layout's argument, if it has one."""

    def give(self, array: NDArray[Any]) -> None: ...


class XlaBackend(Differentiating, ABC):
    is_accelerator: bool
    traced_target: Target
    """For launches inside a caller's trace."""
    signature: Callable[[Any], Hashable] = staticmethod(operator.attrgetter("shape"))
    """Of a storage or an array: all that an executable depends on."""

    def __init__(self, target: Target, debug: bool, fast_math: bool) -> None:
        self.target, self.debug, self.fast_math = target, debug, fast_math
        self.queue, self.compile_seconds = LaunchQueue(), 0.0
        self.unchecked: dict[Program, None] = {}
        """Those that have run since the host last looked for faults."""
        self._launchers: weakref.WeakValueDictionary[ir.Kernel, Launcher] = weakref.WeakValueDictionary()
        """A launch that is differentiated is often the ordinary one."""
        self._programs: weakref.WeakValueDictionary[Hashable, Program] = weakref.WeakValueDictionary()
        self.fillers: dict[tuple[Type, int], Launcher] = {}

    @abstractmethod
    def layout(self, plain: Layout, is_lent: bool = False) -> Layout:
        """As this backend keeps a field, or a NumPy argument."""

    @abstractmethod
    def storage(self, layout: Layout) -> Any: ...

    @abstractmethod
    def loan(self, layout: Layout, array: NDArray[Any], position: int) -> Loan: ...

    @abstractmethod
    def plan(self, kernel: ir.Kernel, layouts: Sequence[Layout]) -> Plan: ...

    @abstractmethod
    def new_program(self, members: Sequence[Executable], wiring: Wiring) -> Program: ...

    def prepared(self, kernel: ir.Kernel, layouts: Sequence[Layout]) -> ir.Kernel:
        return prepared(kernel, layouts)

    def planner(self, kernel: ir.Kernel, layouts: Sequence[Layout], target: Target) -> Planner:
        return Planner(kernel, target)

    def vectoriser(self, planner: Planner, reports: Reports, debug: bool) -> Vectoriser:
        return vectoriser_for(planner, reports, debug)

    def on_every_device(self, action: Callable[..., None], *arrays: Any) -> None:
        """Trace an action on whole arrays for each of its devices to take."""
        action(*arrays)

    @cached_property
    def claim(self) -> Any:
        """A jaxpr that names its devices, as a parameter for a primitive that will be lowered to code for them.

        `jit` chooses a program's devices before it lowers anything, but looks into such parameters.
        """
        return jax.make_jaxpr(lambda: self.on_every_device(lambda: None))().jaxpr

    def pace(self, outputs: Sequence[Any]) -> None:
        """Wait for a launch that has been sent off, if the next may not overlap it."""

    def program(self, members: tuple[Executable, ...], wiring: Wiring) -> Program:
        key = *map(id, members), wiring  # The program keeps its members alive.
        return self._programs.get(key) or self._programs.setdefault(key, self.new_program(members, wiring))

    def allocate(self, shape: tuple[int, ...], element: Type) -> Any:
        return self.allocate_as(Layout.for_field(shape, element))

    def allocate_as(self, plain: Layout) -> Any:
        self.queue.flush()  # It may be keeping others alive that the program has let go.
        return self.storage(self.layout(plain))

    def layout_of_copy(self, original: Layout | None, shape: tuple[int, ...], element: Type) -> Layout:
        """For a box of another, which had best be on the devices that have its elements."""
        return Layout.for_field(shape, element)

    def allocate_copy(self, original: Any, shape: tuple[int, ...], element: Type) -> Any:
        return self.allocate_as(self.layout_of_copy(getattr(original, "layout", None), shape, element))

    def scratch(self, plan: Plan) -> tuple[Any, ...]:
        """Storages for the buffers that the plan has added."""
        return ()

    def fill(self, storage: Any, element: NDArray[Any]) -> None:
        """As a launch, which keeps the queue going."""
        kind, rank = key = storage.layout.element, len(storage.shape)
        if key not in self.fillers:
            self.fillers[key] = self.compile(filler(kind, rank))
        self.fillers[key](element.ravel().tolist(), [storage])

    def compile(self, kernel: ir.Kernel) -> Launcher:
        return self._launchers.get(kernel) or self._launchers.setdefault(kernel, Launcher(self, kernel))

    def explain(self, kernel: ir.Kernel, memory: Sequence[Any] | None) -> list[tuple[Span, str]]:
        launcher = self.compile(kernel)
        if memory is not None:
            return Executable(self, kernel, launcher.layouts(memory, pads=False)).notes()
        if not launcher.executables:
            raise TaichiRuntimeError(f"{kernel.name} has not run by itself, so explain() needs its arguments")
        return next(reversed(launcher.executables.values())).notes()

    def check(self) -> None:
        if self.queue.waiting or self.unchecked:
            with self.queue.lock:
                self.queue.flush()
                for program in list(self.unchecked):
                    if fault := program.take_fault():
                        fault[0].raise_fault(fault[1])
                    del self.unchecked[program]

    sync = check


class Launcher:
    """A kernel's executables, by the shapes of its buffers."""

    def __init__(self, backend: XlaBackend, kernel: ir.Kernel) -> None:
        self.backend, self.kernel, self._signature = backend, kernel, backend.signature
        self.executables: dict[Hashable, Executable] = {}

    def __call__(self, arguments: Sequence[ir.Scalar], memory: Sequence[Any]) -> list[ir.Scalar]:
        key = tuple(map(self._signature, memory))
        if np.ndarray in map(type, memory):
            with self.backend.queue.lock:
                return self._borrowing((*key, *map(type, memory)), arguments, memory)
        executable = self.executables.get(key) or self.executable_for(memory)
        if not executable.can_wait:
            with self.backend.queue.lock:
                self._run(executable, arguments, memory)
                return self._outcome(executable)
        self.backend.queue.add((executable, (*memory, *executable.scratch)), executable.pack(*arguments))
        return []

    def executable_for(self, storages: Sequence[Any]) -> Executable:
        key = tuple(map(self._signature, storages))
        return self.executables.get(key) or self._add(key, [storage.layout for storage in storages])

    def _add(self, key: Hashable, layouts: list[Layout]) -> Executable:
        return self.executables.setdefault(key, Executable(self.backend, self.kernel, layouts))

    def layouts(self, memory: Sequence[Any], pads: bool) -> list[Layout]:
        def of_array(array: NDArray[Any], element: Type) -> Layout:
            layout = Layout.of_array(array, element)
            return self.backend.layout(layout.padded() if pads else layout, is_lent=True)

        return [of_array(m, x.type) if type(m) is np.ndarray else m.layout for x, m in zip(self.kernel.buffers, memory)]

    def _borrowing(self, key: Hashable, arguments: Sequence[ir.Scalar], memory: Sequence[Any]) -> list[ir.Scalar]:
        """At once, because the caller may change the arrays as soon as we return."""
        if not (executable := self.executables.get(key)):
            # Arrays whose length keeps changing are padded, or every launch would compile.
            pads = len(self.executables) >= _SHAPES_BEFORE_PADDING
            layouts = self.layouts(memory, pads)
            key = tuple(layouts) if pads else key
            executable = self.executables.get(key) or self._add(key, layouts)
        storages, arguments = list(memory), list(arguments)
        for k, array in enumerate(memory):
            if type(array) is np.ndarray:
                storages[k] = self.backend.loan(executable.layouts[k], array, k)
                arguments += storages[k].take(array)
        self._run(executable, arguments, storages)
        for k in executable.written:
            if k < len(memory) and storages[k] is not memory[k]:
                storages[k].give(memory[k])
        return self._outcome(executable)

    def _run(self, executable: Executable, arguments: Sequence[ir.Scalar], storages: Sequence[Any]) -> None:
        self.backend.queue.flush()
        table = FIRST + executable.pack(*arguments) + END
        executable.program.run(table, (*storages, *executable.scratch), then=lambda: None)

    def _outcome(self, executable: Executable) -> list[ir.Scalar]:
        if executable.talks:
            jax.effects_barrier()
        results = list(executable.program.results()) if self.kernel.results else []
        self.backend.check()
        executable.reports.raise_failure()
        return results
