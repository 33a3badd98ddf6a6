"""Correct: a float divided by zero is an infinity. Only its first line gets a note."""

import taichi as ti

ti.init()

hit = ti.field(ti.f32, 3)


@ti.kernel
def cast_rays():
    for i in hit:
        inverse = 1.0 / i  # NOTE: infinity
        far = 2 * inverse
        hit[i] = ti.min(far, 10)


cast_rays()
