"""Packing the chosen elements of an array, or its runs of equal keys, into the front of another, in a kernel."""

from functools import partial
from typing import Any

from taijax.errors import user_facing
from taijax.frontend.functions import Func
from taijax.stdlib.algorithms import arguments
from taijax.stdlib.algorithms.blocks import block_bounds, block_count, scan_blocks
from taijax.types.scalar import i32, u32


@user_facing
def select(arr: Any, flags: Any, out: Any, num_out: Any, scratch: Any, n: Any, log256_max_n: int) -> None:
    """Of the first `n` elements of `arr`, copy those whose flag is not zero to the front of `out`, in order.

    Their number goes to `num_out[0]`. They may be of any type. `scratch` holds `select_scratch_slots(n)` of `u32`.
    """
    arguments.require_top_level("select")
    arguments.require_capacity(log256_max_n)
    arguments.require_elements(arguments.element_type("arr", arr), out=out)
    arguments.require_integers(flags=flags, num_out=num_out)
    arguments.require_elements(u32, scratch=scratch)
    for name, source in ("arr", arr), ("flags", flags):
        arguments.require_distinct(**{name: source}, out=out, scratch=scratch)
    _select(arr, flags, out, num_out, scratch, arguments.count(n))


@user_facing
def reduce_by_key_add(
    keys_in: Any,
    values_in: Any,
    keys_out: Any,
    values_out: Any,
    num_runs: Any,
    scratch: Any,
    n: Any,
    value_dtype: object,
    log256_max_n: int,
) -> None:
    """For each run of equal neighbours in the first `n` keys, write its key and the sum of its values.

    The number of runs goes to `num_runs[0]`. Each NaN is a run of its own.
    `scratch` holds `reduce_by_key_scratch_slots(n)` of `u32`.
    """
    arguments.require_top_level("reduce_by_key_add")
    arguments.require_capacity(log256_max_n)
    key_dtype = arguments.number_type("the type of keys_in", arguments.element_type("keys_in", keys_in))
    value_dtype = arguments.number_type("value_dtype", value_dtype)
    arguments.require_elements(key_dtype, keys_out=keys_out)
    arguments.require_elements(value_dtype, values_in=values_in, values_out=values_out)
    arguments.require_integers(num_runs=num_runs)
    arguments.require_elements(u32, scratch=scratch)
    for name, source in ("keys_in", keys_in), ("values_in", values_in):
        arguments.require_distinct(**{name: source}, keys_out=keys_out, values_out=values_out, scratch=scratch)
    _sum_runs(keys_in, values_in, keys_out, values_out, num_runs, scratch, arguments.count(n))


def select_scratch_slots(n: Any) -> Any:
    """The length of the scratch for `select` on up to `n` elements."""
    return block_count(n)


def reduce_by_key_scratch_slots(n: Any) -> Any:
    """The length of the scratch for `reduce_by_key_add` on up to `n` elements."""
    return block_count(n)


@Func
def _select(arr: Any, flags: Any, out: Any, num_out: Any, scratch: Any, n: Any) -> None:
    chosen = scan_blocks("add", partial(_is_flagged, flags), i32, scratch, n)
    for block in range(block_count(n)):
        place = scratch[block].cast(i32)
        for i in range(*block_bounds(block, n)):
            if _is_flagged(flags, i):
                out[place] = arr[i]
                place += 1
    num_out[0] = chosen


def _is_flagged(flags: Any, i: Any) -> Any:
    return flags[i] != 0


@Func
def _sum_runs(keys: Any, values: Any, keys_out: Any, sums: Any, num_runs: Any, scratch: Any, n: Any) -> None:
    runs = scan_blocks("add", partial(_starts_run, keys), i32, scratch, n)
    for run in range(runs):
        sums[run] = 0
    for block in range(block_count(n)):
        run = scratch[block].cast(i32) - 1
        for i in range(*block_bounds(block, n)):
            if _starts_run(keys, i):
                run += 1
                keys_out[run] = keys[i]
            sums[run] += values[i]
    num_runs[0] = runs


@Func
def _starts_run(keys: Any, i: Any) -> Any:
    return i == 0 or keys[i] != keys[i - 1]
