"""The length is read before the list grows, so two iterations can take the same place."""

import taichi as ti

ti.init()

found = ti.field(ti.i32)
ti.root.dynamic(ti.i, 8).place(found)


@ti.kernel
def collect():
    for i in range(4):
        found[found.length()] = i  # BUG: race


collect()
