"""Five workloads in plain JAX. A step is one jitted call, mostly on an array for each component, which suits XLA."""

import jax
import jax.numpy as jnp
import numpy as np
from building import jitted_steps
from jax import lax

jax.config.update("jax_platforms", "cpu")
jax.devices()  # starts the client, as `ti.init` does


def components(vectors):
    return list(np.moveaxis(vectors, -1, 0))


def integrate(x, v):
    # Here one array of rows is several times faster.
    dt, up = 1e-3, np.array([[False], [True], [False]])

    def advance(_, state):
        x, v = state
        u = v * jnp.exp(-0.1 * dt) - dt * 9.8 * up
        u = jnp.where(up & (x < 0) & (u < 0), -0.5 * u, u)
        return x + dt * u, u

    step, state = jitted_steps(lambda state: lax.fori_loop(0, 10, advance, state), (x.T, v.T))
    return step, lambda: np.asarray(state()[0]).T


def jacobi(rhs):
    def sweep(src, rhs):
        around = src[:-2, 1:-1] + src[2:, 1:-1] + src[1:-1, :-2] + src[1:-1, 2:]
        return jnp.pad(0.25 * (around - rhs[1:-1, 1:-1]), 1)

    def sweeps(a, rhs):
        # Two sweeps a trip let XLA alternate between two buffers.
        return lax.fori_loop(0, 20, lambda _, src: sweep(src, rhs), a, unroll=2)

    return jitted_steps(sweeps, np.zeros_like(rhs), rhs)


def advect(velocity, a):
    n = len(a)

    def sample(planes, x, y):
        i, j = jnp.floor(x).astype(jnp.int32), jnp.floor(y).astype(jnp.int32)
        s, t = x - i, y - j

        def at(f, i, j):
            index = jnp.clip(i, 0, n - 1) * n + jnp.clip(j, 0, n - 1)
            return f.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

        def row(f, j):
            return at(f, i, j) * (1 - s) + at(f, i + 1, j) * s

        return [row(f, j) * (1 - t) + row(f, j + 1) * t for f in planes]

    def carry(src, velocity):
        x, y = jnp.indices((n, n), jnp.float32)
        u, v = sample(velocity, x - 0.5 * velocity[0], y - 0.5 * velocity[1])
        return sample(src, x - u, y - v)

    def twice(a, velocity):
        return lax.fori_loop(0, 2, lambda _, src: carry(src, velocity), a)

    step, state = jitted_steps(twice, components(a), components(velocity))
    return step, lambda: np.stack(state(), -1)


def escape(n):
    def paint(_, limit):
        def row(cx):
            def iterate(state):
                x, y, k, t = state
                for _ in range(4):  # between tests of the whole row
                    k += (x * x + y * y < 4) & (t < limit)
                    x, y, t = x * x - y * y + cx, 2 * x * y + cy, t + 1
                return x, y, k, t

            start = jnp.zeros(n), jnp.zeros(n), jnp.zeros(n, jnp.int32), 0
            return lax.while_loop(lambda state: (state[2] == state[3]).any(), iterate, start)[2]

        # Row by row, the state stays in cache and most rows stop early.
        cy = 3 * jnp.arange(n) / n - 1.5
        return lax.map(row, 3 * jnp.arange(n) / n - 2)

    step, counts = jitted_steps(paint, np.zeros((n, n), np.int32), 200)
    return step, lambda: np.asarray(counts()).mean(axis=0) / 200


def nbody(x):
    n = len(x)

    def attract(_, x):
        def pull(j, totals):
            d = [c[j] - c for c in x]
            weight = lax.rsqrt(d[0] ** 2 + d[1] ** 2 + d[2] ** 2 + 1e-3) ** 3
            return [total + weight * c for total, c in zip(totals, d)]

        # Summing in a loop keeps the n-by-n terms out of memory.
        return [total / n for total in lax.fori_loop(0, n, pull, [jnp.zeros(n)] * 3)]

    step, force = jitted_steps(attract, components(np.zeros_like(x)), components(x))
    return step, lambda: np.stack(force(), -1)
