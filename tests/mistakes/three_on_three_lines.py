"""Each faulty line is listed, and once."""

import taichi as ti

ti.init()

x = ti.field(ti.i32, 4)


@ti.kernel
def last_one(shift: int):
    for i in x:
        if i == 3:
            x[i] = 1 >> shift  # BUG: invalid-shift
            x[i] += i % (i - 3)  # BUG: division-by-zero
            x[i + 1] = 5  # BUG: out-of-bounds


for _ in range(3):
    last_one(-1)
