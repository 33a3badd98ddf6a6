"""One computation through each interface that users call, and the transfers around it. A suite for compare.py."""

import numpy as np
from building import filled, jitted_steps, registrar, uniform

WORKLOADS = {}
workload = registrar(WORKLOADS)(small=1009, large=2_000_003)


def damping(ti):
    @ti.func
    def damped(y, x):
        return 0.9 * y + 0.1 * ti.sqrt(x)

    return damped


def on_fields(ti, n):
    damped, x, y = damping(ti), filled(ti, uniform(n)), ti.field(ti.f32, n)

    @ti.kernel
    def update():
        for i in y:
            y[i] = damped(y[i], x[i])

    return update, y


def on_arrays(ti, x, y):
    damped = damping(ti)

    @ti.kernel
    def update(x: ti.types.ndarray(), y: ti.types.ndarray()):
        for i in y:
            y[i] = damped(y[i], x[i])

    return lambda: update(x, y)


@workload
def fields(ti, n):
    update, y = on_fields(ti, n)
    return update, y.to_numpy


@workload
def ndarrays(ti, n):
    x, y = ti.ndarray(ti.f32, n), ti.ndarray(ti.f32, n)
    x.from_numpy(uniform(n))
    return on_arrays(ti, x, y), y.to_numpy


@workload
def numpy_arrays(ti, n):
    y = np.zeros(n, np.float32)
    return on_arrays(ti, uniform(n), y), y.copy


@workload
def torch_args(ti, n):
    import torch

    y = torch.zeros(n)
    return on_arrays(ti, torch.from_numpy(uniform(n)), y), y.numpy


@workload
def returned_value(ti, n):
    damped, x, y = damping(ti), filled(ti, uniform(n)), ti.field(ti.f32, n)

    @ti.kernel
    def update() -> ti.f32:
        total = 0.0
        for i in y:
            y[i] = damped(y[i], x[i])
            total += y[i]
        return total

    return update, lambda: np.array([update()])


@workload
def data_oriented(ti, n):
    damped = damping(ti)

    @ti.data_oriented
    class Filter:
        def __init__(self):
            self.x, self.y = filled(ti, uniform(n)), ti.field(ti.f32, n)

        @ti.kernel
        def update(self):
            for i in self.y:
                self.y[i] = damped(self.y[i], self.x[i])

    instance = Filter()
    return lambda: instance.update(), instance.y.to_numpy


@workload
def functional_repeat(ti, n):
    """Fifty launches: as one loop under `jax.jit` on taijax, and one by one on a peer."""
    launches, (update, y) = 50, on_fields(ti, n)
    if not hasattr(ti, "functional"):
        return lambda: [update() for _ in range(launches)], y.to_numpy

    @ti.functional
    def rollout(state):
        y.from_jax(state)
        ti.repeat(launches, lambda _: update())
        return y.to_jax()

    return jitted_steps(rollout, np.zeros(n, np.float32))


def loaded(ti, n, *components):
    """A field of scalars or vectors, its values, and an empty field like it."""
    values = uniform(n, *components)
    x, y = (ti.Vector.field(*components, ti.f32, n) if components else ti.field(ti.f32, n) for _ in range(2))
    x.from_numpy(values)
    return x, values, y


def to_numpy(x, values, y):
    return x.to_numpy, x.to_numpy


def from_numpy(x, values, y):
    return lambda: y.from_numpy(values), y.to_numpy


def fill(x, values, y):
    return lambda: x.fill(0.5), x.to_numpy


def copy_from(x, values, y):
    return lambda: y.copy_from(x), y.to_numpy


def register(transfer, kind, *components):
    def build(ti, n):
        return transfer(*loaded(ti, n, *components))

    build.__name__ = f"{transfer.__name__}_{kind}"
    workload(build)


for transfer in to_numpy, from_numpy, fill, copy_from:
    register(transfer, "scalar")
    register(transfer, "vector", 3)


@workload
def torch_conversion(ti, n):
    x, _, _ = loaded(ti, n, 3)
    return lambda: x.from_torch(x.to_torch()), x.to_numpy
