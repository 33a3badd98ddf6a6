"""`ti.ad.FwdMode`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from taijax.ad.followed import Followed, is_followed
from taijax.ad.scope import Scope, clear_companions, fill
from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.ir.nodes import Scalar
from taijax.runtime.field import PlacedField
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
            if not (isinstance(field, PlacedField) and field.has_dual()):
                raise TaichiRuntimeError(f"{field!r} has no .dual; create it with needs_dual=True")
        shape = self.param.shape + self.param.element_shape
        seed = np.asarray([1.0] if self.seed is None else self.seed, float)
        if seed.size != math.prod(shape):
            raise TaichiValueError(f"`seed` needs a number for each of the {math.prod(shape)} scalars of `param`")
        if self.clear_gradients:
            clear_companions("dual")
        self.param.dual.from_numpy(seed.reshape(shape))
        self._written: set[Memory] = set()
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self.param.dual.fill(0)

    def launch(self, call: Call) -> Sequence[Scalar]:
        if self.is_muted or not (duals := differentiated(call, "dual")):
            return call.run()
        self._written.update(call.binding.written)
        results, record = duals.derivatives.launch(call.scalars, call.binding.storages_to_write())
        duals.push(call, record)
        return results

    # Python scope

    def read(self, memory: Memory, position: Position, component: int) -> Any:
        value, dual = super().read(memory, position, component), memory.companions.get("dual")
        return Followed(value, self, super().read(dual, position, component)) if dual and not self.is_muted else value

    def follow(self, value: float, edges: list[tuple[Followed, float]]) -> Followed:
        return Followed(value, self, sum(operand.flow * slope for operand, slope in edges))

    def write(self, memory: Memory, position: Position, component: int, value: Scalar, given: Any = None) -> None:
        super().write(memory, position, component, value)
        dual = None if self.is_muted else memory.companions.get("dual")
        if dual and is_followed(given, self):
            super().write(dual, position, component, dual.element.dtype.round(given.flow))
        elif dual and not self._is_input(memory):
            super().write(dual, position, component, 0.0)

    def overwrite(self, memory: Memory, action: Callable[[Any], None]) -> None:
        super().overwrite(memory, action)
        if (dual := memory.companions.get("dual")) and not (self.is_muted or self._is_input(memory)):
            fill(dual, 0)

    def _is_input(self, memory: Memory) -> bool:
        """Until a kernel writes to `param`, Python is only giving it its value."""
        return memory is self.param.memory and memory not in self._written
