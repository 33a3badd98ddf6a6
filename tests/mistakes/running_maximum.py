"""Each iteration compares with the best so far, and overwrites it."""

import numpy as np
import taichi as ti

ti.init()

x = ti.field(ti.f32, 8)


@ti.kernel
def largest() -> ti.f32:
    best = 0.0
    for i in x:
        best = ti.max(best, x[i])  # BUG: race
    return best


x.from_numpy(np.arange(8, dtype=np.float32))
largest()
