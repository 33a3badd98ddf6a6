"""A vector of three, indexed by a remainder of four."""

import taichi as ti

ti.init()

out = ti.field(ti.f32, 8)


@ti.kernel
def pick():
    for i in out:
        weights = ti.Vector([0.25, 0.5, 0.25])
        out[i] = weights[i % 4]  # BUG: out-of-bounds


pick()
