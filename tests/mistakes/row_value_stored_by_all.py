"""Correct: each iteration of a row stores the same value, and only then reads it."""

import taichi as ti

ti.init()

scale, out = ti.field(ti.f32, 3), ti.field(ti.f32, (3, 4))


@ti.kernel
def fill():
    for i, j in out:
        scale[i] = i + 0.5
        out[i, j] = scale[i] * j


fill()
