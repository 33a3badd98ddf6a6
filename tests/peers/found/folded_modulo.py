import numpy as np
import taichi as ti

ti.init(fast_math=False)
N = 1
ints = np.zeros((N,), "int64")


@ti.func
def f1(p2):
    return p2 % 15


@ti.kernel
def kernel(ints: ti.types.ndarray(ti.i64, 1)):
    i = 0
    v12 = f1(ti.Matrix([[-7, 1], [1, 1]])).trace()
    ints[i] += v12


kernel(ints)
assert ints[0] == 9  # It is -6.
