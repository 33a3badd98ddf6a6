"""How many iterations a second the reference interpreter runs: `python benchmarks/interpreter.py`."""

import timeit
from functools import partial

import taijax as ti

N = 2000

ti.init(backend="ref")
x, y = ti.field(ti.f32, N), ti.field(ti.f32, N)
grid, blurred = ti.field(ti.f32, (N // 50 + 2, 52)), ti.field(ti.f32, (N // 50, 50))
position, velocity = ti.Vector.field(3, ti.f32, N), ti.Vector.field(3, ti.f32, N)
rotation = ti.Matrix.field(3, 3, ti.f32, N)


@ti.kernel
def saxpy(a: ti.f32):
    for i in y:
        y[i] += a * x[i]


@ti.kernel
def stencil(a: ti.f32):
    for i, j in blurred:
        blurred[i, j] = a * (grid[i, j + 1] + grid[i + 2, j + 1] + grid[i + 1, j] + grid[i + 1, j + 2])


@ti.kernel
def matrices(a: ti.f32):
    for i in position:
        position[i] += a * (rotation[i] @ velocity[i]).normalized()


@ti.kernel
def while_loop(a: ti.f32) -> ti.f32:
    total, i = 0.0, 0
    while i < N:
        if i % 3 == 0:
            total += a
        i += 1
    return total


def main():
    for field in (x, grid, velocity, rotation):
        field.fill(0.3)
    for kernel in (saxpy, stencil, matrices, while_loop):
        seconds = min(timeit.repeat(partial(kernel, 0.1), number=1, repeat=30))
        print(f"{kernel.__name__:12}{N / seconds:10,.0f} iterations/s")


if __name__ == "__main__":
    main()
