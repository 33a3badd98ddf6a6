import taichi as ti

ti.init(fast_math=False)
M = 1
N = 1
a = ti.field(ti.types.matrix(2, 2, ti.i32), shape=(M, N))
loss = ti.field(ti.f32, (), needs_grad=True)


@ti.kernel
def kernel():
    for i, j in a:
        v2 = ti.cast(a[0, 0], ti.f32)
        v2[ti.cast(v2[1, 0], ti.i32), 0] *= 1


with ti.ad.Tape(loss):
    kernel()
# in or after this launch, the process was killed by SIGABRT
