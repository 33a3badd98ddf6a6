"""`ti.select` evaluates both alternatives."""

import taichi as ti

ti.init()

total, count, mean = (ti.field(ti.i32, 4) for _ in range(3))


@ti.kernel
def means():
    for b in mean:
        mean[b] = ti.select(count[b] > 0, total[b] // count[b], 0)  # BUG: division-by-zero


means()
