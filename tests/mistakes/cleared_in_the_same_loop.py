"""A bin is cleared by one iteration while others add to it."""

import taichi as ti

ti.init()

bins = ti.field(ti.i32, 4)


@ti.kernel
def histogram():
    for i in range(16):
        if i < 4:
            bins[i] = 0  # BUG: race
        bins[(i + 1) % 4] += 1  # BUG: race


histogram()
