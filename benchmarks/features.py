"""Workloads for the less common parts of the language: `python benchmarks/compare.py --suite benchmarks/features.py`.

They have the form of those in workloads.py.
"""

import numpy as np
from building import filled, registrar, uniform

WORKLOADS = {}
workload = registrar(WORKLOADS)


@workload(small=1009, large=200_003)
def early_return(ti, n):
    """A binary search that returns from inside its loop."""
    table, found = filled(ti, np.arange(0, 3 * n, 3, dtype="i"), ti.i32), ti.field(ti.i32, n)

    @ti.real_func
    def search(key: ti.i32) -> ti.i32:
        low, high = 0, n
        while low < high:
            middle = (low + high) // 2
            if table[middle] == key:
                return middle
            if table[middle] < key:
                low = middle + 1
            else:
                high = middle
        return -1

    @ti.kernel
    def kernel():
        for i in found:
            found[i] = search(i * 7919 % (3 * n))

    return kernel, found.to_numpy


@workload(small=257, large=20_011)
def recursion(ti, n):
    """Adaptive quadrature, which branches to a different depth in each iteration."""
    area = ti.field(ti.f32, n)

    @ti.real_func
    def integral(a: ti.f32, b: ti.f32, k: ti.f32, depth: ti.i32) -> ti.f32:
        middle = (a + b) / 2
        ends, centre = (ti.sin(k * a) + ti.sin(k * b)) / 2, ti.sin(k * middle)
        if depth == 0 or (depth < 5 and abs(ends - centre) < 0.01):
            return (b - a) * (ends + 2 * centre) / 3
        # Taichi's first call would overwrite `middle`.
        return integral(a, middle, k, depth - 1) + integral((a + b) / 2, b, k, depth - 1)

    @ti.kernel
    def kernel():
        for i in area:
            area[i] = integral(0.0, 1.0, 1 + 20 * i / n, 7)

    return kernel, area.to_numpy


@workload(small=12, large=27)
def serial_recursion(ti, n):
    result = ti.field(ti.i32, ())

    @ti.real_func
    def fibonacci(k: ti.i32) -> ti.i32:
        if k < 2:
            return k
        return fibonacci(k - 1) + fibonacci(k - 2)

    @ti.kernel
    def kernel(k: ti.i32):
        result[None] = fibonacci(k)

    return lambda: kernel(n), result.to_numpy


@workload(small=1009, large=1_000_003)
def structs(ti, n):
    """A field of nested structs with a method, and a struct argument."""
    Wall = ti.types.struct(normal=ti.math.vec3, bounce=ti.f32)

    @ti.dataclass
    class Ball:
        x: ti.math.vec3
        v: ti.math.vec3
        hits: ti.i32

        @ti.func
        def move(self, wall):
            if self.x.dot(wall.normal) < 0 and self.v.dot(wall.normal) < 0:
                self.v -= (1 + wall.bounce) * self.v.dot(wall.normal) * wall.normal
                self.hits += 1
            self.x += 0.1 * self.v

    balls = Ball.field(shape=n)
    balls.x.from_numpy(uniform(n, 3) - 0.2)
    balls.v.from_numpy(uniform(n, 3, seed=1) - 0.5)

    @ti.kernel
    def kernel(wall: Wall):
        for i in balls:
            ball = balls[i]
            ball.move(wall)
            balls[i] = ball

    floor = Wall([0, 1, 0], 0.5)
    return lambda: kernel(floor), balls.x.to_numpy


@workload(small=61, large=1021)
def clamped(ti, n):
    """A stencil on ndarrays with `boundary="clamp"`, passed in an argpack."""
    source, target = ti.ndarray(ti.f32, (n, n)), ti.ndarray(ti.f32, (n, n))
    source.from_numpy(uniform(n, n))
    Weights = ti.types.argpack(centre=ti.f32, side=ti.f32)

    @ti.kernel
    def kernel(w: Weights, a: ti.types.ndarray(boundary="clamp"), b: ti.types.ndarray()):
        for i, j in b:
            b[i, j] = w.centre * a[i, j] + w.side * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])

    weights = Weights(centre=0.6, side=0.1)
    return lambda: kernel(weights, source, target), target.to_numpy


@workload(small=1009, large=300_007)
def sorting(ti, n):
    shuffled = np.random.default_rng(0).permutation(n).astype("i")
    keys, values = ti.field(ti.i32, n), filled(ti, uniform(n))

    def step():
        keys.from_numpy(shuffled)
        ti.algorithms.parallel_sort(keys, values)

    return step, values.to_numpy


def on_matrices(ti, n, function):
    matrices, out = ti.Matrix.field(3, 3, ti.f32, n), ti.Vector.field(3, ti.f32, n)
    noise = uniform(n, 3, 3)
    matrices.from_numpy(noise + noise.transpose(0, 2, 1) + np.diag(np.float32([4, 8, 12])))

    @ti.kernel
    def kernel():
        for i in out:
            out[i] = function(matrices[i])

    return kernel, out.to_numpy


@workload(small=1009, large=300_007)
def sym_eig(ti, n):
    @ti.func
    def eigenvalues(a):
        return ti.sym_eig(a)[0]

    return on_matrices(ti, n, eigenvalues)


@workload(small=1009, large=300_007)
def solve(ti, n):
    @ti.func
    def solution(a):
        return ti.solve(a, ti.Vector([1.0, 2.0, 3.0]))

    return on_matrices(ti, n, solution)


@workload(small=1009, large=300_007)
def inverse(ti, n):
    @ti.func
    def solution(a):
        return a.inverse() @ ti.Vector([1.0, 2.0, 3.0])

    return on_matrices(ti, n, solution)


@workload(small=61, large=701)
def graph(ti, n):
    """A hundred short launches on two ndarrays, recorded once."""
    grid = ti.types.ndarray(ti.f32, 2)

    @ti.kernel
    def relax(source: grid, target: grid, rate: float):
        for i, j in ti.ndrange((1, source.shape[0] - 1), (1, source.shape[1] - 1)):
            target[i, j] = rate * (source[i - 1, j] + source[i + 1, j] + source[i, j - 1] + source[i, j + 1])

    first, second = (ti.graph.Arg(ti.graph.ArgKind.NDARRAY, name, ti.f32, ndim=2) for name in "ab")
    rate, builder = ti.graph.Arg(ti.graph.ArgKind.SCALAR, "rate", ti.f32), ti.graph.GraphBuilder()
    for _ in range(50):
        builder.dispatch(relax, first, second, rate)
        builder.dispatch(relax, second, first, rate)
    compiled, a, b = builder.compile(), ti.ndarray(ti.f32, (n, n)), ti.ndarray(ti.f32, (n, n))
    a.from_numpy(uniform(n, n))
    return lambda: compiled.run({"a": a, "b": b, "rate": 0.25}), a.to_numpy
