"""Five workloads in Numba, with a call for each of Taichi's launches. Constants are `f32`, or sums would widen."""

import numba
import numpy as np
from numba import prange
from numpy import float32 as f32

kernel = numba.njit(parallel=True, fastmath=True, error_model="numpy")
inlined = numba.njit(fastmath=True, inline="always")
numba.get_num_threads()  # starts the thread pool, as `ti.init` does


def integrate(x, v):
    x, v = x.T.copy(), v.T.copy()

    @kernel
    def advance(x, v, dt):
        damping = np.exp(f32(-0.1) * dt)
        for i in prange(x.shape[1]):
            ux, uy, uz = v[0, i] * damping, v[1, i] * damping - f32(9.8) * dt, v[2, i] * damping
            if x[1, i] < 0 and uy < 0:
                uy *= f32(-0.5)
            v[0, i], v[1, i], v[2, i] = ux, uy, uz
            x[0, i] += dt * ux
            x[1, i] += dt * uy
            x[2, i] += dt * uz

    def step():
        for _ in range(10):
            advance(x, v, f32(1e-3))

    return step, lambda: x.T


def jacobi(rhs):
    a, b = np.zeros_like(rhs), np.zeros_like(rhs)

    @kernel
    def sweep(src, dst, rhs):
        n = len(src)
        for i in prange(1, n - 1):
            # Counting from zero shows LLVM that no index is negative, so it vectorises.
            for j in range(n - 2):
                around = src[i - 1, j + 1] + src[i + 1, j + 1] + src[i, j] + src[i, j + 2]
                dst[i, j + 1] = f32(0.25) * (around - rhs[i, j + 1])

    def step():
        for _ in range(10):
            sweep(a, b, rhs)
            sweep(b, a, rhs)

    return step, lambda: a


def advect(velocity, a):
    n, b = len(a), np.zeros_like(a)

    @inlined
    def locate(p):
        cell = np.floor(p)
        return max(0, min(n - 1, int(cell))), max(0, min(n - 1, int(cell) + 1)), p - cell

    @inlined
    def sample(f, x, y, c):
        (i0, i1, s), (j0, j1, t) = x, y
        low = f[i0, j0, c] * (f32(1) - s) + f[i1, j0, c] * s
        high = f[i0, j1, c] * (f32(1) - s) + f[i1, j1, c] * s
        return low * (f32(1) - t) + high * t

    @kernel
    def carry(velocity, src, dst):
        for i in prange(n):
            for j in range(n):
                mx, my = locate(f32(i) - f32(0.5) * velocity[i, j, 0]), locate(f32(j) - f32(0.5) * velocity[i, j, 1])
                x, y = locate(f32(i) - sample(velocity, mx, my, 0)), locate(f32(j) - sample(velocity, mx, my, 1))
                for c in range(3):
                    dst[i, j, c] = sample(src, x, y, c)

    def step():
        carry(velocity, a, b)
        carry(velocity, b, a)

    return step, lambda: a


def escape(n):
    counts = np.zeros((n, n), np.int32)

    @kernel
    def paint(counts, limit):
        for i in prange(n):
            for j in range(n):
                cx, cy = f32(3 * i) / f32(n) - f32(2), f32(3 * j) / f32(n) - f32(1.5)
                x, y, k = f32(0), f32(0), 0
                while x * x + y * y < f32(4) and k < limit:
                    x, y = x * x - y * y + cx, f32(2) * x * y + cy
                    k += 1
                counts[i, j] = k

    def step():
        with numba.parallel_chunksize(4):  # rows differ in cost
            paint(counts, 200)

    return step, lambda: counts.mean(axis=0) / 200


def nbody(x):
    n, x, force = len(x), x.T.copy(), np.zeros_like(x)

    @kernel
    def attract(x, force):
        for i in prange(n):
            fx, fy, fz = f32(0), f32(0), f32(0)
            for j in range(n):
                dx, dy, dz = x[0, j] - x[0, i], x[1, j] - x[1, i], x[2, j] - x[2, i]
                r = np.sqrt(dx * dx + dy * dy + dz * dz + f32(1e-3))
                w = f32(1) / (r * r * r)
                fx += w * dx
                fy += w * dy
                fz += w * dz
            force[i, 0], force[i, 1], force[i, 2] = fx / n, fy / n, fz / n

    return lambda: attract(x, force), lambda: force
