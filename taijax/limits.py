"""How large a program may be. Each limit lies far above real programs, and is there to refuse a runaway quickly."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

MOST_UNROLLED = 1 << 16
"""Trips of a `ti.static` loop or a comprehension, times those of the ones around it."""

MOST_STATEMENTS, MOST_CALLS, MOST_OPERATIONS = 200_000, 20_000, 4_000_000
"""In one kernel after unrolling and inlining. An operation on a tensor counts once for each scalar one."""

MOST_COMPONENTS = 1 << 16
"""Of one vector or matrix."""

MOST_SCALARS = (1 << 31) - 1
"""Of one field or array, since indices are i32."""

MOST_AXES = 30
"""Of one field or array. NumPy takes 32 in some functions, and an element may add two."""

MOST_THREADS, MOST_SHARED_SCALARS = 1024, 1 << 20
"""Of a block that uses `ti.simt`, and of one shared array."""

DEEPEST_INLINING = 200

MOST_TRACED = 100_000
"""Iterations, lines and accesses in one `ti.trace`."""

DEFAULT_RECURSION_LIMIT, HIGHEST_RECURSION_LIMIT = 1000, 1_000_000


def too_deep(limit: int) -> str:
    return f"a real_func recurses more than {limit} deep; ti.init(recursion_limit=...) allows more"


@contextmanager
def deeper_stack(frames: int = 30 * DEEPEST_INLINING) -> Iterator[None]:
    """Lets Python follow nesting as deep as the limits allow. The default is too few to overflow the C stack."""
    sys.setrecursionlimit(sys.getrecursionlimit() + frames)
    try:
        yield
    finally:
        sys.setrecursionlimit(sys.getrecursionlimit() - frames)
