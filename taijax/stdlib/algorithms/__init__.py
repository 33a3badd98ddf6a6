"""`ti.algorithms`: two for Python scope, and Quadrants' for the top level of a kernel."""

from taijax.stdlib.algorithms.compaction import (
    reduce_by_key_add,
    reduce_by_key_scratch_slots,
    select,
    select_scratch_slots,
)
from taijax.stdlib.algorithms.host import PrefixSumExecutor, parallel_sort
from taijax.stdlib.algorithms.radix import sort, sort_scratch_slots
from taijax.stdlib.algorithms.scan import (
    exclusive_scan_add,
    exclusive_scan_max,
    exclusive_scan_min,
    exclusive_scan_scratch_slots,
    reduce_add,
    reduce_max,
    reduce_min,
    reduce_scratch_slots,
)

__all__ = [
    "PrefixSumExecutor",
    "exclusive_scan_add",
    "exclusive_scan_max",
    "exclusive_scan_min",
    "exclusive_scan_scratch_slots",
    "parallel_sort",
    "reduce_add",
    "reduce_by_key_add",
    "reduce_by_key_scratch_slots",
    "reduce_max",
    "reduce_min",
    "reduce_scratch_slots",
    "select",
    "select_scratch_slots",
    "sort",
    "sort_scratch_slots",
]
