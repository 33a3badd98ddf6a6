"""A compiled graph: one program on JAX, and otherwise its launches in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from taijax.errors import TaichiRuntimeTypeError, blaming, user_facing
from taijax.graph.dispatch import Dispatch, by_name, unbound
from taijax.runtime import foreign, program
from taijax.runtime.memory import Session
from taijax.types.scalar import u32


class Graph:
    """`order` gives the number of a dispatch for each launch."""

    def __init__(self, dispatches: Sequence[Dispatch], order: Sequence[int]) -> None:
        self.dispatches, self.order = dispatches, order
        self.args = by_name(arg for dispatch in dispatches for arg in dispatch.args)
        self._kernels, self._launches = [unbound(x.kernel_fn) for x in dispatches], Counter(order)

    @user_facing
    def run(self, args: Mapping[str, Any]) -> None:
        """Launch it with a value for each argument's name. Other names are ignored."""
        named = self._accepted(args)
        values = [dispatch.values(named) for dispatch in self.dispatches]
        if self.order and not self._run_as_one(program.current(), values):
            for k in self.order:
                self.dispatches[k].kernel_fn(*values[k])

    def _accepted(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise TaichiRuntimeTypeError(f"run takes a dict from names to values, not {type(given).__name__}")
        named = {}
        for name, arg in self.args.items():
            if name not in given:
                raise TaichiRuntimeTypeError(f"the graph needs {name!r}, {arg}")
            with blaming(f"the graph's argument {name!r}"):
                named[name] = arg.accepted(given[name])
        return named

    def _run_as_one(self, running: program.Program, values: list[list[Any]]) -> bool:
        """Whether it could."""
        if running.config.backend != "jax" or type(running.session) is not Session or foreign.is_staging():
            return False
        scripts, steps, draws = program.import_with_jax("taijax.jax_backend.script"), [], 0
        seed = u32.wrap(running.config.random_seed), u32.wrap(running.random_launches)
        for k, (kernel, owner) in enumerate(self._kernels):
            if not (call := kernel.plain_call(*owner, *values[k])):
                return False
            launcher: Any = call.code.launch
            storages, is_random = call.binding.storages_to_write(), call.code.is_random
            if not (executable := launcher.executable_for(storages)).can_wait:
                return False
            steps.append(scripts.Step(executable, storages, [*call.scalars, *seed * is_random], is_random))
            draws += self._launches[k] * is_random
        running.random_launches += draws
        if self not in running.kernels:
            running.kernels[self] = scripts.Script(running.backend, self.order)
        running.kernels[self].run(steps)
        return True
