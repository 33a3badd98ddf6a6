"""Runs the kernels of a derivative on any backend of the vectoriser."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Sequence
from functools import cached_property
from typing import Any

from taijax.ir import nodes as ir
from taijax.jax_backend.derivatives.derivative import Derivative
from taijax.jax_backend.plain.scalarise import Shapes
from taijax.types.compound import Type

Memory = Sequence[Any]


class Differentiating:
    """What the backends of the vectoriser share."""

    allocate: Callable[[tuple[int, ...], Type], Any]

    def allocate_copy(self, original: Any, shape: tuple[int, ...], element: Type) -> Any:
        """For a box of another storage, or of an array."""
        return self.allocate(shape, element)

    def differentiate(
        self, kernel: ir.Kernel, shapes: Shapes, active: Collection[ir.Buffer], volatile: Container[ir.Root] | None
    ) -> CompiledDerivatives:
        return CompiledDerivatives(self, Derivative(kernel, shapes, active, volatile))


class CompiledDerivatives:
    """A launch's record is its logs. Each kernel is made when it is first needed."""

    def __init__(self, backend: Any, derivative: Derivative) -> None:
        self.backend, self.derivative, self.rereads = backend, derivative, derivative.rereads
        self._slots = [*derivative.original.buffers, *derivative.logs, *derivative.tangents.values()]
        self._logs = [(self._slots.index(derivative.logged[x]), shape, x.type) for x, shape in derivative.logs.items()]

    def _compiled(self, kernel: ir.Kernel) -> Callable[[Sequence[ir.Scalar], Memory], list[ir.Scalar]]:
        if not kernel.body and not kernel.results:
            return lambda *_: []
        launch, positions = self.backend.compile(kernel), list(map(self._slots.index, kernel.buffers))
        return lambda arguments, memory: launch(arguments, [memory[k] for k in positions])

    _saving = cached_property(lambda self: self._compiled(self.derivative.saving))
    _linear = cached_property(lambda self: self._compiled(self.derivative.linear))
    _adjoint = cached_property(lambda self: self._compiled(self.derivative.adjoint))

    def launch(self, arguments: Sequence[ir.Scalar], memory: Memory) -> tuple[list[ir.Scalar], Memory]:
        logs = [self.backend.allocate_copy(memory[k], shape, element) for k, shape, element in self._logs]
        return self._saving(arguments, [*memory, *logs]), logs

    def push(self, record: Memory | None, arguments: Sequence[ir.Scalar], memory: Memory, tangents: Memory) -> None:
        self._linear(arguments, [*memory, *(record or ()), *tangents])

    def pull(self, record: Memory | None, arguments: Sequence[ir.Scalar], memory: Memory, adjoints: Memory) -> None:
        self._adjoint(arguments, [*memory, *(record or ()), *adjoints])
