"""Correct: a loop has finished before the next starts, and an inner loop runs in order."""

import taichi as ti

ti.init()

x, y = ti.field(ti.f32, (4, 4), offset=(-2, -2)), ti.field(ti.f32, (4, 4), offset=(-2, -2))


@ti.kernel
def step():
    for i, j in x:
        y[i, j] = x[-1 - i, j] + i
    for i in range(-2, 2):
        for j in range(-1, 2):
            x[i, j] = x[i, j - 1] + y[-1 - i, j]


step()
