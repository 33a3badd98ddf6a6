"""Correct: the loop runs in order."""

import taichi as ti

ti.init()

x = ti.field(ti.i32, 8)


@ti.kernel
def scan():
    ti.loop_config(serialize=True)
    for i in range(1, 8):
        x[i] += x[i - 1]


x.fill(1)
scan()
assert x[7] == 8
