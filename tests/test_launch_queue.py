"""Launches that wait, and run as one program, give what they would have given one by one."""

import gc
import weakref
from unittest import mock

import numpy as np
import pytest
from support import copies, start

import taijax as ti
from taijax.jax_backend import launch_queue
from taijax.jax_backend.launch_queue import Rolled


@ti.kernel
def mix(source: ti.template(), target: ti.template(), factor: int):
    for i in target:
        target[i] = target[i] * factor + source[(i + 1) % source.shape[0]]


@ti.kernel
def put(target: ti.template(), at: int, value: ti.i64):
    target[at] += value


def rolled_programs():
    return mock.patch.object(Rolled, "__init__", autospec=True, side_effect=Rolled.__init__)


def history(form, seed):
    start(form)
    random, (a, b), seen = np.random.default_rng(seed), (ti.field(ti.i64, 50) for _ in range(2)), []
    launches = [lambda k: mix(a, b, k), lambda k: mix(b, a, k), lambda k: put(a, k, k << 40), lambda k: b.fill(k)]
    looks = [lambda k: seen.append(a[k]), lambda k: a.__setitem__(k, 1), lambda k: b.from_numpy(a.to_numpy() + k)]
    for length in random.choice([1, 3, 40, 700], 6):
        for choice in random.choice(4, length, p=[0.4, 0.4, 0.15, 0.05]):
            launches[choice](int(random.integers(50)))
        looks[random.integers(3)](int(random.integers(50)))
    return seen, a.to_numpy(), b.to_numpy()


@pytest.mark.parametrize("form", ["jax", "jax-team", "jax-accelerator"])
@pytest.mark.parametrize("seed", range(3))
def test_any_sequence(form, seed):
    with mock.patch.multiple(launch_queue, _LAUNCHES_PER_MEMBER=20, _LAUNCHES_PER_WEIGHT=2):
        np.testing.assert_equal(history(form, seed), history("numpy", seed))


def test_counts_and_arguments_compile_nothing_more_and_nothing_is_copied():
    start("jax")
    a, b = ti.field(int, 5000), ti.field(int, 5000)
    with rolled_programs() as made:
        for count in 3000, 17, 400:
            for step in range(count):
                put(a, step, 1), mix(a, b, 0)
            ti.sync()
    assert (made.call_count, a.to_numpy().sum()) == (1, 3417)
    assert copies(made.call_args.args[0].program) == 0


def test_a_fault_is_raised_once_and_the_rest_still_runs():
    start("jax")
    a = ti.field(int, 50)
    for at in range(-1, 50):
        put(a, at, 1)
    with pytest.raises(ti.UndefinedBehaviour, match="outside"):
        a.to_numpy()
    assert a.to_numpy().tolist() == [1] * 50


def test_a_rolled_program_keeps_no_field_alive():
    start("jax")
    a = ti.field(int, 50)
    for at in range(50):
        put(a, at, 1)
    ti.sync()
    storage = weakref.ref(a.memory.storage)
    del a
    gc.collect()
    assert storage() is None
