"""`ti.random`, as a hash of the seed, the launch, the loop, the iteration and a count of its draws.

It is ordinary integer arithmetic in the IR, so every engine and schedule gives the same draws.
"""

from __future__ import annotations

from typing import Any

from taijax.frontend.builder import Builder, current
from taijax.frontend.expr import Expr, declare, lower
from taijax.ir import nodes as ir
from taijax.types.compound import resolve_scalar
from taijax.types.scalar import u1, u32, u64

_GOLDEN = 0x9E3779B9  # Odd, so that adding it visits every u32.
_DIGITS = {16: 11, 32: 24, 64: 53}


def _mix(x: Any) -> Any:
    """A bijection in which each bit affects all others: MurmurHash3's finaliser."""
    x = (x ^ (x >> 16)) * u32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * u32(0xC2B2AE35)
    return x ^ (x >> 16)


def _open_stream(builder: Builder) -> tuple[Expr, Expr]:
    """Declare a counter and a key at the start of the enclosing iteration, or of the kernel."""
    loop = builder.parallel_loop
    builder.seed = builder.seed or (ir.Argument(u32, "seed"), ir.Argument(u32, "launch"))
    prologue: ir.Block = []
    with builder.setting(block=prologue):
        start, key = u32(_GOLDEN), u32(len(builder.random_streams))
        trips = [count.value for count in builder.trip_counts] if loop else []
        for word in (*builder.seed, *trips, *(loop.indices if loop else ())):
            start = _mix((start ^ key) + Expr(word).cast(u32))
            key = _mix(key + start)
        counter = declare("draws", lower(start))
    (loop.body if loop else builder.body)[:0] = prologue
    return counter, key


def _draw() -> Any:
    builder = current("ti.random")
    if builder.parallel_loop not in builder.random_streams:
        builder.random_streams[builder.parallel_loop] = _open_stream(builder)
    counter, key = builder.random_streams[builder.parallel_loop]
    return _mix(_mix(counter.atomic("add", u32(_GOLDEN))) ^ key)


def random(dtype: object = float) -> Any:
    """A float in [0, 1), or any value of an integer type."""
    target = resolve_scalar(dtype)
    bits = (_draw().cast(u64) << 32) | _draw() if target.bits == 64 else _draw()
    if not target.is_float:
        return (bits & 1 if target is u1 else bits).cast(target)
    digits = _DIGITS[target.bits]
    return (bits >> (bits.dtype.bits - digits)).cast(target) * target(2.0**-digits)
