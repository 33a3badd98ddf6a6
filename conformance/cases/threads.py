"""`ti.simt`. Taichi has it only on GPUs, so the expectations are worked out from the rules."""

import functools
import operator

import numpy as np
import taichi as ti

ALL = 0xFFFFFFFF


def each(function, count, block_dim=64, dtype=None):
    """What a func of the iteration's number gives in each thread."""
    out = ti.field(dtype or ti.i32, count)

    @ti.kernel
    def run():
        ti.loop_config(block_dim=block_dim)
        for i in range(count):
            out[i] = function(i)

    run()
    return out.to_numpy().tolist()


def warps(count, block_dim):
    blocks = [range(count)[k : k + block_dim] for k in range(0, count, block_dim)]
    return [block[k : k + 32] for block in blocks for k in range(0, len(block), 32)]


def bits(lanes):
    return sum(1 << lane for lane in lanes)


def case_numbers(block_dim=(1, 20, 48)):
    """[simt.block] From the rule."""
    out = ti.Vector.field(4, ti.i32, (5, 13), offset=(2, -3))

    @ti.kernel
    def run(rows: int):
        ti.loop_config(block_dim=block_dim)
        for i, j in ti.ndrange((2, rows), (-3, 10)):
            numbers = ti.simt.block.global_thread_idx(), ti.simt.block.thread_idx(), ti.simt.subgroup.invocation_id()
            out[i, j] = [*numbers, ti.simt.block.sync_count_nonzero(1)]

    run(7)
    expected = [[n, n % block_dim, n % block_dim % 32, min(block_dim, 65 - n + n % block_dim)] for n in range(65)]
    yield out.to_numpy().reshape(65, 4), expected


def case_block_dim_holds_for_one_loop():
    """[simt.block] From the rule."""
    out = ti.field(ti.i32, 3)

    @ti.kernel
    def run():
        ti.loop_config(block_dim=8)
        for i in range(256):
            ti.atomic_max(out[0], ti.simt.block.sync_count_nonzero(1))
        for i in range(256):
            ti.atomic_max(out[1], ti.simt.block.sync_count_nonzero(1))
        ti.simt.block.sync()
        out[2] = ti.simt.subgroup.reduce_add(5) + ti.simt.block.thread_idx()

    run()
    yield out.to_numpy(), [8, 128, 5]


def case_a_block_that_is_too_large():
    """[simt.block] From the rule."""

    @ti.func
    def count(i):
        return ti.simt.block.sync_count_nonzero(1)

    yield each(count, 1024, 1024), [1024] * 1024
    yield lambda: each(count, 1025, 1025), {"refused": "SyntaxError"}


def case_threads_part_and_meet_again():
    """[simt.together] From the rule."""
    out = ti.field(ti.u32, (8, 5))

    @ti.kernel
    def run():
        for i in range(8):
            if i % 2:
                out[i, 0] = ti.simt.warp.active_mask()
            for k in range(i % 4):
                if i == 7 and k == 0:
                    continue
                out[i, 1 + k] = ti.simt.warp.active_mask()
                if i == 3:
                    break
            if i == 0:
                continue
            out[i, 4] = ti.simt.warp.active_mask()

    run()
    groups = [(1, 3, 5, 7), (1, 2, 3, 5, 6), (2, 6, 7), (7,), range(1, 8)]
    yield out.to_numpy(), [[bits(lanes) * (i in lanes) for lanes in groups] for i in range(8)]


def case_a_vote_ends_a_loop():
    """[simt.together, simt.vote] From the rules."""

    @ti.func
    def trips(i):
        count = 0
        while ti.simt.block.sync_any_nonzero(count < i):
            count += 1
        return count

    yield each(trips, 50, 16), [min(49, i // 16 * 16 + 15) for i in range(50)]


def case_each_block_has_its_own_array(block_dim=(5, 64)):
    """[simt.shared, simt.order] From the rules."""

    @ti.func
    def mirrored(i):
        pad, t = ti.simt.block.SharedArray((block_dim, 2), ti.math.ivec2), i % block_dim
        pad[t, 1] = [i, 0]
        pad[t, 1].y = 1000 * t
        ti.simt.block.sync()
        return pad[block_dim - 1 - t, 1].sum()

    expected = [b * block_dim + 1001 * t for b in range(3) for t in reversed(range(block_dim))]
    yield each(mirrored, 3 * block_dim, block_dim), expected


def case_an_array_outlasts_a_trip():
    """[simt.shared] From the rule."""

    @ti.func
    def counted(i):
        total = 0
        for k in range(3):
            counts = ti.simt.block.SharedArray(4, ti.i32)
            if k == 0 and i % 16 < 4:
                counts[i % 16] = i
            ti.simt.block.sync()
            counts[i % 3] += 1
            ti.simt.block.sync()
            total = counts[0]
        return total

    yield each(counted, 32, 16), [3 * 6] * 16 + [16 + 3 * 5] * 16


def case_outside_a_shared_array():
    """[simt.shared, mem.bounds] From the rules."""

    @ti.func
    def store(i):
        pad = ti.simt.block.SharedArray(8, ti.i32)
        pad[i] = 1
        return 0

    yield each(store, 8, 8), [0] * 8
    yield lambda: each(store, 9, 8), {"undefined": "mem.bounds"}


def case_unwritten(how=("read", "added to")):
    """[simt.unwritten] From the rule."""

    @ti.func
    def use(i):
        pad = ti.simt.block.SharedArray(2, ti.i32)
        if i == 0:
            pad[0] = 7
        ti.simt.block.sync()
        found = 0
        if ti.static(how == "read"):
            found = pad[0]
        else:
            pad[0] += 1
        return found

    yield each(use, 4, 4), [7 * (how == "read")] * 4
    yield lambda: each(use, 5, 4), {"undefined": "simt.unwritten"}


def case_what_orders_accesses(between=("block", "warp", "subgroup", "shuffle")):
    """[simt.order, par.race] From the rules."""
    x = ti.field(ti.i32, 128)

    def swapped(distance):
        @ti.func
        def swap(i):
            x[i] = i + distance
            if ti.static(between == "block"):
                ti.simt.block.sync()
            elif ti.static(between == "warp"):
                ti.simt.warp.sync(ti.u32(ALL))
            elif ti.static(between == "subgroup"):
                ti.simt.subgroup.barrier()
            else:
                ti.simt.subgroup.shuffle(i, 0)
            return x[i ^ distance] - distance

        return each(swap, 128)

    reach = {"block": 32, "shuffle": 0}.get(between, 16)
    yield swapped(reach), [i ^ reach for i in range(128)]
    yield lambda: swapped(max(1, 2 * reach)), {"undefined": "par.race"}


def case_the_last_block_adds_up():
    """[simt.order] From the rule."""
    parts, total = ti.field(ti.i32, 6), ti.field(ti.i32, ())

    @ti.kernel
    def run():
        finished = 0
        ti.loop_config(block_dim=8)
        for i in range(48):
            part = ti.simt.subgroup.reduce_add(i)
            if i % 8 == 0:
                parts[i // 8] = part
                ti.simt.grid.memfence()
                if ti.atomic_add(finished, 1) == 5:
                    for k in range(6):
                        total[None] += parts[k]

    run()
    yield total[None], sum(range(48))


def case_a_barrier_that_some_miss(by=("if", "continue", "trips")):
    """[simt.barrier] From the rule."""
    out = ti.field(ti.i32, 24)

    @ti.kernel
    def run(first: int):
        ti.loop_config(block_dim=16)
        for i in range(24):
            if ti.static(by == "continue"):
                if i < first:
                    continue
            for _ in range(int(i >= first or by != "trips")):
                if i >= first or ti.static(by != "if"):
                    out[i] = ti.simt.block.sync_count_nonzero(i % 2)

    run(16)
    yield out.to_numpy(), [0] * 16 + [4] * 8
    yield lambda: run(3), {"undefined": "simt.barrier"}


def case_a_mask_names_those_who_come():
    """[simt.mask, simt.vote] From the rules."""

    def voted(mask):
        @ti.func
        def vote(i):
            found = -1
            if i % 32 < 4:
                found = ti.simt.warp.any_nonzero(ti.u32(mask), i == 2)
            return found

        return each(vote, 34)

    yield voted(0xF), [1] * 4 + [-1] * 28 + [0] * 2
    yield lambda: voted(0x1F), {"undefined": "simt.mask"}


def case_votes(name=("all_nonzero", "any_nonzero", "unique")):
    """[simt.vote] From the rule."""

    @ti.func
    def by_halves(i):
        return getattr(ti.simt.warp, name)(ti.u32(0xFFFF) << (i & 16), (i > 20) * (i < 48) * 5)

    halves = {"all_nonzero": [0, 0, 1, 0], "any_nonzero": [0, 1, 1, 0], "unique": [1, 0, 1, 1]}
    yield each(by_halves, 64), np.repeat(halves[name], 16).tolist()


def case_ballots_and_matches():
    """[simt.vote] From the rule."""

    @ti.func
    def ballot(i):
        return ti.simt.warp.ballot(i % 3)

    @ti.func
    def alike(i):
        return ti.simt.warp.match_any(ti.u32(ALL), i % 5)

    @ti.func
    def all_alike(i):
        return ti.simt.warp.match_all(ti.u32(ALL), i == 35)

    @ti.func
    def first(i):
        return ti.simt.subgroup.elect() if i % 32 > 2 else 7

    threads = [(i, warp) for warp in warps(40, 64) for i in warp]
    yield each(ballot, 40, dtype=ti.u32), [bits(k % 32 for k in warp if k % 3) for _, warp in threads]
    yield each(alike, 40, dtype=ti.u32), [bits(k % 32 for k in warp if k % 5 == i % 5) for i, warp in threads]
    yield each(all_alike, 40, dtype=ti.u32), [ALL] * 32 + [0] * 8
    yield each(first, 40), [7 if i % 32 < 3 else int(i % 32 == 3) for i in range(40)]


def case_votes_of_a_block():
    """[simt.vote] From the rule."""

    @ti.func
    def votes(i):
        block = ti.simt.block
        return 1000 * block.sync_all_nonzero(i - 3) + 100 * block.sync_any_nonzero(i > 90) + block.sync_count_nonzero(i)

    yield each(votes, 100, 40), [39] * 40 + [1040] * 40 + [1120] * 20


def case_shuffles(name=("sync_i32", "up_i32", "down_i32", "xor_i32", "sync_f32", "up_f32", "down_f32")):
    """[simt.shuffle] From the rule."""

    @ti.func
    def shuffle(i):
        return 2 * getattr(ti.simt.warp, "shfl_" + name)(ti.u32(ALL), i + 0.5, i % 7 + 32 * (i % 2))

    def source(i):
        lane, offset = i % 32, i % 7
        at = {"sync": offset, "up": lane - offset, "down": lane + offset, "xor": lane ^ offset}[name[:-4]]
        return i - lane + at if 0 <= at < 32 else i

    yield each(shuffle, 128), [2 * source(i) + name.endswith("f32") for i in range(128)]


def case_a_subgroup_shuffles_any_type():
    """[simt.shuffle] From the rule."""

    @ti.func
    def shuffle(i):
        pair = ti.simt.subgroup.shuffle_down(ti.Vector([i, i], ti.i64) << 33, 1)
        return pair[1] + ti.simt.subgroup.shuffle_up(i, 40) + ti.simt.subgroup.broadcast(ti.u8(i), 3)

    yield each(shuffle, 64, dtype=ti.i64), [(i + (i % 32 < 31) << 33) + i + i // 32 * 32 + 3 for i in range(64)]


def case_a_shuffle_from_nobody_harms_nobody():
    """[simt.absent] From the rule."""

    @ti.func
    def neighbour(i):
        found = -1
        if i != 4:
            found = ti.simt.subgroup.shuffle_down(i, 1)
        return -1 if i == 3 or i == 9 else found

    yield each(neighbour, 10), [1, 2, 3, -1, -1, 6, 7, 8, 9, -1]


def case_reductions_and_scans(op=("add", "mul", "min", "max", "and", "or", "xor")):
    """[simt.reduce] From the rule."""
    out = ti.Vector.field(3, ti.i32, 90)
    total, inclusive, exclusive = (getattr(ti.simt.subgroup, f"{x}_{op}") for x in ("reduce", "inclusive", "exclusive"))

    @ti.kernel
    def run():
        ti.loop_config(block_dim=40)
        for i in out:
            if i % 3:
                x = i * 37 % 19 * 2 - 17
                out[i] = [total(x), inclusive(x), exclusive(x)]

    def combined(threads):
        function = {"min": min, "max": max}.get(op) or getattr(operator, f"__{op}__")
        nothing = {"mul": 1, "min": 2**31 - 1, "max": -(2**31), "and": -1}.get(op, 0)
        return (functools.reduce(function, (i * 37 % 19 * 2 - 17 for i in threads if i % 3), nothing) + 2**31) % 2**32

    run()
    parts = [(i, (warp, range(warp[0], i + 1), range(warp[0], i))) for warp in warps(90, 40) for i in warp]
    yield out.to_numpy(), [[combined(some) - 2**31 if i % 3 else 0 for some in three] for i, three in parts]


def case_floats_are_reduced():
    """[simt.reduce] From the rule."""

    @ti.func
    def sums(i):
        return ti.simt.subgroup.inclusive_add(ti.sqrt(i)) + ti.simt.subgroup.reduce_max(-1.0 - i)

    expected = np.cumsum(np.sqrt(np.arange(64).reshape(2, 32)), axis=1) - [[1], [33]]
    yield each(sums, 64, dtype=ti.f32), {"near": expected.ravel().tolist(), "within": 1e-4}


def case_no_gradient():
    """[simt.gradient] From the rule."""
    x, loss = ti.field(ti.f32, 4, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def run():
        for i in x:
            loss[None] += ti.simt.subgroup.reduce_add(x[i])

    def differentiate():
        with ti.ad.Tape(loss):
            run()

    x.fill(1)
    run()
    yield loss[None], 16
    yield differentiate, {"refused": "RuntimeError"}
