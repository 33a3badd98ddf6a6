"""`*=` is a read and a store, unlike `+=`."""

import taichi as ti

ti.init()

product = ti.field(ti.i32, ())


@ti.kernel
def factorial(n: int):
    for i in range(1, n + 1):
        product[None] *= i  # BUG: race


product[None] = 1
factorial(5)
