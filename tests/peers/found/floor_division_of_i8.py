import numpy as np
import taichi as ti

ti.init(fast_math=False)
M = 1
N = 1
a = ti.field(ti.i8, shape=(M, N))


@ti.kernel
def kernel(n: ti.i32) -> ti.i8:
    v6 = a[0, 0] // ti.i8(3)
    for i, j in ti.ndrange((1, M), (n, N)):
        v7 = v6
    return v6


a.from_numpy(np.resize(np.array([-127], "int8"), (M, N)))
result = kernel(3)
assert result == -43  # It is 0.
