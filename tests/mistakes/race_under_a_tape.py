"""Mistakes are found in launches that are differentiated too."""

import numpy as np
import taichi as ti

ti.init()

x, loss = ti.field(ti.f32, 4, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)


@ti.kernel
def measure():
    for i in x:
        loss[None] = x[i] * x[i + 1]  # BUG: race, out-of-bounds


x.from_numpy(np.arange(4, dtype=np.float32))
with ti.ad.Tape(loss):
    measure()
