"""Negative indices do not wrap. The zero that the read gives is not blamed again."""

import taichi as ti

ti.init()

x, y = ti.field(ti.i32, (4, 4)), ti.field(ti.i32, (4, 4))


@ti.func
def left_of(f: ti.template(), at):
    return f[at - ti.Vector([0, 1])]  # BUG: out-of-bounds


@ti.kernel
def ratios():
    for at in ti.grouped(x):
        left = left_of(x, at)
        y[at] = x[at] // left


x.fill(3)
ratios()
