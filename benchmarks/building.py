"""What the suites of workloads are built with."""

import numpy as np


def registrar(table):
    def workload(small, large, gpu=None):
        """`gpu` is a size that fills one, if any does."""

        def register(build):
            table[build.__name__] = (build, {"small": small, "large": large, "gpu": gpu or large})
            return build

        return register

    return workload


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, dtype=np.float32)


def filled(ti, values, dtype=None):
    field = ti.field(dtype or ti.f32, values.shape)
    field.from_numpy(values)
    return field


def jitted_steps(function, state, *constants):
    """A step that replaces `state` by `function(state, *constants)` under `jax.jit`, and a reader of the state."""
    import jax

    function = jax.jit(function, donate_argnums=0, keep_unused=True)
    state, constants = jax.tree.map(jax.numpy.array, (state, constants))

    def step():
        nonlocal state
        state = jax.block_until_ready(function(state, *constants))

    return step, lambda: state
