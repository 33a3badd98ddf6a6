"""`ti.ad.Tape`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from taijax.ad.coverage import Coverage, Locator, Part, part_of
from taijax.ad.followed import Followed, is_followed
from taijax.ad.rehearsal import Rehearsal
from taijax.ad.scope import Scope, clear_companions, fill
from taijax.ad.validation import Validator
from taijax.errors import TaichiRuntimeError, user_facing
from taijax.ir.nodes import Scalar
from taijax.runtime import program
from taijax.runtime.container import Container
from taijax.runtime.gradients import Differentiated, differentiated, lend_gradient, usage
from taijax.runtime.inputs import borrowed, is_array
from taijax.runtime.launch import Call
from taijax.runtime.memory import Memory, Position, Session
from taijax.runtime.snapshot import Snapshot

_Scalar = tuple[Memory, Position, int]


class Tape(Scope):
    """Records the launches in a `with` block, and on leaving it puts the gradient of `loss` in every `.grad`.

    On entry `loss` is set to zero, and so is the `.grad` of every field unless `clear_gradients` is false.
    The gradient is that of what ran: a value that is overwritten, but needed on the way back, is kept until then.

    With `validation` and `debug=True`, to write what has been read is an error, as Taichi's own rules have it.
    `grad_check` lists fields whose gradients are then compared with finite differences.
    """

    name = "a ti.ad.Tape"

    def __init__(
        self, loss: Any = None, clear_gradients: bool = True, validation: bool = False, grad_check: Any = None
    ) -> None:
        super().__init__()
        if validation and not program.current().config.debug:
            warnings.warn("validation=True does nothing unless ti.init() is given debug=True", stacklevel=2)
        self.loss, self.clear_gradients, self._grad_check = loss, clear_gradients, grad_check
        self._validator = Validator() if validation and program.current().config.debug else None
        self._rehearsal: Rehearsal | None = None
        self._way_back: list[tuple[Callable[..., None], tuple[Any, ...]]] | None = None
        self._habits: dict[Hashable, _Habits] = {}
        self._reread, self._read_by_hand, self._is_by_hand = Coverage(), Coverage(), False
        self._used: set[Memory] = set()
        self._inputs: dict[_Scalar, float] = {}
        """The gradients of constants that Python stored."""
        self._final: dict[Memory, Snapshot] = {}

    @user_facing
    def __enter__(self) -> Self:
        self.require_fresh()
        self._loss = None if self.loss is None else _memory_of_loss(self.loss)
        if self.clear_gradients:
            clear_companions("grad")
        if self._loss:
            fill(self._loss, 0)
            if self._grad_check:
                self._rehearsal = Rehearsal(self.loss, self._grad_check)
        self._way_back = []
        self.open()
        return self

    @user_facing
    def __exit__(self, kind: object, *_: object) -> None:
        self.close()
        self._versions = {memory: memory.version for memory in self._reread.bits}
        if kind is None and self._loss:
            self.grad()

    @user_facing
    def grad(self) -> None:
        """Go back through the launches. Without a `loss`, set some `.grad`s after the block and then call this."""
        steps, self._way_back = self._way_back, None
        if steps is None or self.program.session is self:
            raise TaichiRuntimeError("a Tape gives its gradient once, after its `with` block")
        for memory, version in self._versions.items():
            if memory.version != version:
                raise TaichiRuntimeError(f"{memory} has been written since the Tape's block, and the gradient needs it")
        if self._loss:
            fill(self._loss.companions["grad"], 1)
        try:
            while steps:
                step, arguments = steps.pop()
                step(*arguments)
            for at, adjoint in self._inputs.items():  # It is an input, unless the value before it has a gradient.
                _exchange(at, _exchange(at, 0.0) or adjoint)
        finally:
            self._habits, self._inputs = {}, {}
            while self._final:
                self._final.popitem()[1].restore()
        if self._rehearsal:
            self._rehearsal.check()

    def _on_the_way_back(self, step: Callable[..., None], *arguments: Any) -> None:
        assert self._way_back is not None
        self._way_back.append((step, arguments))

    # Values that the way back needs

    def _keep_if_needed(self, memory: Memory, part: Part) -> None:
        """Functions with gradients by hand look after what they overwrite, often by computing it again."""
        is_read_by_hand = memory in self._read_by_hand.bits and not self._is_by_hand
        if self._reread.meets(memory, part) or (is_read_by_hand and self._read_by_hand.meets(memory, part)):
            self._on_the_way_back(self._restore, Snapshot(self.program, memory, part.ranges))

    def _restore(self, snapshot: Snapshot) -> None:
        if (memory := snapshot.memory) not in self._final:
            self._final[memory] = Snapshot(self.program, memory, list(map(range, memory.shape)))
        snapshot.restore()

    # Launches

    def launch(self, call: Call) -> Sequence[Scalar]:
        if self._rehearsal:
            self._rehearsal.note(call.binding.written, None if self.is_muted else call.run)
        if self._validator and not self.is_muted:
            call = self._validator.checking(call)
        binding = call.binding
        key, memories = (binding.code, binding.constant, *binding.memories), binding.memories
        if (habits := self._habits.get(key)) is None:
            habits = self._habits[key] = _Habits(call)
            self._used.update(memories)
        for written in binding.written:
            if written in self._reread.bits or written in self._read_by_hand.bits:
                for part in habits.writes.parts(call):
                    self._keep_if_needed(memories[part.buffer], part)
                break
        if self.is_muted or not (gradients := habits.gradients):
            if self._is_by_hand:
                self._read_by_hand.add(memories, habits.reads.parts(call))
            return call.run()
        if rereads := habits.rereads:
            self._reread.add(memories, rereads.parts(call))
        results, record = gradients.derivatives.launch(call.scalars, binding.storages_to_write())
        self._on_the_way_back(gradients.pull, call, record)
        return results

    def resized(self, memory: Memory) -> None:
        self._habits.clear()
        for coverage in self._reread, self._read_by_hand:
            if memory in coverage.bits:  # They were those of the old shape.
                coverage.bits[memory] = -1

    def customised(self, function: Callable[[], Any], gradient: Callable[[], None] | None) -> Any:
        if self.is_muted:
            return function()
        if self._rehearsal:
            self._rehearsal.note([], function)
        self._is_by_hand = gradient is not None
        try:
            result = self.muted(function)
        finally:
            self._is_by_hand = False
        if gradient:
            self._on_the_way_back(gradient)
        return result

    # Python scope

    def read(self, memory: Memory, position: Position, component: int) -> Any:
        value = super().read(memory, position, component)
        if self.is_muted or not (gradient := memory.companions.get("grad")):
            return value
        followed = Followed(value, self)
        self._on_the_way_back(_return_to, (gradient, position, component), followed)
        return followed

    def follow(self, value: float, edges: list[tuple[Followed, float]]) -> Followed:
        followed = Followed(value, self)
        self._on_the_way_back(_share_out, followed, edges)
        return followed

    def write(self, memory: Memory, position: Position, component: int, value: Scalar, given: Any = None) -> None:
        self._keep_if_needed(memory, part_of(0, [range(at, at + 1) for at in position], memory.shape))
        if (gradient := memory.companions.get("grad")) and not self.is_muted:
            source = given if is_followed(given, self) else None
            self._on_the_way_back(self._take, (gradient, position, component), source)
        self._carry_out(memory, functools.partial(super().write, memory, position, component, value))

    def _take(self, at: _Scalar, source: Followed | None) -> None:
        """The gradient of a value that Python stored must not reach the one that was there before."""
        adjoint = _exchange(at, 0.0)
        if source is not None:
            source.flow += adjoint
        elif adjoint:
            self._inputs[at] = adjoint

    def overwrite(self, memory: Memory, action: Callable[[Any], None]) -> None:
        self._keep_if_needed(memory, part_of(0, list(map(range, memory.shape)), memory.shape))
        # If nothing has used the old contents, the new ones are an input, and keep their gradient.
        if (gradient := memory.companions.get("grad")) and not self.is_muted and memory in self._used:
            self._on_the_way_back(fill, gradient, 0)
        self._carry_out(memory, functools.partial(super().overwrite, memory, action))

    def _carry_out(self, memory: Memory, action: Callable[[], None]) -> None:
        if self._rehearsal:
            self._rehearsal.note([memory], None if self.is_muted else action)
        action()


def _exchange(at: _Scalar, value: float) -> Any:
    gradient, position, component = at
    old = gradient.storage.read(position, component)
    if old != value:
        Session().write(gradient, position, component, gradient.element.dtype.round(value))
    return old


def _return_to(at: _Scalar, read: Followed) -> None:
    if read.flow:
        _exchange(at, _exchange(at, 0.0) + read.flow)


def _share_out(result: Followed, edges: list[tuple[Followed, float]]) -> None:
    for operand, slope in edges if result.flow else ():
        operand.flow += result.flow * slope


class _Habits:
    """What is the same in all launches of one kernel on the same memories. Each part is worked out if it is needed."""

    def __init__(self, call: Call) -> None:
        self.call = call

    @functools.cached_property
    def writes(self) -> Locator:
        code = self.call.code
        return code.made(Locator, code.made(usage, self.call.shapes).written)

    @functools.cached_property
    def reads(self) -> Locator:
        code = self.call.code
        return code.made(Locator, code.made(usage, self.call.shapes).read)

    @functools.cached_property
    def gradients(self) -> Differentiated | None:
        return differentiated(self.call, "grad")

    @functools.cached_property
    def rereads(self) -> Locator | None:
        regions = self.gradients and self.gradients.derivatives.rereads
        return self.call.code.made(Locator, regions) if regions else None


def _memory_of_loss(loss: Any) -> Memory:
    if isinstance(loss, Container):
        memory = loss.memory
    elif is_array(loss):
        lend_gradient(memory := borrowed(loss))
    else:
        raise TaichiRuntimeError(f"the loss of a Tape is a field or an ndarray, not {type(loss).__name__}")
    if any(extent != 1 for extent in memory.shape + memory.element.shape):
        raise TaichiRuntimeError(f"the loss of a Tape is one number, not {memory.element} of shape {memory.shape}")
    if "grad" not in memory.companions:
        raise TaichiRuntimeError("the loss of a Tape has no .grad; create it with needs_grad=True")
    return memory
