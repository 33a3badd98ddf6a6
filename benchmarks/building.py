"""What the suites of workloads are built with."""

import numpy as np


def registrar(table):
    def workload(small, large):
        def register(build):
            table[build.__name__] = (build, {"small": small, "large": large})
            return build

        return register

    return workload


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, dtype=np.float32)


def filled(ti, values, dtype=None):
    field = ti.field(dtype or ti.f32, values.shape)
    field.from_numpy(values)
    return field
