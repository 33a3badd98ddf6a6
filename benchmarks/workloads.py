"""Benchmark programs, written once against the public Taichi API.

Each builder takes the language module and a size and returns `(step, result)`:
`step()` does one frame's work, `result()` reads back an array that depends on all of it.
Inputs come from a seeded NumPy generator, so every implementation computes the same thing.
"""

import numpy as np
from building import filled, registrar, uniform

WORKLOADS = {}
workload = registrar(WORKLOADS)


@workload(small=4096, large=4_000_000, gpu=32_000_000)
def integrate(ti, n):
    """Element-wise update of vector fields, with branches."""
    x = ti.Vector.field(3, ti.f32, n)
    v = ti.Vector.field(3, ti.f32, n)
    x.from_numpy(uniform(n, 3))
    v.from_numpy(uniform(n, 3, seed=1) - 0.5)

    @ti.kernel
    def advance(dt: ti.f32):
        for i in x:
            u = v[i] * ti.exp(-0.1 * dt) + dt * ti.Vector([0.0, -9.8, 0.0])
            if x[i].y < 0 and u.y < 0:
                u.y = -0.5 * u.y
            v[i] = u
            x[i] += dt * u

    def step():
        for _ in range(10):
            advance(1e-3)

    return step, x.to_numpy


@workload(small=64, large=1024, gpu=8192)
def jacobi(ti, n):
    """Five-point stencil behind a boundary test, ping-ponged through template arguments."""
    a = ti.field(ti.f32, (n, n))
    b = ti.field(ti.f32, (n, n))
    rhs = ti.field(ti.f32, (n, n))
    rhs.from_numpy(uniform(n, n))

    @ti.kernel
    def sweep(src: ti.template(), dst: ti.template()):
        for i, j in src:
            if 0 < i < n - 1 and 0 < j < n - 1:
                around = src[i - 1, j] + src[i + 1, j] + src[i, j - 1] + src[i, j + 1]
                dst[i, j] = 0.25 * (around - rhs[i, j])

    def step():
        for _ in range(10):
            sweep(a, b)
            sweep(b, a)

    return step, a.to_numpy


@workload(small=64, large=1024, gpu=4096)
def advect(ti, n):
    """Semi-Lagrangian advection: clamped bilinear gathers at computed positions."""
    velocity = ti.Vector.field(2, ti.f32, (n, n))
    a = ti.Vector.field(3, ti.f32, (n, n))
    b = ti.Vector.field(3, ti.f32, (n, n))
    velocity.from_numpy(4 * uniform(n, n, 2) - 2)
    a.from_numpy(uniform(n, n, 3, seed=1))

    @ti.func
    def at(f, i, j):
        return f[ti.max(0, ti.min(n - 1, i)), ti.max(0, ti.min(n - 1, j))]

    @ti.func
    def sample(f, p):
        cell = ti.floor(p, ti.i32)
        t = p - cell
        low = at(f, cell.x, cell.y) * (1 - t.x) + at(f, cell.x + 1, cell.y) * t.x
        high = at(f, cell.x, cell.y + 1) * (1 - t.x) + at(f, cell.x + 1, cell.y + 1) * t.x
        return low * (1 - t.y) + high * t.y

    @ti.kernel
    def carry(src: ti.template(), dst: ti.template()):
        for i, j in src:
            p = ti.Vector([i, j]) * 1.0
            dst[i, j] = sample(src, p - sample(velocity, p - 0.5 * velocity[i, j]))

    def step():
        carry(a, b)
        carry(b, a)

    return step, a.to_numpy


@workload(small=4096, large=8_000_000, gpu=64_000_000)
def reduce(ti, n):
    """Sum and maximum into 0-D fields."""
    x = ti.field(ti.f32, n)
    y = ti.field(ti.f32, n)
    dot = ti.field(ti.f32, ())
    peak = ti.field(ti.f32, ())
    x.from_numpy(uniform(n))
    y.from_numpy(uniform(n, seed=1))

    @ti.kernel
    def measure():
        dot[None] = 0
        peak[None] = 0
        for i in x:
            dot[None] += x[i] * y[i]
            ti.atomic_max(peak[None], ti.abs(x[i] - y[i]))

    def step():
        measure()
        return dot[None]

    return step, lambda: np.array([dot[None] / n, peak[None]])


@workload(small=128, large=1024, gpu=4096)
def escape(ti, n):
    """Mandelbrot set: a while loop whose trip count differs a hundredfold between pixels."""
    counts = ti.field(ti.i32, (n, n))

    @ti.kernel
    def paint(limit: ti.i32):
        for i, j in counts:
            c = ti.Vector([3.0 * i / n - 2.0, 3.0 * j / n - 1.5])
            z = ti.Vector([0.0, 0.0])
            k = 0
            while z.norm_sqr() < 4 and k < limit:
                z = ti.Vector([z.x * z.x - z.y * z.y, 2 * z.x * z.y]) + c
                k += 1
            counts[i, j] = k

    return lambda: paint(200), lambda: counts.to_numpy().mean(axis=0) / 200


@workload(small=256, large=4096, gpu=131_072)
def nbody(ti, n):
    """All-pairs forces: a serial inner loop that accumulates into a local."""
    x = ti.Vector.field(3, ti.f32, n)
    force = ti.Vector.field(3, ti.f32, n)
    x.from_numpy(uniform(n, 3))

    @ti.kernel
    def attract():
        for i in x:
            total = ti.Vector([0.0, 0.0, 0.0])
            for j in range(n):
                if i != j:
                    d = x[j] - x[i]
                    r = d.norm(1e-3)
                    total += d / (r * r * r)
            force[i] = total / n

    return attract, force.to_numpy


def material_points(ti, n):
    """Elastic material point method: SVD, scatter-add to a grid, gather back."""
    cells = 32 if n < 10_000 else 256
    dx, dt = 1 / cells, 2e-5
    volume = (0.5 * dx) ** 2
    x = ti.Vector.field(2, ti.f32, n)
    v = ti.Vector.field(2, ti.f32, n)
    affine = ti.Matrix.field(2, 2, ti.f32, n)
    strain = ti.Matrix.field(2, 2, ti.f32, n)
    momentum = ti.Vector.field(2, ti.f32, (cells, cells))
    mass = ti.field(ti.f32, (cells, cells))
    x.from_numpy(0.25 + 0.5 * uniform(n, 2))
    v.from_numpy(uniform(n, 2, seed=1) - 0.5)
    strain.from_numpy(np.tile(np.eye(2, dtype=np.float32), (n, 1, 1)))

    @ti.func
    def spline(p):
        base = ti.cast(p / dx - 0.5, ti.i32)
        f = p / dx - base
        return base, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]

    @ti.kernel
    def substep():
        for i, j in mass:
            momentum[i, j] = [0, 0]
            mass[i, j] = 0
        for p in x:
            base, f, w = spline(x[p])
            F = (ti.Matrix.identity(ti.f32, 2) + dt * affine[p]) @ strain[p]
            strain[p] = F
            U, S, V = ti.svd(F)
            J = S[0, 0] * S[1, 1]
            stress = 800 * (F - U @ V.transpose()) @ F.transpose()
            stress += ti.Matrix.identity(ti.f32, 2) * 300 * J * (J - 1)
            Q = -dt * volume * 4 / dx**2 * stress + volume * affine[p]
            for i, j in ti.static(ti.ndrange(3, 3)):
                o = ti.Vector([i, j])
                weight = w[i].x * w[j].y
                momentum[base + o] += weight * (volume * v[p] + Q @ ((o - f) * dx))
                mass[base + o] += weight * volume
        for i, j in mass:
            if mass[i, j] > 0:
                u = momentum[i, j] / mass[i, j] + ti.Vector([0, -9.8 * dt])
                if i < 3 or j < 3 or i > cells - 3 or j > cells - 3:
                    u = [0, 0]
                momentum[i, j] = u
        for p in x:
            base, f, w = spline(x[p])
            u = ti.Vector.zero(ti.f32, 2)
            C = ti.Matrix.zero(ti.f32, 2, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                o = ti.Vector([i, j])
                g = w[i].x * w[j].y * momentum[base + o]
                u += g
                C += 4 / dx * g.outer_product(o - f)
            v[p], affine[p] = u, C
            x[p] += dt * u

    return substep, v


@workload(small=2048, large=65536, gpu=1_048_576)
def mpm(ti, n):
    substep, v = material_points(ti, n)

    def step():
        for _ in range(10):
            substep()

    return step, v.to_numpy


@workload(small=2048, large=100_000, gpu=4_000_000)
def neighbours(ti, n):
    """Cell lists: slots taken from an atomic counter, then loops with data-dependent bounds."""
    cells = int((n / 4) ** 0.5)
    x = ti.Vector.field(2, ti.f32, n)
    count = ti.field(ti.i32, (cells, cells))
    members = ti.field(ti.i32, (cells, cells, 32))
    density = ti.field(ti.f32, n)
    x.from_numpy(0.999 * uniform(n, 2))

    @ti.kernel
    def search():
        for i, j in count:
            count[i, j] = 0
        for p in x:
            home = ti.cast(x[p] * cells, ti.i32)
            members[home, ti.atomic_add(count[home], 1)] = p
        for p in x:
            home = ti.cast(x[p] * cells, ti.i32)
            total = 0.0
            for o in ti.static(ti.grouped(ti.ndrange((-1, 2), (-1, 2)))):
                c = home + o
                if 0 <= c.x < cells and 0 <= c.y < cells:
                    for k in range(count[c]):
                        q = (x[members[c, k]] - x[p]).norm_sqr() * cells**2
                        if q < 1:
                            total += (1 - q) ** 3
            density[p] = total

    return search, density.to_numpy


@workload(small=64, large=512, gpu=4096)
def raymarch(ti, n):
    """Sphere tracing: nested divergent loops with break, and transcendental functions."""
    image = ti.field(ti.f32, (n, n))

    @ti.func
    def distance(p):
        ball = (p - ti.Vector([0.0, 0.0, 3.0])).norm() - 1 + 0.05 * ti.sin(9 * p.x) * ti.sin(9 * p.y)
        return ti.min(ball, p.y + 1)

    @ti.kernel
    def render():
        for i, j in image:
            origin = ti.Vector([0.0, 0.0, 0.0])
            ray = ti.Vector([i / n - 0.5, j / n - 0.5, 0.8]).normalized()
            light = 0.0
            for bounce in range(3):
                t = 0.01
                for _ in range(64):
                    d = distance(origin + t * ray)
                    if d < 1e-3 or t > 20:
                        break
                    t += d
                if t > 20:
                    light += 0.5**bounce
                    break
                origin += t * ray
                ray = ti.Vector([ray.x, ti.abs(ray.y) + 0.3, -ray.z]).normalized()
                origin += 0.02 * ray
            image[i, j] = light

    return render, lambda: image.to_numpy().mean(axis=0)


@workload(small=4096, large=2_000_000)
def serial(ti, n):
    """A serialised loop in which each element needs the one before."""
    x = ti.field(ti.f32, n)
    y = ti.field(ti.f32, n)
    x.from_numpy(uniform(n))

    @ti.kernel
    def smooth():
        ti.loop_config(serialize=True)
        for i in range(1, n):
            y[i] = ti.max(0.9 * y[i - 1] + 0.1 * x[i], 0.5 * x[i])

    return smooth, y.to_numpy


@workload(small=1024, large=1_000_000, gpu=16_000_000)
def numpy_args(ti, n):
    """A kernel that updates the caller's NumPy array in place."""
    x, y = uniform(n), uniform(n, seed=1)

    @ti.kernel
    def blend(x: ti.types.ndarray(), y: ti.types.ndarray(), t: ti.f32):
        for i in y:
            y[i] = (1 - t) * y[i] + t * ti.sin(x[i])

    def step():
        for _ in range(10):
            blend(x, y, 0.1)

    return step, y.copy


@workload(small=32, large=256)
def host_access(ti, n):
    """Python-scope element writes and reads around a kernel."""
    x = ti.Vector.field(2, ti.f32, n)
    m = ti.field(ti.f32, n)

    @ti.kernel
    def weigh():
        for i in x:
            m[i] = x[i].norm()

    def step():
        for i in range(n):
            x[i] = [i, 1.0]
        weigh()
        return sum(m[i] for i in range(n))

    return step, m.to_numpy


@workload(small=37, large=401, gpu=2003)
def matmul(ti, n):
    """A matrix product: a uniform inner loop with one uniform and one affine read."""
    a, b, c = filled(ti, uniform(n, n)), filled(ti, uniform(n, n, seed=1)), ti.field(ti.f32, (n, n))

    @ti.kernel
    def kernel():
        for i, j in c:
            s = 0.0
            for m in range(n):
                s += a[i, m] * b[m, j]
            c[i, j] = s

    return kernel, c.to_numpy


@workload(small=4099, large=3_000_017, gpu=50_000_017)
def histogram(ti, n):
    """Scatter-adds of one into few bins."""
    x, h = filled(ti, uniform(n)), ti.field(ti.i32, 256)

    @ti.kernel
    def kernel():
        for i in h:
            h[i] = 0
        for i in x:
            h[int(x[i] * 255)] += 1

    return kernel, h.to_numpy


@workload(small=61, large=1009, gpu=4093)
def blur(ti, n):
    """A bilateral filter: an inner ndrange whose bounds differ between lanes."""
    a = ti.Vector.field(3, ti.f32, (n, n))
    b = ti.Vector.field(3, ti.f32, (n, n))
    a.from_numpy(uniform(n, n, 3))

    @ti.kernel
    def kernel(r: int):
        for i, j in a:
            s = ti.Vector([0.0, 0.0, 0.0])
            w = 0.0
            for u, v in ti.ndrange((ti.max(0, i - r), ti.min(n, i + r + 1)), (ti.max(0, j - r), ti.min(n, j + r + 1))):
                g = ti.exp(-(a[u, v] - a[i, j]).norm_sqr())
                s += g * a[u, v]
                w += g
            b[i, j] = s / w

    return lambda: kernel(2), b.to_numpy


@workload(small=4099, large=3_000_017, gpu=50_000_017)
def saxpy_n(ti, n):
    """An element-wise update over a range known only at run time."""
    x, y = filled(ti, uniform(n)), filled(ti, uniform(n, seed=1))

    @ti.kernel
    def kernel(m: int, a: float):
        for i in range(m):
            y[i] = 0.5 * y[i] + a * x[i]

    def step():
        for _ in range(5):
            kernel(n - 3, 0.1)

    return step, y.to_numpy


@workload(small=17, large=127, gpu=401)
def heat3d(ti, n):
    """A periodic stencil in three dimensions."""
    a, b = filled(ti, uniform(n, n, n)), ti.field(ti.f32, (n, n, n))

    @ti.kernel
    def kernel(p: ti.template(), q: ti.template()):
        for at in ti.grouped(p):
            s = 0.0
            for d in ti.static(range(3)):
                e = ti.Vector.unit(3, d)
                s += p[(at + e) % n] + p[(at - e) % n]
            q[at] = s / 6

    def step():
        kernel(a, b)
        kernel(b, a)

    return step, a.to_numpy


@workload(small=67, large=1021, gpu=8191)
def redblack(ti, n):
    """An in-place smoother that reads its neighbours."""
    a = filled(ti, uniform(n, n))

    @ti.kernel
    def kernel(ph: int):
        for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
            if (i + j) & 1 == ph:
                a[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])

    def step():
        for t in range(6):
            kernel(t & 1)

    return step, a.to_numpy


@workload(small=4099, large=1_000_003, gpu=16_000_057)
def compact(ti, n):
    """Stream compaction through one atomic counter."""
    x, o, c = filled(ti, uniform(n)), ti.field(ti.f32, n), ti.field(ti.i32, ())

    @ti.kernel
    def kernel():
        c[None] = 0
        for i in x:
            if x[i] > 0.9:
                o[ti.atomic_add(c[None], 1)] = x[i]

    return kernel, lambda: np.sort(o.to_numpy())


@workload(small=100_003, large=2_000_003, gpu=200_000_033)
def montecarlo(ti, n):
    """Random draws, and a sum into a shared local."""
    answer = [0]

    @ti.kernel
    def kernel() -> float:
        h = 0
        for i in range(n):
            x, y = ti.random(), ti.random()
            if x * x + y * y < 1:
                h += 1
        return h / n

    def step():
        answer[0] = kernel()

    return step, lambda: np.array(answer)


@workload(small=1009, large=200_003, gpu=4_000_037)
def svd3(ti, n):
    """3x3 singular value decompositions."""
    a = ti.Matrix.field(3, 3, ti.f32, n)
    s = ti.field(ti.f32, n)
    a.from_numpy(uniform(n, 3, 3))

    @ti.kernel
    def kernel():
        for i in a:
            u, g, v = ti.svd(a[i])
            s[i] = g.trace() + (u @ v.transpose()).trace()

    return kernel, s.to_numpy


@workload(small=2003, large=100_003, gpu=2_000_003)
def primes(ti, n):
    """Trial division: a few lanes in each tile run far longer than the rest."""
    answer = [0]

    @ti.kernel
    def kernel() -> int:
        c = 0
        for m in range(2, n):
            p = 1
            for d in range(2, int(m**0.5) + 1):
                if m % d == 0:
                    p = 0
                    break
            c += p
        return c

    def step():
        answer[0] = kernel()

    return step, lambda: np.array(answer)


@workload(small=61, large=1009, gpu=4093)
def gamma(ti, n):
    """`pow` and `atan2`, with a transposed store."""
    a, b = filled(ti, uniform(n, n)), ti.field(ti.f32, (n, n))

    @ti.kernel
    def kernel():
        for i, j in a:
            b[j, i] = ti.pow(a[i, j], 2.2) + ti.atan2(a[i, j], 0.3)

    return kernel, b.to_numpy


@workload(small=67, large=2003, gpu=12_007)
def rowsum(ti, n):
    """A reduction along one axis."""
    a, s = filled(ti, uniform(n, n)), ti.field(ti.f32, n)

    @ti.kernel
    def kernel():
        for i in s:
            s[i] = 0
        for i, j in a:
            s[i] += a[i, j]

    return kernel, s.to_numpy


@workload(small=64, large=1500)
def lcs(ti, n):
    """Dynamic programming in nested serial loops."""
    a, b, f = (
        filled(ti, (uniform(n) * 4).astype("i"), ti.i32),
        filled(ti, (uniform(n, seed=1) * 4).astype("i"), ti.i32),
        ti.field(ti.i32, (n + 1, n + 1)),
    )

    @ti.kernel
    def kernel():
        ti.loop_config(serialize=True)
        for i in range(1, n + 1):
            for j in range(1, n + 1):
                f[i, j] = ti.max(f[i - 1, j - 1] + (a[i - 1] == b[j - 1]), ti.max(f[i - 1, j], f[i, j - 1]))

    return kernel, f.to_numpy


@workload(small=61, large=1009, gpu=4093)
def fills(ti, n):
    """`fill`, `copy_from` and `to_numpy` around a kernel."""
    a = ti.Vector.field(3, ti.f32, (n, n))
    b = ti.Vector.field(3, ti.f32, (n, n))

    @ti.kernel
    def kernel():
        for i, j in a:
            a[i, j] += i

    def step():
        a.fill(1)
        kernel()
        b.copy_from(a)
        b.to_numpy()

    return step, b.to_numpy
