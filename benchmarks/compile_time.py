"""How the time to a kernel's first result grows with its length: `python benchmarks/compile_time.py [names]`.

Each kernel is written out at a usual length and at ten times that. A ratio of 10 is linear.
"""

import argparse
import importlib
import linecache
import textwrap
import time

PRELUDE = """
x, y, cell = ti.field(float, 4096), ti.field(float, 4096), ti.field(int, 4096)
many = [ti.field(float, 4096) for _ in range(min(N, 200))]
wide = ti.Vector.field(min(N, 300), float, 512)

@ti.func
def settle(v, k):
    for _ in range(cell[k] + 2):
        v = 0.5 * v + k
    return v

@ti.func
def nested(v, depth: ti.template()):
    if ti.static(depth > 0):
        v = nested(ti.sin(v) + depth, depth - 1)
    return v

@ti.kernel
def kernel():
"""


def each(line, indent=1):
    return lambda n: textwrap.indent("".join(line.format(k=k) + "\n" for k in range(n)), "    " * indent)


def in_loop(lines):
    return lambda n: "    for i in x:\n        v = x[i]\n" + lines(n) + "        y[i] = v\n"


KERNELS = {
    "arithmetic": (100, in_loop(each("v = ti.sqrt(v * v + {k}) - v / ({k} + 2)", 2))),
    "stencil": (50, in_loop(each("v += x[(i + {k}) % 4096] * {k}", 2))),
    "branches": (30, in_loop(each("if v > {k}:\n    v = v * 0.5\n    y[i] += v", 2))),
    "elif": (
        30,
        in_loop(lambda n: "        if v < 0:\n            v = 0\n" + each("elif v < {k}:\n    v = v * {k}", 2)(n)),
    ),
    "scatters": (30, in_loop(each("y[(cell[i] + {k}) % 4096] += v * {k}", 2))),
    "inner_loops": (10, in_loop(each("v = settle(v, {k})", 2))),
    "inlining": (19, in_loop(lambda n: f"        v = nested(v, {n})\n")),
    "fields": (20, in_loop(each("many[{k}][i] += v * {k}", 2))),
    "loops": (10, each("for i in x:\n    y[i] = x[i] * {k} + y[i]")),
    "serial": (50, each("y[{k}] = x[{k}] + y[({k} + 1) % 7]")),
    "wide_vector": (30, lambda n: "    for i in wide:\n        wide[i] = wide[i] * 0.5 + wide[i].sum()\n"),
}


def first_launch(ti, body, n):
    ti.init(arch=ti.cpu, offline_cache=False)
    source, file = PRELUDE + body(n), f"<kernel {time.perf_counter()}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    names = {"ti": ti, "N": n, "__name__": __name__}
    exec(compile(source, file, "exec"), names)
    start = time.perf_counter()
    names["kernel"]()
    ti.sync()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(KERNELS)}")
    parser.add_argument("--module", default="taijax", help="or taichi")
    options = parser.parse_args()
    ti = importlib.import_module(options.module)
    first_launch(ti, KERNELS["arithmetic"][1], 1)
    print("| Kernel | Length | Seconds | At ten times | Ratio |\n|---|--:|--:|--:|--:|")
    for name in options.names or KERNELS:
        n, body = KERNELS[name]
        usual, long = first_launch(ti, body, n), first_launch(ti, body, 10 * n)
        print(f"| {name} | {n} | {usual:.2f} | {long:.2f} | {long / usual:.1f} |", flush=True)


if __name__ == "__main__":
    main()
