"""Correct: a whole struct is read, but not for the member that is written."""

import numpy as np
import taichi as ti

ti.init()

bodies = ti.Struct.field({"at": ti.math.vec2, "force": ti.math.vec2}, shape=4)


@ti.func
def pull(a, b):
    return b.at - a.at


@ti.kernel
def attract():
    for i in bodies:
        for j in range(4):
            bodies[i].force += pull(bodies[i], bodies[j])


bodies.at.from_numpy(np.arange(8, dtype=np.float32).reshape(4, 2))
attract()
