"""Functions on the bits of a number."""

from typing import Any

from taijax.errors import TaichiTypeError
from taijax.frontend.expr import Expr, lower
from taijax.frontend.intrinsics import bit_cast, popcnt, select
from taijax.frontend.operand import apply
from taijax.frontend.scaling import WORDS, constant, format_of
from taijax.stdlib.perturbation import detach, graft
from taijax.types.scalar import i32, u32, u64, unsigned


def ffs(x: Any) -> Any:
    """The position of the lowest set bit, counting from one, or zero if there is none."""
    x = Expr(lower(x))
    if x.dtype.is_float:
        raise TaichiTypeError(f"ffs takes integers, not {x.type}")
    bits = x.cast(unsigned(x.dtype)).cast(u64 if x.dtype.bits == 64 else u32)
    return select(bits == 0, 0, popcnt(bits ^ (bits - 1))).cast(i32)


def fns(mask: Any, base: Any, offset: Any) -> Any:
    """The position of the `offset`-th set bit from `base` up, or down if it is negative; all ones if there is none."""
    mask, base, offset = Expr(lower(mask, u32)), Expr(lower(base, u32)), Expr(lower(offset, i32))
    found, below_base = ~u32(0), popcnt(mask & ((u32(1) << (base & 31)) - 1)).cast(i32)
    is_set = (mask >> (base & 31) & 1).cast(i32)
    rank = below_base + select(offset > 0, offset - 1, select(offset < 0, is_set + offset, 0))
    exists = (base < 32) & ((offset != 0) | (is_set == 1))
    for position in range(32):
        is_it = (mask >> position & 1 == 1) & (popcnt(mask & u32((1 << position) - 1)).cast(i32) == rank)
        found = select(exists & is_it, u32(position), found)
    return found


def frexp(x: Any) -> tuple[Any, Any]:
    """`m, e` with `x == m * 2 ** e` and the size of `m` in [0.5, 1). Zero, infinity and NaN have `e == 0`."""
    x = Expr(lower(x))
    if not x.dtype.is_float or x.ndim:
        raise TaichiTypeError(f"frexp takes a float, not {x.type}")
    info, word = format_of(x), WORDS[x.dtype]
    is_subnormal = abs(x) < constant(info.tiny, x)
    bits = bit_cast(select(is_subnormal, x * constant(2.0**info.nmant, x), x), word)
    top, half = 2 * info.maxexp - 1, info.maxexp - 2
    biased = (bits >> info.nmant & top).cast(i32)
    mantissa = bit_cast(bits & word(~(top << info.nmant)) | word(half << info.nmant), x.dtype)
    is_special = (biased == 0) | (biased == top)
    mantissa = graft(mantissa, mantissa + apply("variation", x) * detach(mantissa / x))
    return select(is_special, x, mantissa), select(is_special, 0, biased - half - select(is_subnormal, info.nmant, 0))
