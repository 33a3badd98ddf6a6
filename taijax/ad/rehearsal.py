"""`Tape(grad_check=...)`: runs the block again from nearby values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.ad.differences import GradientMismatch, nearest_slope
from taijax.errors import TaichiRuntimeError
from taijax.runtime import program
from taijax.runtime.container import Container

_TOLERANCE = 0.01

Contents = list[tuple[Container, NDArray[Any]]]


class Rehearsal:
    def __init__(self, loss: Any, checked: Any) -> None:
        self.loss, self.checked = loss, [x for x in checked if x is not loss]
        for x in (loss, *self.checked):
            if not (isinstance(x, Container) and x.has_grad()):
                raise TaichiRuntimeError(f"grad_check takes fields and ndarrays that have a .grad, not {x!r}")
        self.containers: list[Container] = [*program.current().fields.values(), loss, *self.checked]
        self.initial = self._contents()
        self.actions: list[Callable[[], object]] = []

    def _contents(self) -> Contents:
        return [(x, x.to_numpy()) for x in self.containers]

    def note(self, action: Callable[[], object]) -> None:
        self.actions.append(action)

    def check(self) -> None:
        random, gradients, final = np.random.default_rng(0), [x.grad.to_numpy() for x in self.checked], self._contents()
        try:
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
    for x, array in contents:
        x.from_numpy(array)
