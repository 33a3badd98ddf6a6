"""`ti.simt.block`: the threads that share memory and barriers. `ti.loop_config(block_dim=...)` says how many."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

from taijax.errors import InvalidType, TaichiSyntaxError, missing_names
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, PlaceReference, element_index
from taijax.frontend.iteration import Box
from taijax.ir import nodes as ir
from taijax.ir import simt
from taijax.limits import MOST_AXES, MOST_SHARED_SCALARS
from taijax.simt import _threads
from taijax.types.compound import StructType, resolve
from taijax.types.scalar import i32


def thread_idx() -> Any:
    return _threads.index_in_block()


def global_thread_idx() -> Any:
    """The number of this iteration, from zero."""
    return _threads.global_index()


def sync() -> None:
    """Wait for all the threads of the block. Afterwards each sees what the others wrote before."""
    _threads.meet("block")
    mem_sync()


def mem_sync() -> None:
    """As on CUDA it orders the accesses of the block, and as on Vulkan not every thread need come here."""
    _threads.fence("block")


mem_fence = mem_sync


def _vote(op: str, predicate: Any) -> Any:
    sync()
    return _threads.reduced(op, _threads.truth(predicate).cast(i32), "block")


def sync_all_nonzero(predicate: Any) -> Any:
    return _vote("and", predicate)


def sync_any_nonzero(predicate: Any) -> Any:
    return _vote("or", predicate)


def sync_count_nonzero(predicate: Any) -> Any:
    return _vote("add", predicate)


class SharedArray(Box):
    """An array of which each block has one. It holds nothing until a thread writes to it."""

    _can_be_inner = True

    def __init__(self, shape: Any, dtype: Any) -> None:
        builder, loop = current("ti.simt.block.SharedArray"), _threads.parallel_loop()
        given = shape if isinstance(shape, tuple | list) else [shape]
        extents = [x.constant() if isinstance(x, Expr) else x for x in given]
        if not (0 < len(extents) < MOST_AXES and all(isinstance(x, Integral) and int(x) > 0 for x in extents)):
            raise InvalidType(f"the shape of a shared array is one or more positive integers, not {shape}")
        self.shape, self.dtype = tuple(map(int, extents)), resolve(dtype)
        if isinstance(self.dtype, StructType):
            raise InvalidType("a shared array holds scalars, vectors or matrices; give each member an array")
        if math.prod(self.shape) * self.dtype.size > MOST_SHARED_SCALARS:
            raise InvalidType(f"a shared array holds at most {MOST_SHARED_SCALARS} scalars; use a field")
        if not loop:
            raise TaichiSyntaxError("a shared array is made inside a parallel loop, for its blocks [simt.shared]")
        name, is_assigned, _ = builder.span.text[: builder.span.start].partition("=")
        name = name.strip() if is_assigned and name.strip().isidentifier() else "shared"
        self._array = simt.SharedArray(name, self.dtype, (0,) * len(self.shape), self.shape)
        loop.body.insert(0, simt.Share(self._array, span=builder.span))

    def _box(self) -> list[tuple[Any, Any]]:
        return [(0, extent) for extent in self.shape]

    def _buffers(self) -> dict[str, ir.Buffer]:
        return {"": self._array}

    def __getitem__(self, key: Any) -> PlaceReference:
        return PlaceReference(ir.Place(self._array, element_index(len(self.shape), key)))

    def __iter__(self) -> Any:
        raise TaichiSyntaxError("a loop over a shared array cannot be unrolled; use ti.ndrange")

    def __repr__(self) -> str:
        return f"<shared array of {self.dtype}, shape {self.shape}>"


__getattr__ = missing_names(
    "ti.simt.block",
    """
    exclusive_add exclusive_max exclusive_min exclusive_scan inclusive_add inclusive_max inclusive_min inclusive_scan
    radix_rank_match_atomic_or reduce reduce_add reduce_all reduce_all_add reduce_all_max reduce_all_min reduce_max
    reduce_min
    """.split(),  # noqa: SIM905
)
