"""The derivatives of a launch with respect to the memories that have a `.grad` or a `.dual`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taijax.errors import TaichiRuntimeError
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.ir.sparse import ActiveFor
from taijax.jax_backend.derivatives.derivative import Derivative
from taijax.jax_backend.derivatives.regions import Reader, Region, Regions
from taijax.jax_backend.derivatives.usage import Usage
from taijax.jax_backend.sparse import lowered
from taijax.refinterp.interpreter import view
from taijax.runtime import foreign
from taijax.runtime.backend import Derivatives
from taijax.runtime.launch import Binding, Call, Code
from taijax.runtime.memory import Memory

Shapes = tuple[tuple[int, ...], ...]
Positions = tuple[int, ...]


class Differentiated(NamedTuple):
    derivatives: Derivatives
    companions: list[Memory]

    def push(self, call: Call, record: Any) -> None:
        self.derivatives.push(record, call.scalars, call.binding.storages(), self._to_write())

    def pull(self, call: Call, record: Any) -> None:
        self.derivatives.pull(record, call.scalars, call.binding.storages(), self._to_write())

    def _to_write(self) -> list[Any]:
        storages = []
        for companion in self.companions:
            companion.version += 1
            storages.append(companion.for_launch)
        return storages


def _derivatives(code: Code, shapes: Shapes, active: Positions, volatile: Positions | None) -> Derivatives:
    buffers = code.kernel.buffers
    at_risk = None if volatile is None else {buffers[k] for k in volatile}
    varying = [buffers[k] for k in active]
    derivatives = code.backend.differentiate(code.kernel, code.shapes(shapes), varying, at_risk)
    for observer in code.observers:
        derivatives = observer.around_derivatives(code.kernel, varying, derivatives)
    return derivatives


def usage(code: Code, shapes: Shapes) -> Usage:
    return Usage(code.kernel, code.shapes(shapes))


def active_positions(call: Call, role: str) -> Positions:
    for memory in call.memories:
        if role == "grad" and memory.lender is not None and not memory.companions:
            lend_gradient(memory)
    return tuple([k for k, memory in enumerate(call.memories) if role in memory.companions and k not in call.constant])


def lend_gradient(memory: Memory) -> None:
    """That of a PyTorch tensor which requires one."""
    tensor = memory.lender
    if getattr(tensor, "requires_grad", False):
        if not foreign.can_be_viewed(tensor):
            raise TaichiRuntimeError("only a tensor on the CPU can be given a gradient; use a ti.ndarray")
        with warnings.catch_warnings(action="ignore"):  # PyTorch's, that it gives none to a tensor that is no leaf.
            has_gradient = tensor.grad is not None
        if not has_gradient:
            tensor.grad = tensor.detach().new_zeros(tensor.shape)
        memory.companions["grad"] = Memory(
            memory.name, memory.element, memory.shape, None, foreign.on_host(tensor.grad)
        )


def differentiated(call: Call, role: str) -> Differentiated | None:
    """For a launch that leaves a record. What changes unseen, or while derivatives are taken, goes into that."""
    active, memories = active_positions(call, role), call.memories
    if not active:
        return None
    volatile = tuple([k for k, m in enumerate(memories) if m.is_companion or isinstance(m.for_launch, np.ndarray)])
    derivatives = call.code.made(_derivatives, call.shapes, active, volatile)
    return Differentiated(derivatives, [memories[k].companions[role] for k in active])


def reader(call: Call) -> Reader:
    def read(buffer: int, position: tuple[int, ...], component: int) -> Any:
        memory = call.memories[buffer]
        if memory.storage is None:
            return view(memory.for_launch, position).item(component)
        return memory.storage.read(position, component)

    return read


# `kernel.grad`


class _AsFound:
    """What decides whether a launch has left all that its gradient needs."""

    def __init__(self, code: Code, shapes: Shapes, active: Positions) -> None:
        kernel = code.kernel
        derivative = Derivative(kernel, code.shapes(shapes), [kernel.buffers[k] for k in active], None)
        self.rereads, self.check, self.marks = derivative.rereads, None, []
        self.needed = {kernel.buffers.index(box.root) for box in self.rereads.boxes}
        if check := derivative.overwriting_check():
            self.check = Code(check[0], code.backend)
            self.marks = [(derivative.shapes[buffer], marks.type) for buffer, marks in check[1].items()]

    def require_intact(self, call: Call) -> None:
        if self.check and _overlap(self.rereads, call.code.made(usage, call.shapes).written, call):
            backend = call.code.backend
            marks = [backend.allocate(*layout) for layout in self.marks]
            self.check.launch(call.scalars, [*call.binding.storages(), *marks])
            backend.check()


def _overlap(first: Regions, second: Regions, call: Call) -> bool:
    def meet(a: Region, b: Region) -> bool:
        return a.buffer == b.buffer and all(x.start < y.stop and y.start < x.stop for x, y in zip(a.ranges, b.ranges))

    others: Sequence[Region] = second.at(call.scalars, reader(call))
    return any(meet(a, b) for a in first.at(call.scalars, reader(call)) for b in others)


def _listing(code: Code) -> Callable[[Call], object] | None:
    """Brings up to date the lists of active blocks that a kernel goes through. Its adjoint only reads them."""
    statements = walk(code.kernel.original.body if code.kernel.original else ())
    if not (loops := [replace(s, body=[]) for s in statements if isinstance(s, ActiveFor)]):
        return None
    kernel = replace(lowered(ir.Kernel("list", (), (), [*loops], ())).kernel, original=None)
    lister, positions = Code(kernel, code.backend), list(map(code.kernel.buffers.index, kernel.buffers))
    return lambda call: Call(Binding(lister, [call.memories[k] for k in positions]), []).run()


def pull_as_found(call: Call) -> None:
    active, shapes = active_positions(call, "grad"), call.shapes
    found = call.code.made(_AsFound, shapes, active)
    gradients = Differentiated(
        call.code.made(_derivatives, shapes, active, None), [call.memories[k].companions["grad"] for k in active]
    )
    if any(call.memories[k] in gradients.companions for k in found.needed):
        raise TaichiRuntimeError(f"the gradient of {call.code.kernel.name} depends on a .grad that it would change")
    if listing := call.code.made(_listing):
        listing(call)
    found.require_intact(call)
    gradients.pull(call, None)
