"""A stable sort in a kernel: a counting sort on each byte of the keys, from the lowest up."""

from numbers import Integral
from typing import Any

from taijax.errors import TaichiTypeError, TaichiValueError, user_facing
from taijax.frontend.builder import current
from taijax.frontend.expr import declare, lower
from taijax.frontend.functions import Func
from taijax.frontend.intrinsics import atomic_add, bit_cast, loop_config, select, static
from taijax.frontend.iteration import Box
from taijax.stdlib.algorithms import arguments
from taijax.stdlib.algorithms.blocks import BLOCK, block_bounds, block_count
from taijax.types.scalar import i32, i64, u32

_DIGIT_BITS = 8
_DIGITS = 1 << _DIGIT_BITS


@user_facing
def sort(
    keys: Any,
    tmp_keys: Any,
    values: Any,
    tmp_values: Any,
    scratch: Any,
    n: Any,
    key_dtype: object,
    has_values: bool,
    end_bit: int,
    log256_max_n: int,
) -> None:
    """Sort the first `n[None]` keys in place by their low `end_bit` bits, and the values with them if `has_values`.

    Equal keys keep their order. Floats go by their bits: -0.0 comes before 0.0, and a NaN goes to the end that its
    sign names. The `tmp_` arrays are overwritten, and `scratch` holds `sort_scratch_slots(n)` of `u32`.
    `end_bit` is a multiple of 8, and each 8 cost one pass over the arrays.
    """
    arguments.require_top_level("sort")
    arguments.require_capacity(log256_max_n)
    kind = arguments.number_type("key_dtype", key_dtype)
    arguments.require_elements(kind, keys=keys, tmp_keys=tmp_keys)
    arguments.require_elements(u32, scratch=scratch)
    carried = {"values": values, "tmp_values": tmp_values} if has_values else {}
    if carried:
        arguments.require_elements(arguments.element_type("values", values), tmp_values=tmp_values)
    arguments.require_distinct(keys=keys, tmp_keys=tmp_keys, scratch=scratch, **carried)
    if not isinstance(end_bit, Integral) or end_bit not in range(_DIGIT_BITS, kind.bits + 1, _DIGIT_BITS):
        raise TaichiValueError(f"end_bit must be a compile-time multiple of 8 from 8 to {kind.bits}, not {end_bit!r}")
    if not isinstance(n, Box) or n._box():
        raise TaichiTypeError(f"sort takes n as a field or an ndarray of shape (), not {n!r}")
    count = arguments.count(n[None])
    pairs = [(keys, tmp_keys), (values, tmp_values)] if carried else [(keys, tmp_keys)]
    shift = declare("shift", lower(0, i32))
    with current().outermost_loop(lambda: lower(shift < end_bit)):  # Unrolled, each pass would be compiled anew.
        _find_places(keys, scratch, count, shift)
        _move(keys, pairs, scratch, count, shift)
        shift.store(shift + _DIGIT_BITS)


@user_facing
def sort_scratch_slots(n: Any, log256_max_n: int | None = None) -> Any:
    """The length of the scratch for a sort of up to `n` keys."""
    if log256_max_n is not None:
        arguments.require_capacity(log256_max_n)
    return (block_count(n) + 1) * _DIGITS


@Func
def _find_places(keys: Any, table: Any, n: Any, shift: Any) -> None:
    """Fill a table with a column for each digit.

    A block's row says how many keys in earlier blocks have that digit, and a last row how many have a lower one.
    """
    blocks = block_count(n)
    for slot in range(blocks * _DIGITS):
        table[slot] = 0
    for i in range(n):
        table[i // BLOCK * _DIGITS + _digit(keys[i], shift)] += 1
    for digit in range(_DIGITS):
        earlier = u32(0)
        for block in range(blocks):
            slot = block * _DIGITS + digit
            table[slot], earlier = earlier, earlier + table[slot]
        table[blocks * _DIGITS + digit] = earlier
    below = u32(0)
    loop_config(serialize=True)
    for slot in range(blocks * _DIGITS, (blocks + 1) * _DIGITS):
        table[slot], below = below, below + table[slot]


@Func
def _move(keys: Any, pairs: list[tuple[Any, Any]], table: Any, n: Any, shift: Any) -> None:
    """Order each array into its spare, and copy it back. No two blocks count in one row, so ties keep their order."""
    blocks = block_count(n)
    for block in range(blocks):
        for i in range(*block_bounds(block, n)):
            digit = _digit(keys[i], shift)
            place = table[blocks * _DIGITS + digit] + atomic_add(table[block * _DIGITS + digit], 1)
            for array, spare in static(pairs):
                spare[place] = array[i]
    for i in range(n):
        for array, spare in static(pairs):
            array[i] = spare[i]


def _digit(key: Any, shift: Any) -> Any:
    """A digit of the unsigned integer that sorts as the key does."""
    signed = i32 if key.dtype.bits == 32 else i64
    bits = bit_cast(key, signed)
    if key.dtype.is_signed:
        flipped = bits ^ signed(signed.lowest)
        bits = select(bits < 0, ~bits, flipped) if key.dtype.is_float else flipped
    return ((bits >> shift) & (_DIGITS - 1)).cast(i32)
