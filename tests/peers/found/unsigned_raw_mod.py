import numpy as np
import taichi as ti

ti.init(fast_math=False)
N = 1
b = ti.field(ti.u32, shape=(N,))


@ti.kernel
def kernel():
    i = 0
    v6, b[i] = (1, ti.raw_mod(b[i], 3))


b.from_numpy(np.resize(np.array([4294967293], "uint32"), (N,)))
kernel()
assert b.to_numpy()[0] == 1  # It is 0.
