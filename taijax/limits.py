"""How large a program may be. Each limit lies far above real programs, and is there to refuse a runaway quickly."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

MOST_UNROLLED = 1 << 16
"""Trips of a `ti.static` loop or a comprehension, times those of the ones around it."""

MOST_STATEMENTS = 200_000
"""Of one kernel's IR, after unrolling and inlining."""

MOST_COMPONENTS = 1 << 16
"""Of one vector or matrix."""

MOST_SCALARS = (1 << 31) - 1
"""Of one field or array, since indices are i32."""

DEEPEST_INLINING = 200

DEFAULT_RECURSION_LIMIT = 1000

_FRAMES = 6000  # Thirty for each level of inlining, and too few to overflow the C stack.


def too_deep(limit: int) -> str:
    return f"a real_func recurses more than {limit} deep; ti.init(recursion_limit=...) allows more"


@contextmanager
def deeper_stack() -> Iterator[None]:
    """Lets Python follow nesting as deep as the limits allow, wherever the caller stands."""
    sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(sys.getrecursionlimit() - _FRAMES)
