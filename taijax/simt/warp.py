"""`ti.simt.warp`: CUDA's votes and shuffles. A `mask` has a bit for each lane that takes part, and all those must."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, declare, lower
from taijax.frontend.operand import apply
from taijax.ir import nodes as ir
from taijax.ir.simt import WARP
from taijax.simt import _threads
from taijax.simt._threads import integer, lane, shuffled, shuffled_from, truth, votes
from taijax.types.scalar import ScalarType, f32, i32, u32


def _met(mask: Any) -> Expr:
    _threads.meet("warp", named := integer(mask, u32))
    return named


def sync(mask: Any) -> None:
    """Wait for the lanes in the mask. Afterwards each sees what the others wrote before."""
    _threads.fence("warp", _met(mask))


def active_mask() -> Any:
    """The lanes that are here together."""
    return votes(True)


def ballot(predicate: Any) -> Any:
    """Those of them for which the predicate holds. As in Taichi it is an i32, so lane 31 is the sign."""
    return votes(predicate).cast(i32)


def any_nonzero(mask: Any, predicate: Any) -> Any:
    return (_met(mask) & votes(predicate) != 0).cast(i32)


def all_nonzero(mask: Any, predicate: Any) -> Any:
    return (_met(mask) & votes(truth(predicate) == 0) == 0).cast(i32)


def unique(mask: Any, predicate: Any) -> Any:
    """Whether the predicate holds in all the lanes or in none."""
    return all_nonzero(mask, predicate) | (any_nonzero(mask, predicate) ^ i32(1))


def match_any(mask: Any, value: Any) -> Any:
    """The lanes whose value, as an i32, equals this one's."""
    builder, named, own = current(), _met(mask), integer(value, i32)
    matches, other = declare("matches", lower(0, u32)), ir.Index(i32, "lane")
    with builder.setting(block=builder.emit(ir.For, (other,), ((lower(0, i32), lower(WARP, i32)),), [], False).body):
        matches.atomic("or", (shuffled(own, Expr(other)) == own).cast(u32) << Expr(other).cast(u32))
    return matches & named & active_mask()


def match_all(mask: Any, val: Any) -> Any:
    """The mask if all its lanes have the same value, and otherwise zero."""
    named = integer(mask, u32)
    return apply("select", match_any(named, val) == named & active_mask(), named, u32(0))


def _shuffle(dtype: ScalarType, source: Callable[[Any], Any]) -> Callable[[Any, Any, Any], Any]:
    def shuffle(mask: Any, val: Any, offset: Any) -> Any:
        _met(mask)
        return shuffled_from(Expr(lower(val, dtype)), source(integer(offset, i32) & i32(WARP - 1)))

    return shuffle


shfl_sync_i32, shfl_sync_f32 = (_shuffle(dtype, lambda offset: offset) for dtype in (i32, f32))
shfl_up_i32, shfl_up_f32 = (_shuffle(dtype, lambda offset: lane() - offset) for dtype in (i32, f32))
shfl_down_i32, shfl_down_f32 = (_shuffle(dtype, lambda offset: lane() + offset) for dtype in (i32, f32))
shfl_xor_i32, shfl_xor_f32 = (_shuffle(dtype, lambda offset: lane() ^ offset) for dtype in (i32, f32))
