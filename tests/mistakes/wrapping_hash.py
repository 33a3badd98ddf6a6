"""Correct: integers wrap. That is worth a note only if they are signed."""

import taichi as ti

ti.init()

signed, unsigned = ti.field(ti.i32, 4), ti.field(ti.u32, 4)


@ti.kernel
def mix():
    for i in signed:
        unsigned[i] = ti.u32(i + 7) * ti.u32(2654435761) << 31
        signed[i] = (i + 7) * 1103515245  # NOTE: overflow


mix()
