"""`ti.ad.FwdMode`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from taijax.ad.scope import Scope, clear_companions, fill
from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.ir.nodes import Scalar
from taijax.runtime.field import DenseField
from taijax.runtime.gradients import differentiated
from taijax.runtime.launch import Call
from taijax.runtime.memory import Memory, Position


class FwdMode(Scope):
    """Inside the block, each `.dual` follows the derivative of its field along a direction `seed` of `param`.

    `loss` is a field or a list of them. Unlike in a Tape, it is not set to zero.
    """

    name = "ti.ad.FwdMode"

    def __init__(self, loss: Any, param: Any, seed: Any = None, clear_gradients: bool = True) -> None:
        super().__init__()
        self.loss, self.param, self.seed, self.clear_gradients = loss, param, seed, clear_gradients

    @user_facing
    def __enter__(self) -> Self:
        self.require_fresh()
        for field in (*(self.loss if isinstance(self.loss, list | tuple) else [self.loss]), self.param):
            if not (isinstance(field, DenseField) and field.has_dual()):
                raise TaichiRuntimeError(f"{field!r} has no .dual; create it with needs_dual=True")
        shape = self.param.shape + self.param.element_shape
        seed = np.asarray([1.0] if self.seed is None else self.seed, float)
        if seed.size != math.prod(shape):
            raise TaichiValueError(f"`seed` needs a number for each of the {math.prod(shape)} scalars of `param`")
        if self.clear_gradients:
            clear_companions("dual")
        self.param.dual.from_numpy(seed.reshape(shape))
        self._touched: set[Memory] = set()
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self.param.dual.fill(0)

    def launch(self, call: Call) -> Sequence[Scalar]:
        if self.is_muted or not (duals := differentiated(call, "dual")):
            return call.run()
        self._touched.update(call.memories)
        results, record = duals.derivatives.launch(call.scalars, call.storages_to_write())
        duals.push(call, record)
        return results

    def _dual_to_clear(self, memory: Memory) -> Memory | None:
        """What Python writes is a constant. Before its first use, though, `param` is only being given its value."""
        return memory.companions.get("dual") if memory in self._touched and not self.is_muted else None

    def write(self, memory: Memory, position: Position, component: int, value: Scalar) -> None:
        super().write(memory, position, component, value)
        if dual := self._dual_to_clear(memory):
            super().write(dual, position, component, 0.0)

    def overwrite(self, memory: Memory, action: Callable[[Any], None]) -> None:
        super().overwrite(memory, action)
        if dual := self._dual_to_clear(memory):
            fill(dual, 0)

    def customised(self, function: Callable[[], Any], gradient: Callable[[], None] | None) -> Any:
        """A gradient by hand is for the way back, so here its function is differentiated as it is written."""
        return function() if gradient else self.muted(function)
