"""`ti.ad.check_gradients`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.ad.differences import GradientMismatch, nearest_slope
from taijax.ad.scope import Scope
from taijax.errors import TaichiRuntimeError, user_facing
from taijax.ir.nodes import Scalar
from taijax.refinterp.backend import ReferenceBackend
from taijax.runtime import program
from taijax.runtime.backend import Derivatives
from taijax.runtime.launch import Call, Code

Arrays = list[NDArray[Any]]

_TOLERANCES = {16: 5e-2, 32: 1e-3, 64: 1e-6}
_DIFFERENCES_ARE_COARSER = 10


@user_facing
def check_gradients(function: Callable[..., Any], /, *args: Any, tolerance: float | None = None, **kwargs: Any) -> int:
    """Call a function, and check each launch that it makes with respect to the fields that have a `.grad` or a `.dual`.

    Both modes on JAX, both on the interpreter, and finite differences must agree along a random direction.
    `GradientMismatch` names the first launch for which they do not; otherwise the result is how many were checked.
    The interpreter sets the pace, so keep the fields small.
    """
    checker = _Checker(tolerance)
    checker.require_fresh()
    checker.open()
    try:
        function(*args, **kwargs)
    finally:
        checker.close()
    if not checker.checked:
        raise TaichiRuntimeError("no launch wrote to a field that has a .grad or a .dual, so nothing was checked")
    return checker.checked


def _oracles(code: Code, shapes: tuple[tuple[int, ...], ...], active: tuple[int, ...]) -> dict[str, Derivatives]:
    buffers = [code.kernel.buffers[k] for k in active]
    backends = {"JAX": program.current().jax_backend, "the interpreter": ReferenceBackend()}
    return {name: x.differentiate(code.kernel, code.shapes(shapes), buffers, ()) for name, x in backends.items()}


def _dot(first: Arrays, second: Arrays) -> float:
    return sum(float(np.sum(x.astype(float) * y)) for x, y in zip(first, second))


def _copies(arrays: Arrays) -> Arrays:
    return [array.copy() for array in arrays]


class _Checker(Scope):
    name = "ti.ad.check_gradients"

    def __init__(self, tolerance: float | None) -> None:
        super().__init__()
        self.tolerance, self.random = tolerance, np.random.default_rng(0)
        self.numbers, self.checked = itertools.count(1), 0

    def launch(self, call: Call) -> Sequence[Scalar]:
        number, active = next(self.numbers), tuple(k for k, memory in enumerate(call.memories) if memory.companions)
        if set(active) & set(call.code.written):
            with redirect_stdout(StringIO()), np.errstate(all="ignore"):
                cause = _Trial(call, active, self.random, self.tolerance).disagreement()
            if cause:
                kernel = call.code.kernel
                arguments = ", ".join(f"{x.name}={value}" for x, value in zip(kernel.arguments, call.scalars))
                raise GradientMismatch(f"launch {number}, {kernel.name}({arguments}): {cause}", kernel.body[0].span)
            self.checked += 1
        return call.run()


class _Trial:
    """The slope of a weighted sum of what one launch writes."""

    def __init__(self, call: Call, active: tuple[int, ...], random: Any, tolerance: float | None) -> None:
        self.call, self.active, self.random = call, active, random
        self.oracles = call.code.made(_oracles, call.shapes, active)
        self.arrays = [memory.contents() for memory in call.memories]
        self.inputs = [self.arrays[k] for k in active]
        self.weights = [self.like(self.arrays[k]) * (k in call.code.written) for k in active]
        self.tolerance = tolerance or max(_TOLERANCES[8 * x.itemsize] for x in self.inputs)

    def like(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(
            self.random.uniform(0.5, 1.5, array.shape) * self.random.choice([-1, 1], array.shape), array.dtype
        )

    def disagreement(self) -> str | None:
        everywhere = list(map(self.like, self.inputs))
        # Zeros often mean "empty" and stay put in the second direction, or differences would step over a branch.
        in_proportion = [np.asarray(x * direction) for x, direction in zip(self.inputs, everywhere)]
        for direction in everywhere, in_proportion:
            slopes, size = self.slopes(direction)
            claimed, allowed = next(iter(slopes.values())), self.tolerance * size
            agree = all(abs(slope - claimed) <= allowed for slope in slopes.values())
            if direction is in_proportion:
                allowed *= _DIFFERENCES_ARE_COARSER
                slope = slopes["finite differences"] = nearest_slope(
                    lambda h: self.at(h, in_proportion), claimed, allowed
                )
                agree &= abs(slope - claimed) <= allowed
            if not (agree and math.isfinite(claimed)):
                return "the slopes are " + ", ".join(f"{slope:.7g} by {name}" for name, slope in slopes.items())
        return None

    def slopes(self, direction: Arrays) -> tuple[dict[str, float], float]:
        """And the size of the terms that they are sums of."""
        slopes, sizes = {}, []
        for name, oracle in self.oracles.items():
            modes = ("forward", oracle.push, direction, self.weights), ("reverse", oracle.pull, self.weights, direction)
            for mode, run, given, other in modes:
                arrays, flows = _copies(self.arrays), _copies([np.asarray(x) for x in given])
                run(oracle.launch(self.call.scalars, arrays)[1], self.call.scalars, arrays, flows)
                slopes[f"{name} in {mode} mode"] = _dot(flows, other)
                sizes.append(math.sqrt(_dot([x.astype(float) ** 2 for x in flows], [y**2 for y in other])))
        return slopes, max(sizes)

    def at(self, step: float, direction: Arrays) -> float:
        arrays = _copies(self.arrays)
        for k, along in zip(self.active, direction):
            arrays[k] += step * along
        self.oracles["JAX"].launch(self.call.scalars, arrays)
        return _dot([arrays[k] for k in self.active], self.weights)
