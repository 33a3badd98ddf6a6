"""Pointer, bitmasked and dynamic SNodes."""

import numpy as np
import taichi as ti


def visited(cells):
    """The indices of a loop over something of one axis, with repeats."""
    counts = ti.field(ti.i32, 64)

    @ti.kernel
    def count():
        for i in cells:
            counts[i] += 1

    count()
    return np.repeat(np.arange(64), counts.to_numpy()).tolist()


def case_writes_activate_and_reads_do_not(kind=("pointer", "bitmasked")):
    """[sparse.read, sparse.activate, sparse.loop] From the rules."""
    x, y = ti.field(ti.i32), ti.field(ti.f32)
    blocks = getattr(ti.root, kind)(ti.i, 8)
    blocks.dense(ti.i, 2).place(x, y)

    @ti.kernel
    def run() -> int:
        for i in range(601):
            x[4 + i % 2 * 7] += 1
        return x[8]

    x[1] = 0
    yield [run(), x[15], x[4], x[11]], [0, 0, 301, 300]
    yield [visited(y), visited(blocks)], [[0, 1, 4, 5, 10, 11], [0, 2, 5]]


def case_a_loop_visits_what_was_active_at_its_start():
    """[sparse.loop] From Taichi 1.7.4."""
    x = ti.field(ti.i32)
    ti.root.pointer(ti.i, 8).dense(ti.i, 2).place(x)

    @ti.kernel
    def spread():
        for i in x:
            x[i + 2] = 1

    x[0] = 1
    spread()
    yield visited(x), [0, 1, 2, 3]


def case_blocks_of_any_size(size=(4, 5)):
    """[sparse.loop] From the rule."""
    x = ti.field(ti.i32)
    ti.root.pointer(ti.ij, 3).dense(ti.ij, size).place(x)

    @ti.kernel
    def census() -> int:
        total = 0
        for i, j in x:
            total += 100 + x[i, j]
        return total

    x[size - 1, 3 * size - 1], x[2 * size + 1, 2 * size - 2] = 1, 10
    yield census(), 200 * size * size + 11


def case_queries():
    """[sparse.query, sparse.activate] From Taichi 1.7.4."""
    x = ti.field(ti.i32)
    outer = ti.root.pointer(ti.i, 4)
    inner = outer.bitmasked(ti.i, 2)
    inner.dense(ti.i, 2).place(x, offset=-8)

    @ti.kernel
    def flags(node: ti.template(), count: int) -> int:
        bits = 0
        for i in range(count):
            bits += int(ti.is_active(node, [i])) << i
        return bits

    @ti.kernel
    def activate():
        ti.activate(outer, [3])
        ti.activate(inner, [7])

    x[-6] = 1
    activate()
    yield [flags(outer, 4), flags(inner, 8)], [0b1001, 0b10000010]
    yield lambda: flags(x.parent(), 1), {"refused": "TypeError"}


def case_deactivation(kind=("pointer", "bitmasked")):
    """[sparse.deactivate] From Taichi 1.7.4."""
    x = ti.field(ti.i32)
    outer = ti.root.pointer(ti.i, 2)
    inner = getattr(outer, kind)(ti.i, 4)
    inner.dense(ti.i, 2).place(x)

    @ti.kernel
    def drop():
        ti.deactivate(inner, [1])

    x[2], x[3], x[12] = 5, 6, 7
    drop()
    yield [visited(x), visited(outer)], [[12, 13], [0, 1]]
    x[2] = 1
    yield x[3], 6 * (kind == "bitmasked")
    outer.deactivate_all()
    yield [visited(outer), x[12]], [[], 0]


def case_deactivation_by_a_neighbour():
    """[sparse.meanwhile] From the rule."""
    x, visits = ti.field(ti.i32), ti.field(ti.i32, ())
    ti.root.bitmasked(ti.i, 4).place(x)

    @ti.kernel
    def run():
        for i in x:
            visits[None] += 1
            if i == 0:
                ti.deactivate(x.parent(), [1])

    x[0] = x[1] = 1
    run()
    yield [visits[None], visited(x)], [{"one of": [1, 2]}, [0]]


def case_lists():
    """[sparse.append, sparse.activate, sparse.query, mem.capacity] From Taichi 1.7.4."""
    x, slots = ti.field(ti.i32), ti.field(ti.i32, (2, 40))
    ti.root.dense(ti.i, 2).dynamic(ti.j, 32, chunk_size=8).place(x)

    @ti.kernel
    def add(count: int) -> int:
        for n in range(count):
            slots[n % 2, x[n % 2].append(n)] += 1
        return 100 * x[0].length() + x[1].length()

    x[1, 2] = 9
    yield add(41), 2123
    yield slots.to_numpy(), [[1] * 21 + [0] * 19, [0] * 3 + [1] * 20 + [0] * 17]
    yield sorted(x.to_numpy()[0, :21].tolist()), list(range(0, 41, 2))
    yield lambda: add(20), {"undefined": "mem.capacity"}


def case_transfers():
    """[sparse.transfer] From Taichi 1.7.4."""
    x = ti.field(ti.i32)
    ti.root.pointer(ti.i, 2).bitmasked(ti.i, 2).place(x)
    x[1] = 1
    x.fill(4)
    yield x.to_numpy(), [0, 4, 0, 0]
    x.from_numpy(np.arange(5, 9, dtype=np.int32))
    yield x.to_numpy(), [0, 6, 0, 0]


def case_gradients():
    """[sparse.gradient, sparse.absent-gradient] From calculus."""
    mass, loss = ti.field(ti.f32, 3, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    grid = ti.field(ti.f32)
    ti.root.pointer(ti.i, 8).dense(ti.i, 2).place(grid, grid.grad)

    @ti.kernel
    def deposit():
        for p in mass:
            grid[p // 2 * 6] += 2 * mass[p]

    @ti.kernel
    def measure():
        for i in grid:
            loss[None] += grid[i] ** 2 + grid[15]

    mass.from_numpy(np.array([1, 2, 4], np.float32))
    with ti.ad.Tape(loss):
        deposit()
        measure()
    yield mass.grad.to_numpy(), [24, 24, 32]
    yield grid.grad[15], {"one of": [0, 4]}
