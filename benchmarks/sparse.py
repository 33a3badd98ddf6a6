"""Workloads on sparse SNodes: `python benchmarks/compare.py --suite benchmarks/sparse.py`."""

import numpy as np
from building import registrar, uniform

WORKLOADS = {}
workload = registrar(WORKLOADS)


@workload(small=256, large=2048)
def sparse_grid(ti, n):
    """A stencil over the active blocks of a pointer grid that is about 5% occupied."""
    a = ti.field(ti.f32)
    b = ti.field(ti.f32)
    ti.root.pointer(ti.ij, n // 8).dense(ti.ij, 8).place(a, b)

    @ti.kernel
    def ring():
        for i, j in ti.ndrange(n, n):
            if ti.abs((ti.Vector([i, j]) / n - 0.5).norm() - 0.4) < 0.008:
                a[i, j] = 1 + i / n

    @ti.kernel
    def diffuse(src: ti.template(), dst: ti.template()):
        for i, j in src:
            dst[i, j] = 0.2 * (src[i, j] + src[i - 1, j] + src[i + 1, j] + src[i, j - 1] + src[i, j + 1])

    def step():
        for _ in range(5):
            diffuse(a, b)
            diffuse(b, a)

    ring()
    return step, a.to_numpy


@workload(small=4096, large=200_000)
def sparse_splat(ti, n):
    """Particles go to a grid that is cleared at each step, and read it back."""
    return splat(ti, n, 1024)


@workload(small=4096, large=200_000)
def huge_splat(ti, n):
    """The same in a corner of a grid of 32,768 x 32,768."""
    return splat(ti, n, 32768)


def splat(ti, n, side):
    x, found, mass = ti.Vector.field(2, ti.f32, n), ti.field(ti.f32, n), ti.field(ti.f32)
    top = ti.root.pointer(ti.ij, side // 256)
    top.pointer(ti.ij, 32).dense(ti.ij, 8).place(mass)
    x.from_numpy(100 + uniform(n, 2) * n**0.5)

    @ti.kernel
    def deposit():
        for p in x:
            base = int(x[p])
            for offset in ti.static(ti.grouped(ti.ndrange(2, 2))):
                mass[base + offset] += 0.25
        for cell in ti.grouped(mass):
            mass[cell] = ti.sqrt(mass[cell])
        for p in x:
            found[p] = mass[int(x[p])]

    def step():
        for _ in range(3):
            top.deactivate_all()
            deposit()

    return step, found.to_numpy


@workload(small=4096, large=500_000)
def cell_lists(ti, n):
    """Particles are appended to the lists of their cells, which are then gone through."""
    side = int(n**0.5) // 3
    x, total, members = ti.Vector.field(2, ti.f32, n), ti.field(ti.i32, (side, side)), ti.field(ti.i32)
    ti.root.dense(ti.ij, side).dynamic(ti.k, 64, chunk_size=16).place(members)
    x.from_numpy(uniform(n, 2) * (side - 0.01))

    @ti.kernel
    def step():
        for i, j in total:
            members[i, j].deactivate()
            total[i, j] = 0
        for p in x:
            members[int(x[p].x), int(x[p].y)].append(p)
        for i, j, k in members:
            total[i, j] += members[i, j, k]

    return step, total.to_numpy


@workload(small=128, large=2048)
def masked_cells(ti, n):
    """An update of the third of a bitmasked field that is active."""
    x = ti.field(ti.f32)
    ti.root.bitmasked(ti.ij, n).place(x)

    @ti.kernel
    def start(chance: ti.types.ndarray()):
        for i, j in chance:
            if chance[i, j] < 0.3:
                x[i, j] = chance[i, j]

    @ti.kernel
    def step():
        for i, j in x:
            x[i, j] = 0.5 * x[i, j] + 1

    start(np.ascontiguousarray(uniform(n, n)))
    return step, x.to_numpy
