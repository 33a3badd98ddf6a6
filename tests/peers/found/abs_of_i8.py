import taichi as ti

ti.init(fast_math=False)
N = 1
b = ti.field(ti.i8, shape=(N,))
c = ti.field(ti.i8, shape=(N,))


@ti.func
def f5(p6):
    return abs(p6)


@ti.kernel
def kernel():
    i = 0
    c[i] = f5(b[i])


kernel()
# in or after this launch, the process was killed by SIGABRT
