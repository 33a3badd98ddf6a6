"""Whether an access, as it is translated, is one through which no two iterations reach the same element."""

from __future__ import annotations

from collections.abc import Sequence

from taijax.frontend.builder import current
from taijax.ir import nodes as ir
from taijax.ir.numbering import Numbering


def is_uncontended(index: Sequence[ir.Value]) -> bool:
    """So it is if every index of the parallel loop is among the element's."""
    builder = current()
    if (loop := builder.parallel_loop) is None:
        return True
    numbering = Numbering(loop.body if builder.block is loop.body else [])  # Deeper in, assignments may be unseen yet.
    return set(map(numbering.of, index)).issuperset(map(numbering.of, loop.indices))
