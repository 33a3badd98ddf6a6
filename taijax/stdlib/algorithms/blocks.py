"""Work that depends on order is cut into blocks. They run in parallel, and each goes through its elements in turn."""

import math
from collections.abc import Callable
from typing import Any

from taijax.frontend.expr import Expr, lower
from taijax.frontend.functions import Func
from taijax.frontend.intrinsics import bit_cast, loop_config
from taijax.frontend.operand import apply
from taijax.types.scalar import ScalarType

BLOCK = 256


def block_count(n: Any) -> Any:
    """An empty input has one block, so that this is a size to allocate. `n` is a Python or a run-time integer."""
    return (n - 1) * (n > 0) // BLOCK + 1


def block_bounds(block: Any, n: Any) -> tuple[Any, Any]:
    begin = block * BLOCK
    return begin, begin + apply("min", n - begin, BLOCK)


def identity(op: str, dtype: ScalarType) -> Expr:
    lowest, highest = (-math.inf, math.inf) if dtype.is_float else (dtype.lowest, dtype.highest)
    return Expr(lower({"add": 0, "min": highest, "max": lowest}[op], dtype))


@Func
def scan_blocks(op: str, term: Callable[[Any], Any], dtype: ScalarType, scratch: Any, n: Any) -> Any:
    """Combine `term(i)` for all `i` below `n`. `scratch[b]` gets the bits of the result for those before block `b`."""
    for block in range(block_count(n)):
        subtotal = identity(op, dtype)
        for i in range(*block_bounds(block, n)):
            subtotal = apply(op, subtotal, term(i))
        scratch[block] = bit_cast(subtotal, scratch[block].dtype)
    total = identity(op, dtype)
    loop_config(serialize=True)
    for block in range(block_count(n)):
        subtotal = bit_cast(scratch[block], dtype)
        scratch[block] = bit_cast(total, scratch[block].dtype)
        total = apply(op, total, subtotal)
    return total
