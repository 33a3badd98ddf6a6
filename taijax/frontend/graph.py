"""Quadrants' ways to structure the parallel loops of one kernel. Programs find them in `ti.graph`."""

from typing import Any

from taijax.errors import TaichiTypeError
from taijax.frontend.arrays import ArrayParameter
from taijax.frontend.builder import current


class Section:
    """`with` one of these, code may run beside its neighbours. Running it in order is one way to do that."""


parallel = parallel_context = Section


def do_while(condition: Any) -> Any:
    """`while do_while(flag):` runs its body, parallel loops and all, and repeats it while `flag[None]` is not zero."""
    current("graph.do_while")
    if not isinstance(condition, ArrayParameter) or condition.shape or condition.element_shape:
        raise TaichiTypeError(f"do_while takes an ndarray argument of shape (), not {condition!r}")
    return condition[None] != 0
