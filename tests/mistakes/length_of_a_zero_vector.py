"""Correct, but the slope of a square root at zero is infinite."""

import taichi as ti

ti.init()

x, loss = ti.Vector.field(2, ti.f32, 3, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)


@ti.kernel
def measure():
    for i in x:
        squared = x[i].dot(x[i])
        length = ti.sqrt(squared)  # NOTE: infinity in a gradient
        loss[None] += 2 * length


x[1] = [3, 4]
with ti.ad.Tape(loss):
    measure()
