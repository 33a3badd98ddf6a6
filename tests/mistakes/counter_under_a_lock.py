"""Correct: plain reads and stores, by whoever holds the lock."""

import taichi as ti

ti.init()

lock, total = ti.field(ti.i32, 2), ti.field(ti.i32, 2)


@ti.kernel
def count():
    for i in range(8):
        is_done = False
        while not is_done:
            if ti.atomic_or(lock[i % 2], 1) == 0:
                total[i % 2] = total[i % 2] + i
                ti.atomic_and(lock[i % 2], 0)
                is_done = True


count()
assert total.to_numpy().tolist() == [12, 16]
