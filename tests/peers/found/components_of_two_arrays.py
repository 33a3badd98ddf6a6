import numpy as np
import taichi as ti

ti.init(fast_math=False)
N = 1
a = np.resize(np.array([3], "int32"), (N, 2, 2))
c = np.resize(np.array([5], "int64"), (N, 2, 2))


@ti.kernel
def kernel(
    n: ti.i32,
    a: ti.types.ndarray(ti.types.matrix(2, 2, ti.i32), 1),
    c: ti.types.ndarray(ti.types.matrix(2, 2, ti.i64), 1),
):
    i = 0
    if ti.i32(1) & 3:
        a[i][1, 1] ^= c[i][1, 0]
    c[i][0, n % 2] = 1


kernel(3, a, c)
# Taichi raises RuntimeError: [alias_analysis.cpp:alias_analysis@77] Assertion failure: origin1->is<GlobalTempor...
