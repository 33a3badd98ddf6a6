"""What a program can do that has no meaning, and how that is put to its author."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from taijax.ir.nodes import Scalar
from taijax.types.compound import Type


class Kind(NamedTuple):
    name: str
    hint: str


_BOUNDS = Kind("out-of-bounds", "test the index before you use it; ti.select evaluates both of its alternatives")

KINDS = {
    "par.race": Kind("race", "put ti.loop_config(serialize=True) before the loop to run it in order"),
    "mem.bounds": _BOUNDS,
    "tensor.bounds": _BOUNDS,
    "mem.capacity": Kind("capacity", "make room for more, or test how much there is before you add"),
    "op.zero-divisor": Kind("division-by-zero", "test the divisor in an `if`; ti.select evaluates both alternatives"),
    "op.cast-range": Kind("invalid-cast", "clamp the value first, or cast it to a wider type"),
    "op.shift-range": Kind("invalid-shift", "a count is from 0 to one less than the bits of the value that is shifted"),
    "op.negative-power": Kind("invalid-power", "cast the base to a float"),
    "grad.overwrite": Kind("overwritten", "write the new value to another field, or to another index of this one"),
    "simt.barrier": Kind("divergent-barrier", "move the barrier out of the branch, or give all threads the same trips"),
    "simt.mask": Kind("divergent-warp", "take the mask from ti.simt.warp.ballot(condition) before the branch"),
    "simt.unwritten": Kind("unwritten", "a shared array does not start as zeros; store to it before a barrier"),
    "func.depth": Kind("recursion-depth", "see that every path reaches a case that returns without a call"),
}
"""By the rule of the spec."""


class Undefined(Exception):
    """The program did something that has no meaning. `rule` is an id of the spec, and `details` are whole lines."""

    def __init__(self, rule: str, cause: str, hint: str = "", details: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.rule, self.hint, self.details = rule, hint, details


def outside(name: str, index: Sequence[int], shape: Sequence[int], offset: Sequence[int]) -> Undefined:
    start = f" from offset {tuple(offset)}" if any(offset) else ""
    cause = f"index {tuple(index)} is outside shape {tuple(shape)}{start} of {name}"
    axis, at, first, extent = next(
        x for x in zip(range(len(index)), index, offset, shape) if not 0 <= x[1] - x[2] < x[3]
    )
    along = f" along axis {axis}" * (len(index) > 1)
    valid = f"the indices{along} go from {first} to {first + extent - 1}" if extent else f"{name} is empty"
    wraps = ", and negative ones do not wrap" * (at < 0 == first)
    return Undefined("mem.bounds", cause, f"{valid}{wraps}; shorten the loop, or test or clamp the index")


def written(scalars: Sequence[Scalar], kind: Type) -> str:
    """A value, each float in the fewest digits that tell it from the others of its type."""
    texts = [str(kind.dtype.numpy.type(x) if kind.dtype.is_float else int(x)) for x in scalars]
    for extent in reversed(kind.shape):
        texts = [f"[{', '.join(texts[k : k + extent])}]" for k in range(0, len(texts), extent)]
    return texts[0]
