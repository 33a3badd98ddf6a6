"""The interpreter as a backend of the runtime."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from taijax.errors import NotBuiltError, Span
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.refinterp.derivatives import ReferenceDerivatives
from taijax.refinterp.interpreter import view
from taijax.refinterp.racing import RaceFinder
from taijax.types.compound import Type

Built: TypeAlias = Callable[[Sequence[ir.Scalar], Sequence[NDArray[Any]]], list[ir.Scalar]]


class ArrayStorage:
    def __init__(self, shape: tuple[int, ...], element: Type) -> None:
        self.array = np.zeros(shape + element.shape, element.dtype.numpy)

    def read(self, index: tuple[int, ...], component: int) -> ir.Scalar:
        value: ir.Scalar = view(self.array, index).item(component)
        return value

    def write(self, index: tuple[int, ...], component: int, value: ir.Scalar) -> None:
        view(self.array, index).flat[component] = value

    def to_numpy(self) -> NDArray[Any]:
        return self.array.copy()

    def from_numpy(self, array: NDArray[Any]) -> None:
        self.array[...] = array

    def fill(self, element: NDArray[Any]) -> None:
        self.array[...] = element


def _arrays(memory: Sequence[Any]) -> list[NDArray[Any]]:
    return [m.array if isinstance(m, ArrayStorage) else m for m in memory]


class ArrayBackend:
    """Keeps fields as NumPy arrays, and finishes each launch before it returns. A subclass supplies `build`."""

    allocate, is_accelerator, compile_seconds = ArrayStorage, False, 0.0

    def __init__(self, config: Any = None) -> None:
        self.config = config

    def build(self, kernel: ir.Kernel) -> Built:
        """A function from the kernel's scalar arguments, and an array for each of its buffers, to its results."""
        raise NotImplementedError

    def compile(self, kernel: ir.Kernel) -> Callable[[Sequence[ir.Scalar], Sequence[Any]], list[ir.Scalar]]:
        built = self.build(kernel)
        return lambda arguments, memory: built(arguments, _arrays(memory))

    def explain(self, kernel: ir.Kernel, memory: object) -> list[tuple[Span, str]]:
        return []

    def differentiate(self, kernel: ir.Kernel, shapes: object, active: Collection[ir.Buffer], volatile: object) -> Any:
        raise NotBuiltError(f"{type(self).__name__} has no gradients")

    def check(self) -> None:
        """A launch raises its own faults, so none is ever pending."""

    def sync(self) -> None:
        """A launch has finished when it returns."""


class ReferenceBackend(ArrayBackend):
    def build(self, kernel: ir.Kernel) -> Built:
        return lambda arguments, arrays: RaceFinder(kernel, arrays).launch(arguments)

    def explain(self, kernel: ir.Kernel, memory: object) -> list[tuple[Span, str]]:
        return [
            (s.span, "the interpreter runs one iteration at a time") for s in walk(kernel.body) if isinstance(s, ir.For)
        ]

    def differentiate(
        self, kernel: ir.Kernel, shapes: object, active: Collection[ir.Buffer], volatile: object
    ) -> ReferenceDerivatives:
        return ReferenceDerivatives(kernel, active, _arrays)
