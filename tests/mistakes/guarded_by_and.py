"""Correct: `and`, `or` and `if ... else` evaluate only what they need."""

import taichi as ti

ti.init()

x, y = ti.field(ti.i32, 6), ti.field(ti.i32, 6)


@ti.kernel
def compare():
    for i in x:
        if i + 1 < 6 and x[i + 1] > 0:
            y[i] = 12 // x[i] if x[i] != 0 else 0


x[3] = x[4] = 2
compare()
