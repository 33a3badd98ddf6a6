import taichi as ti

ti.init()
x, y = ti.field(ti.i32, 128), ti.field(ti.i32, 128)


@ti.kernel
def histogram():
    ti.loop_config(block_dim=64)
    for i in x:
        bins = ti.simt.block.SharedArray(4, ti.i32)
        bins[i % 4] += 1  # BUG: unwritten
        ti.simt.block.sync()


@ti.kernel
def guarded():
    ti.loop_config(block_dim=64)
    for i in x:
        if i < 100:
            ti.simt.block.sync()  # BUG: divergent-barrier
            x[i] = ti.simt.warp.shfl_down_i32(0xFFFFFFFF, i, 1)  # BUG: divergent-warp


@ti.kernel
def across_blocks():
    ti.loop_config(block_dim=64)
    for i in x:
        y[i] = i + 1  # BUG: race
        ti.simt.block.sync()
        x[i] = y[127 - i]  # BUG: race


@ti.kernel
def after_a_shuffle():
    for i in range(2):
        pad = ti.simt.block.SharedArray(1, ti.i32)
        pad[0] = 3
        ti.simt.block.sync()
        seen = ti.simt.subgroup.shuffle(pad[0], 1)  # BUG: race
        if i == 0:
            pad[0] = seen + 1  # BUG: race


@ti.kernel
def half_warps():
    for i in range(32):
        pad = ti.simt.block.SharedArray((2, 32), ti.i32)
        pad[0, i] = i
        pad[1, i] = i  # BUG: race
        ti.simt.warp.sync(ti.u32(0xFFFF) << (i & 16))
        x[i] = pad[0, i ^ 8]
        y[i] = pad[1, i ^ 16]  # BUG: race


@ti.kernel
def tree_sum():
    ti.loop_config(block_dim=64)
    for i in x:
        pad, t, half = ti.simt.block.SharedArray(64, ti.i32), i % 64, 32
        pad[t] = i
        while half:
            ti.simt.block.sync()
            if t < half:
                pad[t] += pad[t + half]
            half //= 2
        if t == 0:
            y[i // 64] = pad[0]


for kernel in histogram, guarded, across_blocks, after_a_shuffle, half_warps, tree_sum:
    kernel()
