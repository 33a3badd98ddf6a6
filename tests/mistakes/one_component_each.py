"""Correct: iterations share an element, but no scalar of it."""

import taichi as ti

ti.init()

v = ti.Vector.field(3, ti.f32, 4)


@ti.kernel
def spread():
    for i, c in ti.ndrange(4, 2):
        neighbour = v[(i + 1) % 4]
        v[i][c] = neighbour.z + c


v.fill(2)
spread()
