"""Five workloads in Warp, whose CPU launches run on one core. They are recorded once, which makes them cheaper."""

import math
import tempfile
from typing import Any

import warp as wp

CACHE = tempfile.TemporaryDirectory()  # an empty one, so that the first call compiles
wp.config.kernel_cache_dir = CACHE.name
wp.config.enable_backward = False
wp.init()
wp.set_device("cpu")

# In a module of its own, a kernel is compiled without the others.
kernel = wp.kernel(module="unique", module_options={"fast_math": True})


def launches(kernel, shape, *argument_lists, times=1):
    recorded = [wp.launch(kernel, shape, arguments, record_cmd=True) for arguments in argument_lists] * times

    def step():
        for command in recorded:
            command.launch()

    return step


def integrate(x, v):
    x, v = wp.array(x, wp.vec3), wp.array(v, wp.vec3)

    @kernel
    def advance(x: wp.array(dtype=wp.vec3), v: wp.array(dtype=wp.vec3), damping: float, dt: float):
        i = wp.tid()
        u = v[i] * damping + dt * wp.vec3(0.0, -9.8, 0.0)
        if x[i][1] < 0.0 and u[1] < 0.0:
            u[1] = -0.5 * u[1]
        v[i] = u
        x[i] = x[i] + dt * u

    return launches(advance, len(x), [x, v, math.exp(-0.1 * 1e-3), 1e-3], times=10), x.numpy


def jacobi(rhs):
    n, rhs = len(rhs), wp.array(rhs, float)
    a, b = wp.zeros_like(rhs), wp.zeros_like(rhs)

    @kernel
    def sweep(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float), rhs: wp.array2d(dtype=float)):
        i, j = wp.tid()
        around = src[i, j + 1] + src[i + 2, j + 1] + src[i + 1, j] + src[i + 1, j + 2]
        dst[i + 1, j + 1] = 0.25 * (around - rhs[i + 1, j + 1])

    return launches(sweep, (n - 2, n - 2), [a, b, rhs], [b, a, rhs], times=10), a.numpy


@wp.func
def at(f: wp.array2d(dtype=Any), i: int, j: int):
    return f[wp.clamp(i, 0, f.shape[0] - 1), wp.clamp(j, 0, f.shape[1] - 1)]


@wp.func
def sample(f: wp.array2d(dtype=Any), p: wp.vec2):
    i, j = int(wp.floor(p[0])), int(wp.floor(p[1]))
    s, t = p[0] - float(i), p[1] - float(j)
    return wp.lerp(wp.lerp(at(f, i, j), at(f, i + 1, j), s), wp.lerp(at(f, i, j + 1), at(f, i + 1, j + 1), s), t)


def advect(velocity, a):
    velocity, a = wp.array(velocity, wp.vec2), wp.array(a, wp.vec3)
    b = wp.zeros_like(a)

    @kernel
    def carry(velocity: wp.array2d(dtype=wp.vec2), src: wp.array2d(dtype=wp.vec3), dst: wp.array2d(dtype=wp.vec3)):
        i, j = wp.tid()
        p = wp.vec2(float(i), float(j))
        dst[i, j] = sample(src, p - sample(velocity, p - 0.5 * velocity[i, j]))

    return launches(carry, a.shape, [velocity, a, b], [velocity, b, a]), a.numpy


def escape(n):
    counts = wp.zeros((n, n), int)

    @kernel
    def paint(counts: wp.array2d(dtype=int), limit: int):
        i, j = wp.tid()
        c = wp.vec2(3.0 * float(i) / float(n) - 2.0, 3.0 * float(j) / float(n) - 1.5)
        z = wp.vec2()
        k = wp.int32(0)
        while wp.length_sq(z) < 4.0 and k < limit:
            z = wp.vec2(z[0] * z[0] - z[1] * z[1], 2.0 * z[0] * z[1]) + c
            k += 1
        counts[i, j] = k

    return launches(paint, (n, n), [counts, 200]), lambda: counts.numpy().mean(axis=0) / 200


def nbody(x):
    n, x = len(x), wp.array(x, wp.vec3)
    force = wp.zeros_like(x)

    @kernel
    def attract(x: wp.array(dtype=wp.vec3), force: wp.array(dtype=wp.vec3)):
        i = wp.tid()
        here, total = x[i], wp.vec3()
        for j in range(n):
            d = x[j] - here
            r = wp.sqrt(wp.length_sq(d) + 1e-3)
            total += d * (1.0 / (r * r * r))
        force[i] = total / float(n)

    return launches(attract, n, [x, force]), force.numpy
