"""The slot is read before the counter goes up, so two iterations can take the same one."""

import taichi as ti

ti.init()

count, kept = ti.field(ti.i32, ()), ti.field(ti.i32, 8)


@ti.kernel
def keep_odd():
    for i in range(8):
        if i % 2 == 1:
            kept[count[None]] = i  # BUG: race
            count[None] += 1  # BUG: race


keep_odd()
