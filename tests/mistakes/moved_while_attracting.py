"""Bodies move in the loop that reads the others' positions."""

import numpy as np
import taichi as ti

ti.init()

bodies = ti.Struct.field({"at": ti.math.vec2, "speed": ti.math.vec2}, shape=4)


@ti.func
def pull(a, b):
    return b.at - a.at


@ti.kernel
def step():
    for i in bodies:
        for j in range(4):
            bodies[i].speed += 0.1 * pull(bodies[i], bodies[j])  # BUG: race
        bodies[i].at += bodies[i].speed  # BUG: race


bodies.at.from_numpy(np.arange(8, dtype=np.float32).reshape(4, 2))
step()
