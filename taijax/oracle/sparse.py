"""Sparse SNodes under the oracle, which replays a kernel on the buffers that hold them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.ir.sparse import ActiveFor, Bookkeeping
from taijax.refinterp.structure import Structure

PAGED = "it uses a sparse field that is too large to be kept whole"


def is_paged(kernel: ir.Kernel) -> bool:
    return any(isinstance(buffer, Bookkeeping) and buffer.is_for_pages for buffer in kernel.buffers)


def list_active_cells(kernel: ir.Kernel, inputs: Sequence[NDArray[Any]]) -> None:
    """Ahead of the replay, which could not tell in what order the kernel would list them."""
    arrays = dict(zip(kernel.buffers, inputs))
    loops = (s for s in walk(kernel.original.body if kernel.original else ()) if isinstance(s, ActiveFor))
    for node in {node for loop in loops for node in loop.node.path()}:
        if node.listing and node.listing.cells in arrays:
            cells = np.reshape(list(Structure(arrays).active_cells(node)), (-1, len(node.grid.axes)))
            arrays[node.listing.cells][: len(cells)], arrays[node.listing.count][()] = cells, len(cells) + 1
