"""Reductions and exclusive scans in a kernel."""

from collections.abc import Callable
from typing import Any

from taijax.errors import user_facing
from taijax.frontend.functions import Func
from taijax.frontend.intrinsics import atomic_add, atomic_max, atomic_min, bit_cast
from taijax.frontend.operand import apply
from taijax.stdlib.algorithms import arguments
from taijax.stdlib.algorithms.blocks import block_bounds, block_count, identity, scan_blocks
from taijax.types.scalar import ScalarType, unsigned

_ATOMICS = {"add": atomic_add, "min": atomic_min, "max": atomic_max}


def _reduction(op: str) -> Callable[..., None]:
    def reduce(arr: Any, out: Any, scratch: Any, n: Any, dtype: object, log256_max_n: int) -> None:
        """Combine the first `n` elements of `arr` into `out[0]`. `scratch` is not used.

        With no elements a sum is zero, a minimum the highest value of the type, and a maximum the lowest.
        """
        arguments.require_top_level(reduce.__name__)
        arguments.require_capacity(log256_max_n)
        kind = arguments.number_type("dtype", dtype)
        arguments.require_elements(kind, arr=arr, out=out)
        _reduce(op, arr, out, arguments.count(n), kind)

    reduce.__name__ = reduce.__qualname__ = f"reduce_{op}"
    return user_facing(reduce)


def _exclusive_scan(op: str) -> Callable[..., None]:
    def scan(arr: Any, out: Any, scratch: Any, n: Any, dtype: object, log256_max_n: int) -> None:
        """For each `i` below `n`, combine the elements of `arr` before it into `out[i]`. `out` may be `arr`.

        `scratch` holds `exclusive_scan_scratch_slots(n)` unsigned integers as wide as `dtype`.
        """
        arguments.require_top_level(scan.__name__)
        arguments.require_capacity(log256_max_n)
        kind = arguments.number_type("dtype", dtype)
        arguments.require_elements(kind, arr=arr, out=out)
        arguments.require_elements(unsigned(kind), scratch=scratch)
        arguments.require_distinct(arr=arr, scratch=scratch)
        arguments.require_distinct(out=out, scratch=scratch)
        _scan(op, arr, out, scratch, arguments.count(n), kind)

    scan.__name__ = scan.__qualname__ = f"exclusive_scan_{op}"
    return user_facing(scan)


reduce_add, reduce_min, reduce_max = map(_reduction, ("add", "min", "max"))
exclusive_scan_add, exclusive_scan_min, exclusive_scan_max = map(_exclusive_scan, ("add", "min", "max"))


@user_facing
def reduce_scratch_slots(n: Any, log256_max_n: int | None = None) -> int:
    """A reduction needs no scratch, but an array cannot be empty."""
    if log256_max_n is not None:
        arguments.require_capacity(log256_max_n)
    return 1


@user_facing
def exclusive_scan_scratch_slots(n: Any, log256_max_n: int | None = None) -> Any:
    """The length of the scratch for a scan of up to `n` elements."""
    if log256_max_n is not None:
        arguments.require_capacity(log256_max_n)
    return block_count(n)


@Func
def _reduce(op: str, arr: Any, out: Any, n: Any, dtype: ScalarType) -> None:
    total = identity(op, dtype)
    for i in range(n):
        _ATOMICS[op](total, arr[i])
    out[0] = total


@Func
def _scan(op: str, arr: Any, out: Any, scratch: Any, n: Any, dtype: ScalarType) -> None:
    scan_blocks(op, arr.__getitem__, dtype, scratch, n)
    for block in range(block_count(n)):
        # Small floats are summed among themselves first: one by one, they would be lost in a large total.
        before, within = bit_cast(scratch[block], dtype), identity(op, dtype)
        for i in range(*block_bounds(block, n)):
            out[i], within = apply(op, before, within), apply(op, within, arr[i])
