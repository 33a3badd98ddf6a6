"""Threads that share a loop give the interpreter's results, and the same bits however many there are."""

import subprocess
import sys
import threading
from unittest import mock

import jax
import numpy as np
import pytest
from support import executables, load, start

import taijax as ti
from taijax.jax_backend.host.team import Pace
from taijax.jax_backend.xla_cpu import in_place

SETUP = """
n, m = 37, 29
x, y = ti.field(int, (n, m)), ti.field(int, (n, m))
u, flat, total = ti.field(int, (3, n, m)), ti.field(int, n * m), ti.field(int, ())
fields = x, y, u, flat, total
@ti.kernel
def k(t: int) -> int:
    s = 0
"""

SHARED = {
    "masked rows": "for i, j in x:\n  if (i + j) % 3: y[i, j] += x[i, j]",
    "bounds of the run": "for i, j in ti.ndrange(n - t, (t, m - t)):\n  if x[i, j] > 0: y[i, j] = t",
    "rows that spill": "for i, j in ti.ndrange(n, m + 3):\n  if 2 <= j < m + 2: y[i, j - 2] += i",
    "rows outside": "for i, j in ti.ndrange(n + 9, m):\n  if 4 <= i < n + 4: u[t, i - 4, j] += i",
    "steps of time": "for i, j in x: u[t, i, j] = u[t - 1, (i + 1) % n, j] - u[t - 1, i, ti.max(j - 1, 0)]",
    "flat index": "for i, j in x: flat[i * m + j] += x[i, j]",
    "a range that moves": "for i, j in ti.ndrange(n, (t, t + 3)): flat[3 * i + j] += x[i, j]",
    "boxes at an edge": "for i in flat:\n  flat[t + 6 + i % 16] += 1\n  if t > 9: flat[t - 10 + i % 16] += 1",
    "own scatter": "for i in range(n):\n  for k in range(i % 5): y[i, x[i, k] % m] += ti.atomic_add(y[i, 0], 1)",
    "histogram": "for i, j in x:\n  if j != 3: flat[x[i, j] % 7] += i",
    "sums of a slab": "for i, j in x: u[t, (i + 1) % n, (j - 1) % m] += u[t - 1, i, j]",
    "locals": "for i in flat: s += flat[i]\ntotal[None] = s\nfor i in flat: flat[i] -= s + total[None]",
    "extremes": "for i, j in x:\n  ti.atomic_max(total[None], x[i, j] * j)\n  ti.atomic_min(s, y[i, j] * i)",
    "serial parts": "s = ti.atomic_add(total[None], 2)\nfor i in flat: flat[i] += s\n"
    "if t:\n  for i in range(9):\n    s += flat[i]\n    flat[i] = s\nfor i in flat: flat[i] *= s",
    "loops in turn": "for i, j in x: y[i, j] += x[n - 1 - i, j]\nfor i, j in x: x[i, j] = y[n - 1 - i, j] % 9",
}

NOT_SHARED = {
    "a counter": "for i in flat: flat[i] = ti.atomic_add(total[None], 1)",
    "reads of neighbours": "for i in range(1, n * m): flat[i] += flat[i - 1]",
    "stores that may meet": "for i, j in x: flat[x[i, j] % 7] = i",
    "a sum that is read": "for i in flat:\n  total[None] += 1\n  flat[i] = total[None]",
}


def outcome(form, body, **options):
    start(form, **options)
    names = load(SETUP + "".join(f"    {line}\n" for line in [*body.splitlines(), "return s"]))
    for field in names["fields"]:
        field.from_numpy(np.random.default_rng(1).integers(-20, 20, field.shape))
    with executables() as made:
        results = [names["k"](t) for t in (1, 2) * 3]
    return made, [results, *(field.to_numpy() for field in names["fields"])]


@pytest.mark.parametrize("name", SHARED)
def test_a_shared_loop_agrees_with_the_interpreter(name):
    (executable,), found = outcome("jax-team", SHARED[name])
    assert executable.program.compiled.can_share
    assert not any("one thread" in note for _, note in executable.plan.notes)
    np.testing.assert_equal(found, outcome("ref", SHARED[name])[1])


@pytest.mark.parametrize("name", NOT_SHARED)
def test_a_loop_whose_order_would_show_has_one_thread(name):
    (executable,), _ = outcome("jax-team", NOT_SHARED[name])
    assert not executable.plan.is_shared


def test_each_worker_has_its_own_stacks():
    start("jax-team")
    x = ti.field(int, 40)

    @ti.real_func
    def fibonacci(n: int) -> int:
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @ti.kernel
    def tabulate():
        for i in x:
            x[i] = fibonacci(i % 10)

    tabulate()
    assert x.to_numpy().tolist() == [0, 1, 1, 2, 3, 5, 8, 13, 21, 34] * 4
    assert "all threads" in tabulate.explain()


def splatted(threads):
    start("jax", cpu_max_num_threads=threads)
    points, grid = ti.field(float, 200_003), ti.field(float, 64)
    points.from_numpy(np.random.default_rng(0).random(points.shape))

    @ti.kernel
    def splat() -> float:
        total = 0.0
        for i in points:
            grid[int(64 * points[i]) % 64] += ti.exp(points[i])
            total += points[i]
        return total

    with executables() as made, mock.patch.object(Pace, "wants_team", return_value=True) as asked:
        totals = [splat() for _ in range(5)]
    assert (made[0].plan.is_shared, asked.called) == (True, threads > 1)
    return totals, grid.to_numpy()


def test_float_sums_have_the_same_bits_on_any_number_of_threads():
    totals, grid = splatted(1)
    assert len(set(totals)) == 1
    for threads in 2, 5:
        np.testing.assert_equal(splatted(threads), (totals, grid))


@pytest.mark.parametrize("write", ["x[i + 1] = 1", "y[i // 49] += 1"])
def test_a_fault_of_any_worker_is_raised_once(write):
    start("jax-team")
    names = load(f"x, y = ti.field(int, 50), ti.field(int, 1)\n@ti.kernel\ndef k():\n    for i in x:\n        {write}")
    names["k"]()
    with pytest.raises(ti.UndefinedBehaviour, match=r"outside shape \(\d+,\)"):
        ti.sync()
    assert names["x"].to_numpy().sum() + names["y"][0] == 49


@ti.kernel
def bump(x: ti.template()):
    for i in x:
        x[i] += 1


def test_python_threads_may_launch_at_once():
    start("jax-team")
    x = ti.field(int, 100)
    bump(x)

    def work():
        for step in range(300):
            bump(x)
            assert step % 7 or x[0] > 0

    threads = [threading.Thread(target=work) for _ in range(3)]
    for action in threading.Thread.start, threading.Thread.join:
        list(map(action, threads))
    assert x.to_numpy().tolist() == [901] * 100


def test_a_worker_that_fails_leaves_nobody_waiting():
    start("jax-team", cpu_max_num_threads=4)
    x = ti.field(int, 100)
    with executables() as made:
        bump(x), ti.sync()
    program = made[0].program

    def execute(views, compiled=program.compiled):
        if threading.current_thread() is not threading.main_thread():
            raise jax.errors.JaxRuntimeError("out of memory")
        return compiled.execute(views)

    program.compiled = program.compiled._replace(execute=execute)
    with pytest.raises(jax.errors.JaxRuntimeError, match="out of memory"):
        bump(x), ti.sync()
    x.fill(0), bump(x)
    assert x.to_numpy().tolist() == [1] * 100


def test_a_program_that_rewrites_a_plane_is_not_shared():
    def verdict(change):
        def function(plane):
            state = jax.lax.while_loop(lambda x: x[0] < 9, change, in_place.owned(plane))
            return in_place.kept(state[:1], state)

        client = in_place.client_for(1)
        plane = jax.ShapeDtypeStruct((99,), np.int32, sharding=jax.sharding.SingleDeviceSharding(client.device))
        return client.compile(jax.jit(function).lower(plane), {}, False, [99])[1]

    assert verdict(lambda x: jax.lax.dynamic_update_slice(x, x[:2] + 1, [0]))
    assert not verdict(lambda x: x + 1)


def test_a_forked_process_does_not_wait_for_threads_that_it_lacks(tmp_path):
    (script := tmp_path / "forks.py").write_text("""
import os, taijax as ti
ti.init(cpu_max_num_threads=2)
x = ti.field(float, 1 << 20)
@ti.kernel
def bump():
    for i in x:
        x[i] += 1
bump(), ti.sync()
child = os.fork()
bump()
assert x[-1 + x.shape[0]] == 2
os._exit(0) if not child else exit(os.waitpid(child, 0)[1] != 0)
""")
    subprocess.run([sys.executable, "-W", "ignore", script], check=True, timeout=120)


@pytest.mark.parametrize("start_at", [0, 1, 7])
@pytest.mark.parametrize(
    ("body", "is_shared"),
    [
        ("a[i] += b[i] + b[i - 1]", True),
        ("if b[i].x % 2: a[i].y = i", True),
        ("if i >= t: a[i - t] = b[i]", False),
        ("a[b[i].x % 9] += 1", True),
    ],
)
def test_a_large_array_is_used_in_place(start_at, body, is_shared):
    def run(form):
        start(form)
        names = load(
            f"A = ti.types.ndarray(ti.math.ivec2)\n@ti.kernel\ndef k(a: A, b: A, t: int):\n for i in a:\n  {body}"
        )
        whole = np.random.default_rng(0).integers(0, 50, (2, 300), np.int32)
        with executables() as made:
            names["k"](*whole[:, start_at : start_at + 202].reshape(2, -1, 2), 5)
        return whole, made

    found, (executable,) = run("jax-team")
    assert (executable.layouts[0].is_borrowed, executable.program.compiled.can_share) == (True, is_shared)
    np.testing.assert_equal(found, run("numpy")[0])
