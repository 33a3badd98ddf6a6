"""`ti.profiler`: how long each launch took, under `ti.init(kernel_profiler=True)`."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from taijax.errors import TaichiValueError, user_facing
from taijax.runtime import notices, program
from taijax.runtime.timing import Record

__all__ = [
    "CuptiMetric",
    "clear_kernel_profiler_info",
    "clear_scoped_profiler_info",
    "collect_kernel_profiler_metrics",
    "get_kernel_profiler_total_time",
    "get_predefined_cupti_metrics",
    "print_kernel_profiler_info",
    "print_memory_profiler_info",
    "print_scoped_profiler_info",
    "query_kernel_profiler_info",
    "set_kernel_profiler_metrics",
    "set_kernel_profiler_toolkit",
]

_CUPTI_SUITES = ("global_access", "shared_access", "atomic_access", "cache_hit_rate", "device_utilization")


@dataclass(frozen=True)
class KernelProfilerQueryResult:
    """Times are in milliseconds."""

    counter: int = 0
    min: float = 0.0
    max: float = 0.0
    avg: float = 0.0


def _records() -> list[Record] | None:
    """`None`, with a notice, if the profiler is off."""
    if timer := program.current().timer:
        return timer.records
    notices.warn("the kernel profiler is off; turn it on with ti.init(kernel_profiler=True)")
    return None


def _summary(times: Sequence[float]) -> KernelProfilerQueryResult:
    if not times:
        return KernelProfilerQueryResult()
    return KernelProfilerQueryResult(len(times), min(times), max(times), math.fsum(times) / len(times))


def _total_seconds(records: Iterable[Record]) -> float:
    return math.fsum(record.milliseconds for record in records) / 1000


def query_kernel_profiler_info(name: str) -> KernelProfilerQueryResult | None:
    """Of the launches of the kernels with this name. Their gradients' end in `_reverse_grad` or `_forward_grad`."""
    if (records := _records()) is None:
        return None
    return _summary([record.milliseconds for record in records if record.name == name])


def get_kernel_profiler_total_time() -> float:
    """In seconds."""
    return _total_seconds(_records() or ())


def clear_kernel_profiler_info() -> None:
    if records := _records():
        records.clear()


@user_facing
def print_kernel_profiler_info(mode: str = "count") -> None:
    """A line for each kernel, the costliest first; or with the mode "trace", one for each launch."""
    if (records := _records()) is None:
        return
    if mode not in ("count", "trace"):
        raise TaichiValueError(f"the mode is 'count' or 'trace', not {mode!r}")
    title = f"Kernel Profiler({mode}, default) @ {program.current().config.arch.name.upper()}"
    (_print_counts if mode == "count" else _print_trace)(title, records)


def _print_counts(title: str, records: list[Record]) -> None:
    by_name = defaultdict(list)
    for name, milliseconds in records:
        by_name[name].append(milliseconds)
    total, rows = _total_seconds(records), []
    for name, times in sorted(by_name.items(), key=lambda item: sum(item[1]), reverse=True):
        seconds, each = sum(times) / 1000, _summary(times)
        share = f"{seconds / total if total else 0:7.2%} {seconds:7.3f} s {each.counter:6d}x"
        rows.append(f"[{share} |{each.min:9.3f} {each.avg:9.3f} {each.max:9.3f} ms] {name}")
    columns = "[      %     total   count |      min       avg       max   ] Kernel name"
    _print_table(
        title, columns, rows, f"[100.00%] Total execution time: {total:7.3f} s   number of results: {len(rows)}"
    )


def _print_trace(title: str, records: list[Record]) -> None:
    """As in Taichi, a launch's start is the sum of the times before it."""
    start, rows = 0.0, []
    for name, milliseconds in records:
        rows.append(f"[{start:9.3f} ms |{milliseconds:9.3f} ms ] {name}")
        start += milliseconds
    _print_table(title, "[  start.time | kernel.time ] Kernel name", rows, f"Number of records:  {len(rows)}")


def _print_table(title: str, columns: str, rows: list[str], summary: str) -> None:
    thick, thin = (mark * max(len(title), len(columns)) for mark in "=-")
    print(thick, title, thick, columns, thin, *rows, thin, summary, thick, sep="\n")


def print_memory_profiler_info() -> None:
    """The bytes in the elements of each field, the largest first. Ndarrays and a backend's own memory are left out."""
    memories = [field.memory for field in list(program.current().fields.values())]
    sizes = {x: math.prod(x.shape) * x.element.size * x.element.dtype.numpy.itemsize for x in memories}
    memories.sort(key=sizes.__getitem__, reverse=True)
    rows = [f"[{sizes[x]:15,d} ] {x.name} ({x.element}, of shape {x.shape})" for x in memories]
    _print_table("Memory Profiler", "[          bytes ] Field", rows, f"Total: {sum(sizes.values()):,d} bytes")


# What measures Taichi's compiler or reads NVIDIA's counters. Programs that ask for it run, and get no numbers.


def print_scoped_profiler_info() -> None:
    notices.warn("taijax does not time its own compiler; it is Python, so cProfile can")


def clear_scoped_profiler_info() -> None:
    """There is nothing to clear."""


def set_kernel_profiler_toolkit(toolkit_name: str = "default") -> bool:
    """Whether that toolkit is now in use. There is only the default."""
    if _records() is None:
        return False
    if toolkit_name != "default":
        notices.warn(f"the profiler has no toolkit {toolkit_name!r}, and keeps the default")
    return toolkit_name == "default"


@dataclass
class CuptiMetric:
    """It is never collected."""

    name: str = ""
    header: str = "unnamed_header"
    val_format: str = "     {:8.0f} "
    scale: float = 1.0


def get_predefined_cupti_metrics(name: str = "") -> list[CuptiMetric] | None:
    """Each of Taichi's suites is empty here."""
    if name in _CUPTI_SUITES:
        return []
    notices.warn(f"the suites of metrics are {', '.join(_CUPTI_SUITES)}, not {name!r}")
    return None


def set_kernel_profiler_metrics(metric_list: Sequence[CuptiMetric] = ()) -> None:
    """As in Taichi on a CPU, this only clears the records."""
    clear_kernel_profiler_info()


@contextmanager
def collect_kernel_profiler_metrics(metric_list: Sequence[CuptiMetric] = ()) -> Iterator[None]:
    """The records are cleared on entry and on exit, as in Taichi, so print them inside the block."""
    set_kernel_profiler_metrics(metric_list)
    yield
    set_kernel_profiler_metrics()
