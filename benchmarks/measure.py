"""One measurement, which compare.py runs in a process of its own: a workload at one size on one implementation."""

import importlib
import json
import math
import resource
import runpy
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from peers.inputs import INPUTS

SIZES = ("small", "awkward", "large", "gpu")
CHECK_AFTER_STEPS = 2


def size_in(sizes: dict[str, int], size: str) -> int:
    if size != "awkward":
        return sizes[size]
    # A prime is a multiple of no tile, vector width or thread count.
    return next(n for n in range(sizes["large"] // 2, 1, -1) if all(n % d for d in range(2, math.isqrt(n) + 1)))


def peak_megabytes() -> float:
    if sys.platform == "linux":  # where ru_maxrss starts from the parent's
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def is_port(module: str) -> bool:
    """Whether it has workloads of its own in peers/, for want of Taichi's language."""
    return (Path(__file__).parent / "peers" / f"{module}_workloads.py").exists()


def start(module: str, arch: str, cache: str | None):
    """Import and initialise an implementation. Returns how to build a workload on it, and how to wait for it."""
    if is_port(module):
        ports = importlib.import_module(f"peers.{module}_workloads")
        return lambda name, _, n: getattr(ports, name)(*INPUTS[name](n)), lambda: None
    ti = importlib.import_module(module)
    caching = {"offline_cache": True, "offline_cache_file_path": cache} if cache else {"offline_cache": False}
    ti.init(arch=getattr(ti, arch), enable_fallback=False, **caching)
    return lambda _, build, n: build(ti, n), ti.sync


def measure(suite: str, module: str, name: str, size: str, arch: str, seconds: float, cache: str | None, out: str):
    build, sizes = runpy.run_path(suite)["WORKLOADS"][name]
    n = size_in(sizes, size)
    make, sync = start(module, arch, cache)
    bare = peak_megabytes()

    began = time.perf_counter()
    step, result = make(name, build, n)

    def timed_step() -> float:
        before = time.perf_counter()
        step()
        sync()
        return time.perf_counter() - before

    timed_step()
    first = time.perf_counter() - began
    for _ in range(CHECK_AFTER_STEPS - 1):
        timed_step()
    np.save(Path(out, "answer.npy"), result())

    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        times.append(timed_step())
    figures = {"first": first, "steady": statistics.median(times), "megabytes": peak_megabytes() - bare}
    Path(out, "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    measure(**json.loads(sys.argv[1]))
