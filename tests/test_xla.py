"""What the speed of the JAX engine rests on, checked in the compiled program and never by the clock."""

import contextlib
import re
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest
from support import copies, executables, hlo, load, start

import taijax as ti

N = 4099 * 16


def compiled(body, form="jax"):
    start(form)
    header = f"x = ti.field(float, {N})\ny = ti.field(float, {N})\n@ti.kernel\ndef k(t: int):\n"
    with executables() as made:
        load(header + body)["k"](1)
    return made[0]


@pytest.mark.parametrize("form", ["jax-tiles", "jax-lane"])
@pytest.mark.parametrize(
    "body",
    [
        "x[i], y[i] = x[i] + y[i], y[i] - x[i]",
        "y[(i * i) % 100] += x[i]; y[i % 7 + 100] += 1",
        "y[i] = x[i]; x[i] = 0",
        "y[i] = ti.atomic_add(x[i // 3], 1); x[i // 5] += y[i]",
    ],
)
def test_no_field_is_copied(form, body):
    assert copies(compiled(f"    for i in x:\n        {body}\n", form).program) == 0


def test_a_launch_costs_what_it_touches():
    executable = compiled("    for i in range(100):\n        x[t * 100 + i] += x[t * 100 + i - 100]\n")
    assert copies(executable.program) == 0
    assert executable.program.compiled.loaded.get_compiled_memory_stats().temp_size_in_bytes < N


def test_affine_accesses_are_slices():
    text = hlo(compiled("    for i in x:\n        if i > 0:\n            y[i] = x[i - 1] + x[i]\n").program)
    assert not re.search(r" (gather|scatter|pad)\(", text)


def test_a_boundary_test_shrinks_the_box():
    body = f"    for i in x:\n        if 2 < i < {N - 1}:\n            y[i] = x[i - 3]\n"
    text = compiled(body, "jax-accelerator").program.compiled.as_text()
    assert f"f32[{N - 4}]" in text
    assert not re.search(r" (pad|select)\(", text)


def test_the_tags_reach_xla_and_the_pure_form_has_none():
    executable = compiled("    for i in x:\n        while x[i] < i % 5:\n            x[i] += t\n")
    assert re.search(r'inlineable="false",xla_cpu_small_call="true"', hlo(executable.program))
    executable = compiled("    for i in x:\n        while x[i] < i % 5:\n            x[i] += t\n", "jax-accelerator")

    def final(start, t):
        return executable.pure([[start]], [t]).planes[0][0]

    starts = np.zeros((2, N), np.float32)
    assert "xla_cpu" not in jax.jit(final).lower(starts[0], np.int32(1)).as_text()
    assert jax.vmap(final)(starts, np.array([1, 3], np.int32))[:, 4].tolist() == [4, 6]


def test_fields_are_donated():
    start("jax-accelerator")
    x = ti.field(float, N)

    @ti.kernel
    def bump():
        x[0] += 1

    bump()
    ti.sync()  # The first launch may have been given NumPy's memory, which it cannot take.
    address = x.memory.storage.planes()[0].unsafe_buffer_pointer()
    assert x[0] == 1  # Reading must not pin the memory.
    bump()
    ti.sync()
    assert x.memory.storage.planes()[0].unsafe_buffer_pointer() == address


@pytest.mark.parametrize(
    "program",
    [
        "ti.init(backend='ref'); ti.init(backend='numpy'); assert 'jax' not in sys.modules",
        "np.random.seed(1); ti.init(); assert np.random.rand() == np.random.RandomState(1).rand()",
        "ti.init(); x = ti.field(ti.f64, 1); x.memory.storage.views; import jax; assert not jax.config.x64_enabled",
    ],
)
def test_taijax_is_a_quiet_guest(program):
    subprocess.run([sys.executable, "-c", f"import sys, numpy as np, taijax as ti; {program}"], check=True)


def test_arrays_of_ever_new_lengths_compile_few_programs():
    start("jax")

    @ti.kernel
    def accumulate(a: ti.types.ndarray(ti.math.ivec2), last: int) -> int:
        for i in a:
            a[i] += a.shape[0]
        a[last].x = 0
        return a[a.shape[0]].y

    with executables() as made:
        for n in range(260, 300):
            a = np.ones((n, 2), np.int32)
            assert accumulate(a, n - 1) == 0
            assert a.tolist() == [[n + 1, n + 1]] * (n - 1) + [[0, n + 1]]
    assert len(made) == 4
    with pytest.raises(ti.UndefinedBehaviour, match="outside the array"):
        accumulate(a, n)


@pytest.mark.parametrize("form", ["jax", "jax-team", "jax-accelerator"])
def test_ctrl_c_loses_no_field(form):
    start(form)
    x = ti.Vector.field(2, int, 8)

    @ti.kernel
    def bump():
        for i in x:
            x[i] += 1

    bump(), bump()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    for attempt in range(100):
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 1e-4 + attempt * 1e-6)
            for _ in range(1000):
                bump()
        assert np.unique(x.to_numpy()).size == 1
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("condition", ["pair.x - pair.y != 0", "2**pair.x > 1", "t > 0", "i // t == i"])
def test_a_box_keeps_its_size_when_the_data_decides(condition):
    start("jax")
    body = f"    for i in x:\n        pair = x[i]\n        if {condition}:\n            x[i] = [7, 7]\n"
    names = load(f"x = ti.Vector.field(2, int, {N})\nx.fill([1, 0])\n@ti.kernel\ndef k(t: int):\n{body}")
    names["k"](1)
    assert (names["x"].to_numpy() == 7).all()
