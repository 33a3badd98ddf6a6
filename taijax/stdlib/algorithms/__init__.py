"""`ti.algorithms`."""

from taijax.stdlib.algorithms.host import PrefixSumExecutor, parallel_sort

__all__ = ["PrefixSumExecutor", "parallel_sort"]
