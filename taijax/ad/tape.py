"""`ti.ad.Tape`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from taijax.ad.coverage import Coverage, Locator, masks_of
from taijax.ad.rehearsal import Rehearsal
from taijax.ad.scope import Scope, clear_companions, fill
from taijax.ad.snapshot import Snapshot
from taijax.ad.validation import Validator
from taijax.errors import TaichiRuntimeError, user_facing
from taijax.ir.nodes import Scalar
from taijax.runtime import program
from taijax.runtime.container import Container
from taijax.runtime.gradients import Differentiated, differentiated, lend_gradient, usage
from taijax.runtime.inputs import borrowed, is_array
from taijax.runtime.launch import Call
from taijax.runtime.memory import Memory, Position, Session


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
        self._way_back: list[Callable[[], None]] | None = None
        self._habits: dict[Hashable, _Habits] = {}
        self._reread = Coverage()
        self._touched, self._unexamined = Coverage(), list[Call]()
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
        if kind is None and self._loss:
            self.grad()

    @user_facing
    def grad(self) -> None:
        """Go back through the launches. Without a `loss`, set some `.grad`s after the block and then call this."""
        steps, self._way_back = self._way_back, None
        if steps is None or self.program.session is self:
            raise TaichiRuntimeError("a Tape gives its gradient once, after its `with` block")
        if self._loss:
            fill(self._loss.companions["grad"], 1)
        try:
            while steps:
                steps.pop()()
        finally:
            self._habits, self._unexamined = {}, []
            while self._final:
                self._final.popitem()[1].restore()
        if self._rehearsal:
            self._rehearsal.check()

    def _on_the_way_back(self, step: Callable[..., None], *arguments: Any) -> None:
        assert self._way_back is not None
        self._way_back.append(functools.partial(step, *arguments))

    # Values that the way back needs

    def _keep(self, memory: Memory, ranges: Sequence[range]) -> None:
        self._on_the_way_back(self._restore, Snapshot(self.program, memory, ranges))

    def _restore(self, snapshot: Snapshot) -> None:
        if (memory := snapshot.memory) not in self._final:
            self._final[memory] = Snapshot(self.program, memory, list(map(range, memory.shape)))
        snapshot.restore()

    # Launches

    def launch(self, call: Call) -> Sequence[Scalar]:
        if self._rehearsal and not self.is_muted:
            self._rehearsal.note(call.run)
        if self._validator and not self.is_muted:
            call = self._validator.checking(call)
        key, memories, reread = (call.code, call.constant, *call.memories), call.memories, self._reread
        habits = self._habits.get(key) or self._habits.setdefault(key, _Habits(call))
        if not reread.keys().isdisjoint(habits.written):
            for k, ranges, masks in habits.writes.parts(call):
                if reread.meets(memories[k], masks):
                    self._keep(memories[k], ranges)
        self._unexamined.append(call)
        if self.is_muted or not (gradients := habits.gradients):
            return call.run()
        for k, _, masks in habits.rereads.parts(call) if habits.rereads else ():
            reread.add(memories[k], masks)
        results, record = gradients.derivatives.launch(call.scalars, call.storages_to_write())
        self._on_the_way_back(gradients.pull, call, record)
        return results

    def customised(self, function: Callable[[], Any], gradient: Callable[[], None] | None) -> Any:
        if self.is_muted:
            return function()
        if self._rehearsal:
            self._rehearsal.note(function)
        result = self.muted(function)
        if gradient:
            self._on_the_way_back(gradient)
        return result

    # Writes from Python scope. What they store is a constant.

    def write(self, memory: Memory, position: Position, component: int, value: Scalar) -> None:
        plainly = functools.partial(Session.write, self)
        self._before_writing(
            memory, [range(at, at + 1) for at in position], lambda x: plainly(x, position, component, 0.0)
        )
        self._carry_out(functools.partial(plainly, memory, position, component, value))

    def overwrite(self, memory: Memory, action: Callable[[Any], None]) -> None:
        self._before_writing(memory, list(map(range, memory.shape)), lambda gradient: fill(gradient, 0))
        self._carry_out(functools.partial(Session.overwrite, self, memory, action))

    def _carry_out(self, action: Callable[[], None]) -> None:
        action()
        if self._rehearsal and not self.is_muted:
            self._rehearsal.note(action)

    def _before_writing(self, memory: Memory, ranges: list[range], clear: Callable[[Memory], None]) -> None:
        masks = masks_of(ranges, memory.shape)
        if self._reread.meets(memory, masks):
            self._keep(memory, ranges)
        # If nothing has used the old value, the new one is an input, and keeps its gradient.
        if (gradient := memory.companions.get("grad")) and not self.is_muted and self._coverage().meets(memory, masks):
            self._on_the_way_back(clear, gradient)

    def _coverage(self) -> Coverage:
        while self._unexamined:
            call = self._unexamined.pop()
            touched = call.code.made(usage, call.shapes).touched
            for part in call.code.made(Locator, touched).parts(call):
                whole = masks_of(list(map(range, shape := call.memories[part.buffer].shape)), shape)
                self._touched.add(call.memories[part.buffer], whole if touched.reads_memory else part.masks)
        return self._touched


class _Habits:
    """What is the same in all launches of one kernel on the same memories. Each part is worked out if it is needed."""

    def __init__(self, call: Call) -> None:
        self.call, self.written = call, [call.memories[k] for k in call.code.written]

    @functools.cached_property
    def writes(self) -> Locator:
        code = self.call.code
        return code.made(Locator, code.made(usage, self.call.shapes).written)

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
