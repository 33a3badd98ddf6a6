"""Correct: one colour is written while the other is read."""

import taichi as ti

ti.init()

u = ti.field(ti.f32, (6, 6))


@ti.kernel
def smooth(colour: int):
    for i, j in ti.ndrange((1, 5), (1, 5)):
        if (i + j) % 2 == colour:
            u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


u[2, 2] = 8
smooth(1)
smooth(0)
