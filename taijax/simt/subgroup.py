"""`ti.simt.subgroup`: Vulkan's view of a warp. The lanes that are here together take part, and no others need come."""

from __future__ import annotations

import functools
import math
from typing import Any

from taijax.errors import missing_names
from taijax.frontend.expr import Expr, lower
from taijax.frontend.intrinsics import clz
from taijax.frontend.operand import apply, fold
from taijax.ir.simt import WARP
from taijax.simt import _threads
from taijax.simt._threads import integer, lane, own_bit, reduced, scanned, shuffled, shuffled_from, truth, votes
from taijax.types.scalar import i32, u32

_OPS = "add", "mul", "min", "max", "and", "or", "xor"


def group_size() -> int:
    return WARP


def invocation_id() -> Any:
    return lane()


def barrier() -> None:
    """Afterwards each lane that is here sees what the others wrote before."""
    _threads.fence("warp")


sync = memory_barrier = mem_fence = barrier


def elect() -> Any:
    """One in the first lane that is here, and zero in the others."""
    return (reduced("min", lane()) == lane()).cast(i32)


def all_true(cond: Any) -> Any:
    return reduced("and", truth(cond).cast(i32))


def any_true(cond: Any) -> Any:
    return reduced("or", truth(cond).cast(i32))


def all_equal(value: Any) -> Any:
    return all_true(fold("and", (broadcast_first(value) == Expr(lower(value)))._components()))


def shuffle(value: Any, index: Any) -> Any:
    return shuffled(value, index)


broadcast = shuffle


def broadcast_first(value: Any) -> Any:
    return shuffled(value, reduced("min", lane()))


def shuffle_xor(value: Any, mask: Any) -> Any:
    return shuffled_from(value, lane() ^ integer(mask, i32))


def shuffle_up(value: Any, offset: Any) -> Any:
    return shuffled_from(value, lane() - integer(offset, i32))


def shuffle_down(value: Any, offset: Any) -> Any:
    return shuffled_from(value, lane() + integer(offset, i32))


def _exclusive(op: str, value: Any) -> Any:
    """The inclusive scan of the last lane before this one that is here. The first lane gets the op's identity."""
    total, before = scanned(op, value), votes(True) & own_bit() - u32(1)
    dtype = total.dtype
    lowest, highest = (-math.inf, math.inf) if dtype.is_float else (dtype.lowest, dtype.highest)
    nothing = {"mul": 1, "min": highest, "max": lowest, "and": -1 if dtype.is_signed else highest}.get(op, 0)
    previous = shuffled(total, WARP - 1 - clz(before).cast(i32))
    return apply("select", before != 0, previous, Expr(lower(nothing, dtype)))


def _family(function: Any) -> list[Any]:
    return [functools.partial(lambda op, value: function(op, value), op) for op in _OPS]


reduce_add, reduce_mul, reduce_min, reduce_max, reduce_and, reduce_or, reduce_xor = _family(reduced)
reduce_all_add, reduce_all_min, reduce_all_max = reduce_add, reduce_min, reduce_max
inclusive_add, inclusive_mul, inclusive_min, inclusive_max, inclusive_and, inclusive_or, inclusive_xor = _family(
    scanned
)
exclusive_add, exclusive_mul, exclusive_min, exclusive_max, exclusive_and, exclusive_or, exclusive_xor = _family(
    _exclusive
)


__getattr__ = missing_names(
    "ti.simt.subgroup",
    """
    ballot ballot_first_n ballot_full_subgroup bitonic_sort_kv lanemask_eq lanemask_ge lanemask_gt lanemask_le
    lanemask_lt log2_group_size segmented_reduce_add segmented_reduce_max segmented_reduce_min
    """.split(),  # noqa: SIM905
)
