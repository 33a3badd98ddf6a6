import taichi as ti

ti.init(fast_math=False)
M = 1
N = 1
b = ti.field(ti.i32, shape=(M, N))


@ti.kernel
def kernel():
    b[0, 0] += ti.i32(2147483645) ** 3


kernel()
assert b.to_numpy()[0, 0] == 2147483621  # It is -2147483648.
