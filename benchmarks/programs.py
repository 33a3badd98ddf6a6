"""Small whole programs, written as Taichi's users write them, with no regard for how taijax compiles them.

A suite for compare.py, in the form of workloads.py.
"""

import numpy as np
from building import filled, registrar, uniform

WORKLOADS = {}
workload = registrar(WORKLOADS)


@workload(small=48, large=512)
def lattice_boltzmann(ti, n):
    """D2Q9 flow past a cylinder, with bounce-back."""
    e = ti.Matrix([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
    w = ti.Vector([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
    opposite = (0, 3, 4, 1, 2, 7, 8, 5, 6)
    f, f_next = ti.Vector.field(9, ti.f32, (n, n)), ti.Vector.field(9, ti.f32, (n, n))
    velocity, solid = ti.Vector.field(2, ti.f32, (n, n)), ti.field(ti.i32, (n, n))

    @ti.func
    def equilibrium(rho, u):
        eu = e @ u
        return w * rho * (1 + 3 * eu + 4.5 * eu * eu - 1.5 * u.dot(u))

    @ti.kernel
    def initialise():
        for i, j in f:
            solid[i, j] = (i - n // 4) ** 2 + (j - n // 2) ** 2 < (n // 10) ** 2
            f[i, j] = equilibrium(1.0, ti.Vector([0.1, 0.0]))

    @ti.kernel
    def stream_and_collide(src: ti.template(), dst: ti.template()):
        for i, j in src:
            if not solid[i, j]:
                g = ti.Vector.zero(ti.f32, 9)
                for k in ti.static(range(9)):
                    p, q = (i - e[k, 0]) % n, (j - e[k, 1]) % n
                    if solid[p, q]:
                        g[k] = src[i, j][opposite[k]]
                    else:
                        g[k] = src[p, q][k]
                rho = g.sum()
                velocity[i, j] = e.transpose() @ g / rho
                dst[i, j] = g + 1.6 * (equilibrium(rho, velocity[i, j]) - g)

    def step():
        for _ in range(2):
            stream_and_collide(f, f_next)
            stream_and_collide(f_next, f)

    initialise()
    return step, velocity.to_numpy


@workload(small=32, large=256)
def cloth(ti, n):
    """A sheet of masses, each with twelve springs, that falls on a ball."""
    spacing, dt = 1 / n, 4e-2 / n
    offsets = [ti.Vector([i, j]) for i in range(-2, 3) for j in range(-2, 3) if 0 < abs(i) + abs(j) <= 2]
    x, v = ti.Vector.field(3, ti.f32, (n, n)), ti.Vector.field(3, ti.f32, (n, n))

    @ti.kernel
    def initialise():
        for i, j in x:
            x[i, j] = [i * spacing - 0.5, 0.29, j * spacing - 0.5]
            v[i, j] = [0, -1, 0]

    @ti.kernel
    def substep():
        for p in ti.grouped(x):
            force = ti.Vector([0.0, -9.8, 0.0])
            for offset in ti.static(offsets):
                q = p + offset
                if 0 <= q.x < n and 0 <= q.y < n:
                    d = x[p] - x[q]
                    force -= 3e3 * d.normalized() * (d.norm() / (spacing * float(offset).norm()) - 1)
            v[p] += dt * force
        for p in ti.grouped(x):
            v[p] *= ti.exp(-dt)
            if x[p].norm() <= 0.3:
                normal = x[p].normalized()
                v[p] -= ti.min(v[p].dot(normal), 0) * normal
            x[p] += dt * v[p]

    def step():
        for _ in range(5):
            substep()

    initialise()
    return step, v.to_numpy


@workload(small=48, large=768)
def conjugate_gradient(ti, n):
    """Ten iterations on Poisson's equation, with the dot products read on the host."""
    b = filled(ti, uniform(n, n) - 0.5)
    x, r, p, Ap = (ti.field(ti.f32, (n, n)) for _ in range(4))

    @ti.kernel
    def restart():
        for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
            x[i, j] = 0
            r[i, j] = b[i, j]
            p[i, j] = b[i, j]

    @ti.kernel
    def apply_laplacian():
        for i, j in ti.ndrange((1, n - 1), (1, n - 1)):
            Ap[i, j] = 4 * p[i, j] - p[i - 1, j] - p[i + 1, j] - p[i, j - 1] - p[i, j + 1]

    @ti.kernel
    def dot(u: ti.template(), v: ti.template()) -> ti.f32:
        total = 0.0
        for at in ti.grouped(u):
            total += u[at] * v[at]
        return total

    @ti.kernel
    def add(out: ti.template(), u: ti.template(), scale: ti.f32, v: ti.template()):
        for at in ti.grouped(out):
            out[at] = u[at] + scale * v[at]

    def solve():
        restart()
        residual = dot(r, r)
        for _ in range(10):
            apply_laplacian()
            alpha = residual / dot(p, Ap)
            add(x, x, alpha, p)
            add(r, r, -alpha, Ap)
            previous, residual = residual, dot(r, r)
            add(p, r, residual / previous, p)

    return solve, x.to_numpy


@workload(small=64, large=1024)
def life(ti, n):
    """Conway's game on a torus."""
    alive, count = filled(ti, (uniform(n, n) < 0.3).astype("i"), ti.i32), ti.field(ti.i32, (n, n))

    @ti.kernel
    def generation():
        for i, j in alive:
            around = 0
            for di in range(-1, 2):
                for dj in range(-1, 2):
                    if di != 0 or dj != 0:
                        around += alive[(i + di) % n, (j + dj) % n]
            count[i, j] = around
        for i, j in alive:
            if count[i, j] == 3:
                alive[i, j] = 1
            elif count[i, j] != 2:
                alive[i, j] = 0

    return generation, alive.to_numpy


@workload(small=2000, large=500_000)
def sparse_product(ti, n):
    """A CSR matrix times a vector, in ndarrays. Rows have from 1 to 23 entries."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 24, n)
    near = np.repeat(np.arange(n), lengths) + rng.integers(-500, 500, lengths.sum())

    def ndarray(dtype, values):
        array = ti.ndarray(dtype, len(values))
        array.from_numpy(values)
        return array

    starts = ndarray(ti.i32, np.append(0, lengths.cumsum()).astype("i"))
    columns, entries = ndarray(ti.i32, (near % n).astype("i")), ndarray(ti.f32, uniform(len(near)))
    x, y = ndarray(ti.f32, uniform(n, seed=1)), ti.ndarray(ti.f32, n)
    Array = ti.types.ndarray(ndim=1)

    @ti.kernel
    def multiply(starts: Array, columns: Array, entries: Array, x: Array, y: Array):
        for row in y:
            total = 0.0
            for k in range(starts[row], starts[row + 1]):
                total += entries[k] * x[columns[k]]
            y[row] = total

    return lambda: multiply(starts, columns, entries, x, y), y.to_numpy


@workload(small=48, large=384)
def path_tracer(ti, n):
    """Matt and mirrored spheres under a sky. Bounces come from a hash, so that every implementation draws the same."""
    vec3, count, samples = ti.math.vec3, 12, 4

    @ti.dataclass
    class Sphere:
        centre: vec3
        radius: ti.f32
        colour: vec3
        mirror: ti.i32

    spheres, image = Sphere.field(shape=count), ti.Vector.field(3, ti.f32, (n, n))
    spheres[0] = Sphere(vec3(0, -100.5, 3), 100, vec3(0.5), 0)
    for k, (a, b, c) in enumerate(uniform(count - 1, 3).tolist(), 1):
        spheres[k] = Sphere(vec3(4 * a - 2, c - 0.2, 2 + 3 * b), 0.3, vec3(a, b, c), k % 2)

    @ti.func
    def noise(seed):
        h = ti.u32(seed) * ti.u32(747796405) + ti.u32(12345)
        h = (h ^ (h >> 15)) * ti.u32(277803737)
        return ti.f32(h >> 8) / 2**24

    @ti.func
    def nearest(origin, ray):
        closest, hit = 1e9, -1
        for k in range(count):
            to = spheres[k].centre - origin
            along = to.dot(ray)
            discriminant = along * along - to.norm_sqr() + spheres[k].radius ** 2
            if discriminant > 0:
                t = along - ti.sqrt(discriminant)
                if 1e-2 < t < closest:
                    closest, hit = t, k
        return closest, hit

    @ti.kernel
    def render():
        for i, j in image:
            light = vec3(0)
            for sample in range(samples):
                origin, tint = vec3(0), vec3(1)
                ray = vec3((i + sample / samples) / n - 0.5, j / n - 0.5, 1).normalized()
                for bounce in range(5):
                    t, hit = nearest(origin, ray)
                    if hit < 0:
                        light += tint * ti.math.mix(vec3(1), vec3(0.5, 0.7, 1), 0.5 + 0.5 * ray.y)
                        break
                    sphere = spheres[hit]
                    origin += t * ray
                    normal = (origin - sphere.centre).normalized()
                    tint *= sphere.colour
                    if sphere.mirror:
                        ray = ti.math.reflect(ray, normal)
                    else:
                        seed = 2 * (((i * n + j) * samples + sample) * 5 + bounce)
                        z, angle = 2 * noise(seed) - 1, 2 * ti.math.pi * noise(seed + 1)
                        r = ti.sqrt(1 - z * z)
                        ray = (normal + vec3(r * ti.cos(angle), r * ti.sin(angle), z)).normalized(1e-9)
            image[i, j] = light / samples

    # Rounding decides the fate of a grazing ray, so pixels are compared in the mean.
    return render, lambda: image.to_numpy().mean(axis=0)


@workload(small=24, large=384)
def finite_elements(ti, n):
    """A neo-Hookean sheet of triangles, which scatter their forces to shared vertices."""
    mu, lam, dt = 40.0, 60.0, 1e-2
    grid = np.arange(n * n, dtype="i").reshape(n, n)
    a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    corners = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    rest = np.indices((n, n), np.float32).reshape(2, -1).T.copy()
    triangles, inverse_rest = ti.Vector.field(3, ti.i32, len(corners)), ti.Matrix.field(2, 2, ti.f32, len(corners))
    x, v, force = (ti.Vector.field(2, ti.f32, n * n) for _ in range(3))

    @ti.func
    def edges(t):
        return ti.Matrix.cols([x[t[1]] - x[t[0]], x[t[2]] - x[t[0]]])

    @ti.kernel
    def remember_shape():
        for e in triangles:
            inverse_rest[e] = edges(triangles[e]).inverse()

    @ti.kernel
    def substep():
        for p in force:
            force[p] = [0, 0]
        for e in triangles:
            t = triangles[e]
            F = edges(t) @ inverse_rest[e]
            G = F.inverse().transpose()
            stress = mu * (F - G) + lam * ti.log(F.determinant()) * G
            H = -0.5 / ti.abs(inverse_rest[e].determinant()) * stress @ inverse_rest[e].transpose()
            for k in ti.static(range(2)):
                f = ti.Vector([H[0, k], H[1, k]])
                force[t[k + 1]] += f
                force[t[0]] -= f
        for p in x:
            v[p] += dt * force[p]
            x[p] += dt * v[p]

    def step():
        for _ in range(4):
            substep()

    triangles.from_numpy(corners)
    x.from_numpy(rest)
    remember_shape()
    x.from_numpy(rest + 0.2 * uniform(n * n, 2))
    return step, v.to_numpy


@workload(small=32, large=4096)
def dense_layers(ti, n):
    """A batch of `n` through a perceptron with one hidden layer, and a softmax."""

    @ti.data_oriented
    class Dense:
        def __init__(self, inputs, outputs, relu):
            self.weights = filled(ti, uniform(inputs, outputs, seed=inputs) - 0.5)
            self.bias = filled(ti, uniform(outputs, seed=outputs) - 0.5)
            self.out = ti.field(ti.f32, (n, outputs))
            self.inputs, self.relu = inputs, relu

        @ti.kernel
        def forward(self, x: ti.template()):
            for b, j in self.out:
                total = self.bias[j]
                for k in range(self.inputs):
                    total += x[b, k] * self.weights[k, j]
                if ti.static(self.relu):
                    total = ti.max(total, 0)
                self.out[b, j] = total

    @ti.kernel
    def softmax(y: ti.template()):
        for b in range(n):
            peak, total = -1e30, 0.0
            for j in range(y.shape[1]):
                peak = ti.max(peak, y[b, j])
            for j in range(y.shape[1]):
                y[b, j] = ti.exp(y[b, j] - peak)
                total += y[b, j]
            for j in range(y.shape[1]):
                y[b, j] /= total

    x, hidden, last = filled(ti, uniform(n, 64) - 0.5), Dense(64, 96, relu=True), Dense(96, 10, relu=False)

    def step():
        hidden.forward(x)
        last.forward(hidden.out)
        softmax(last.out)

    return step, last.out.to_numpy
