"""A search for something that is not there."""

import taichi as ti

ti.init()

x = ti.field(ti.i32, 6)


@ti.kernel
def first_set() -> int:
    at = 0
    while True:
        if x[at] != 0:  # BUG: out-of-bounds
            break
        at += 1
    return at


first_set()
