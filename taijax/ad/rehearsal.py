"""`Tape(grad_check=...)`: runs the block again from nearby values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.ad.differences import GradientMismatch, nearest_slope
from taijax.errors import TaichiRuntimeError
from taijax.runtime.container import Container
from taijax.runtime.memory import Memory, Session

_TOLERANCE = 0.01

Contents = dict[Memory, NDArray[Any]]


class Rehearsal:
    def __init__(self, loss: Any, checked: Any) -> None:
        self.loss, self.checked = loss, [x for x in checked if x is not loss]
        for x in (loss, *self.checked):
            if not (isinstance(x, Container) and x.has_grad()):
                raise TaichiRuntimeError(f"grad_check takes fields and ndarrays that have a .grad, not {x!r}")
        self.initial: Contents = {x.memory: x.memory.contents() for x in (loss, *self.checked)}
        self.actions: list[Callable[[], object]] = []

    def note(self, written: Iterable[Memory], action: Callable[[], object] | None) -> None:
        """Before something runs. Without an action it is part of the last one."""
        self.initial.update({memory: memory.contents() for memory in written if memory not in self.initial})
        self.actions += [action] if action else []

    def check(self) -> None:
        random, gradients = np.random.default_rng(0), [x.grad.to_numpy() for x in self.checked]
        final = {memory: memory.contents() for memory in self.initial}
        try:
            with redirect_stdout(StringIO()):
                for number, (x, gradient) in enumerate(zip(self.checked, gradients)):
                    self._check(number, x, gradient, random.random(gradient.shape))
        finally:
            _put_back(final)

    def _check(self, number: int, x: Container, gradient: NDArray[Any], direction: NDArray[Any]) -> None:
        def loss_at(step: float) -> float:
            _put_back(self.initial)
            x.from_numpy(x.to_numpy() + step * direction)
            for action in self.actions:
                action()
            return float(self.loss.to_numpy().sum())

        claimed, allowed = float(np.sum(gradient * direction)), _TOLERANCE * float(np.sum(abs(gradient * direction)))
        slope = nearest_slope(loss_at, claimed, allowed)
        if not abs(slope - claimed) <= allowed:
            raise GradientMismatch(
                f"grad_check[{number}], {x!r}, has a gradient of {claimed:.6g} along a random direction, "
                f"but finite differences give {slope:.6g}"
            )


def _put_back(contents: Contents) -> None:
    for memory, array in contents.items():
        if memory.storage is None:
            memory.for_launch[...] = array
        else:
            Session().overwrite(memory, operator.methodcaller("from_numpy", array))
