"""What `format_1.tcm` was made from. That file must never be made again: it stands for those that users have."""

import taijax as ti
from taijax.graph import Arg, ArgKind, GraphBuilder


def module():
    counts, hidden = ti.field(ti.i64, 4, offset=-1), ti.Matrix.field(2, 2, ti.f32, ())
    packed, words = ti.field(ti.types.quant.int(5)), ti.BitpackedFields(32)
    words.place(packed)
    ti.root.dense(ti.i, 2).place(words)
    counts[-1], hidden[None] = 1 << 40, [[2, 0], [0, 3]]
    pair = ti.types.struct(low=ti.i32, point=ti.math.vec2)

    @ti.real_func
    def factorial(n: int) -> int:
        if n < 2:
            return 1
        return n * factorial(n - 1)

    @ti.kernel
    def tour(given: pair, at: int) -> tuple[pair, ti.f32]:
        assert at != 0, "zero is refused"
        for i in counts:
            if i == 1:
                continue
            counts[i] += factorial(i + 2)
        packed[1] = -3
        k = 0
        while True:
            k += 1
            if k > at:
                break
        print("k is", k)
        moved = hidden[None] @ given.point
        return pair(given.low + packed[1], moved), ti.min(ti.svd(hidden[None])[1][0, 0] + moved[at], float("inf"))

    @ti.kernel
    def scale(x: ti.types.ndarray(ti.math.vec2, 1), factor: ti.f32):
        whole = ti.BufferView(x, 0, x.shape[0])
        for i in whole:
            whole[i] *= factor

    @ti.kernel
    def draw() -> ti.u32:
        return ti.random(ti.u32)

    @ti.kernel
    def copy(source: ti.types.texture(1), target: ti.types.rw_texture(1, fmt=ti.Format.r32f)):
        for i in target:
            target.store(i, source.fetch(i, 0))

    @ti.kernel
    def together(x: ti.types.ndarray(ti.i32, 1)):
        ti.loop_config(block_dim=2)
        for i in x:
            pad = ti.simt.block.SharedArray(2, ti.i32)
            pad[i % 2] = ti.simt.subgroup.inclusive_add(x[i]) + ti.simt.warp.shfl_xor_i32(3, i, 1)
            ti.simt.block.sync()
            x[i] = pad[1 - i % 2] * ti.simt.subgroup.reduce_max(i)

    builder = GraphBuilder()
    for _ in range(3):
        builder.dispatch(scale, Arg(ArgKind.NDARRAY, "x", ti.math.vec2, 1), Arg(ArgKind.SCALAR, "factor", ti.f32))
    made = ti.aot.Module(caps=[ti.DeviceCapability.spirv_version_1_3, ti.DeviceCapability.spirv_has_int64])
    made.add_field("counts", counts)
    for kernel in tour, scale, draw, copy, together:
        made.add_kernel(kernel)
    made.add_graph("cube", builder.compile())
    return made
