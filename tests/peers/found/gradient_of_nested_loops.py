import taichi as ti

ti.init(fast_math=False)
N = 1
Pair = ti.types.struct(p=ti.f64, q=ti.i32)
a = ti.field(ti.f64, shape=(N,), needs_grad=True)
c = Pair.field(shape=(N,))
loss = ti.field(ti.f64, (), needs_grad=True)


@ti.kernel
def kernel():
    for i in a:
        v4 = Pair(1, 1)
        for k5 in range(1, 2):
            for k7, k8 in ti.ndrange(3, (1, c[0].q)):
                loss[None] += 1
        for k9 in range(1, 3):
            v4.p += 1


with ti.ad.Tape(loss):
    kernel()
# Taichi raises RuntimeError: [verify.cpp:basic_verify@56] IR broken: stmt RangeForStmt 1278 cannot have operand...
