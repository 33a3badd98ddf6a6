"""Correct: an atomic picks one writer for each cell."""

import taichi as ti

ti.init()

claimed, owner = ti.field(ti.i32, 4), ti.field(ti.i32, 4)


@ti.kernel
def claim():
    for p in range(12):
        if ti.atomic_max(claimed[p % 4], 1) == 0:
            owner[p % 4] = p


claim()
