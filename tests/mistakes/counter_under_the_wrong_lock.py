"""Each half of the iterations takes its own lock on one total."""

import taichi as ti

ti.init()

lock, total = ti.field(ti.i32, 2), ti.field(ti.i32, ())


@ti.kernel
def count():
    for i in range(8):
        while ti.atomic_or(lock[i % 2], 1) == 1:
            pass
        total[None] = total[None] + i  # BUG: race
        lock[i % 2] = 0


count()
