"""Cases that need eight devices, and so a process of their own. test_sharding.py runs them all in one.

`python tests/spread_cases.py [NAME...]` prints each one's traceback, which is empty if it passes.
"""

import contextlib
import functools
import io
import json
import math
import pickle
import re
import sys
import traceback
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import executables, load

import taijax as ti

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import gradients
import workloads

DEVICES = 8
CASES = {}

_COLLECTIVE = r"= (\S+|\(.*?\)) (all-gather|all-reduce|all-to-all|reduce-scatter|collective-\w+?)(?:-start)?\("


def case(function):
    CASES[function.__name__] = function
    return function


def spread(**options):
    ti.init(**{"devices": DEVICES, "split_threshold": 0, **options})


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def traffic(text):
    """Each collective in a program's HLO, with the number of scalars in the largest array that it gives."""
    found = []
    for result, kind in re.findall(_COLLECTIVE, text):
        shapes = re.findall(r"\[([\d,]*)\]", result)
        found.append((kind, max(math.prod(map(int, filter(None, shape.split(",")))) for shape in shapes)))
    return found


def traffic_of(made):
    programs = made[0].backend._programs.values()
    return [item for program in programs if program.is_compiled for item in traffic(program.compiled.as_text())]


def assert_only_halos(moved, row):
    assert ("collective-permute", row) in moved, moved
    assert all(size <= (row if kind == "collective-permute" else kind == "all-reduce") for kind, size in moved), moved


def assert_close(found, expected):
    """Sums are grouped differently, and products fused differently, on several devices."""
    error, scale = np.abs(found - expected).max(), np.abs(expected).max()
    assert error <= 1e-5 * scale, (error, scale)


def blocks_of(field):
    return {shard.data.shape for plane in field.memory.storage.planes() for shard in plane.addressable_shards}


# The workloads


def run_workload(name, **options):
    build, sizes = (workloads.WORKLOADS | gradients.WORKLOADS)[name][:2]
    ti.init(**options)
    with executables() as made:
        step, result = build(ti, sizes["small"])
        step()
        return result(), traffic_of(made)


@case
def jacobi_moves_only_halo_rows():
    found, moved = run_workload("jacobi", devices=DEVICES)
    np.testing.assert_array_equal(found, run_workload("jacobi", devices=1)[0])
    assert_only_halos(moved, 64)


@case
def mpm_agrees_with_one_device():
    found, moved = run_workload("mpm", devices=DEVICES, split_threshold=0)
    assert_close(found, run_workload("mpm", devices=1)[0])
    assert moved


@case
def wave_grad_agrees_with_one_device():
    found, moved = run_workload("wave_grad", devices=DEVICES)
    assert_close(found, run_workload("wave_grad", devices=1)[0])
    assert 0 < max(size for _, size in moved) <= 2 * 64 * 64, moved


# Stencils


def stencil(body, shape, split, row, element=(), loop="i, j in y"):
    """It agrees with NumPy's engine, and only rows of this size travel."""
    source = f"@ti.kernel\ndef k(x: ti.template(), y: ti.types.ndarray(), end: int):\n    for {loop}:\n        {body}"
    kind, results = ti.types.vector(*element, ti.f32) if element else ti.f32, []
    for backend in "numpy", "jax":
        spread(backend=backend)
        x, y = ti.field(kind, shape, split=split), ti.ndarray(kind, shape, split=split)
        x.from_numpy(np.round(100 * noise(*shape, *element)))
        with executables() as made:
            load(source, n=shape[0], m=shape[-1])["k"](x, y, shape[0] - 1)
            results.append(y.to_numpy())
    np.testing.assert_array_equal(*results)
    assert blocks_of(y).pop()[split] == -(-shape[split] // DEVICES)
    moved = traffic_of(made)
    if row:
        assert_only_halos(moved, row)
    return moved


_STAR = "if 0 < i < n - 1 and 0 < j < m - 1: y[i, j] = x[i - 1, j] + 2 * x[i + 1, j] + x[i, j - 1] - x[i, j + 1]"
_CLAMPED = "y[i, j] = x[max(i - 1, 0), j] + 2 * x[min(i + 1, n - 1), max(j - 1, 0)]"
_WRAPPED = "y[i, j] = x[(i - 1) % n, j] + 2 * x[(i + 1) % n, (j + 1) % m]"
_STENCILS = {
    "on_axis_1": (_STAR, (24, 32), 1, 24),
    "of_vectors": (_STAR, (32, 24), 0, 24, (3,)),
    "of_stacked_vectors": (_STAR, (32, 24), 0, 24, (17,)),
    "with_filler": (_STAR, (35, 24), 0, 24),
    "in_three_dimensions": (
        "y[i, j, k] = x[i, j - 1, k] + 2 * x[i + 1, j + 1, k] + x[i, j, k - 1]",
        *((6, 34, 5), 1, 5 * 4, ()),
        "i, j, k in ti.ndrange(n - 1, (1, 33), (1, m))",
    ),
    "clamped": (_CLAMPED, (32, 24), 0, 24),
    "clamped_with_filler": (_CLAMPED, (35, 24), 0, 24),
    "wrapped": (_WRAPPED, (32, 24), 0, 24),
    "wrapped_with_filler_on_axis_1": (_WRAPPED, (24, 35), 1, 24),
    "that_adds_to_neighbours": ("y[max(i - 1, 0), j] += x[i, j]; y[(i + 1) % n, j] += 2 * x[i, j]", (35, 24), 0, 24),
    "with_an_inner_loop": (
        "for d in range(-1, 2): y[i, j] += (d + 2) * x[max(0, min(n - 1, i + d)), j]",
        (35, 24),
        0,
        24,
    ),
}
CASES |= {f"a_stencil_{name}": functools.partial(stencil, *parts) for name, parts in _STENCILS.items()}


@case
def run_time_bounds_move_no_field():
    body, loop = "y[i, j] = x[i - 1, j] + 2 * x[i + 1, j]", "i, j in ti.ndrange((1, end), m)"
    moved = stencil(body, (520, 64), 0, None, loop=loop)
    assert ("collective-permute", 64) in moved
    assert max(size for _, size in moved) < 2 * 4096, moved  # A tile of the unaligned loop, which takes no trip here.


@case
def a_huge_loop_stays_whole():
    spread()
    n = 1 << 14
    source = f"@ti.kernel\ndef k(x: ti.types.ndarray(), y: ti.types.ndarray()):\n    for i, j in y:\n        {_STAR}\n"
    k, backend = load(source, n=n, m=n)["k"], ti.runtime.program.current().backend
    small = ti.ndarray(ti.f32, (8, 8))
    with executables() as made:
        k(small, ti.ndarray(ti.f32, (8, 8)))
    huge = backend.layout_of_copy(small.memory.storage.layout, (n, n), ti.f32)
    text = type(made[0])(backend, made[0].original, [huge, huge]).program.compiled.as_text()
    assert_only_halos(traffic(text), n)
    assert " while(" not in text


# Where fields are kept


@case
def fields_are_split_as_asked():
    ti.init(devices=DEVICES)
    placed, pair = ti.Matrix.field(2, 2, float, split=-1), ti.Struct.field({"a": int, "b": float}, (3, 9), split=1)
    ti.root.dense(ti.ij, (2, 4)).dense(ti.ij, 4).place(placed, placed.grad)
    array = ti.Vector.ndarray(2, float, (16, 3), needs_grad=True, split=0)
    expected = [
        (ti.field(float, (64, 65)), (8, 65)),
        (ti.field(float, (4, 1024)), (4, 128)),
        (pickle.loads(pickle.dumps(ti.field(float, (3, 3), split=1))), (3, 1)),
        *((x, (8, 2)) for x in (placed, placed.grad)),
        *((x, (3, 2)) for x in (pair.a, pair.b)),
        *((x, (2, 3)) for x in (array, array.grad)),
    ]
    assert [blocks_of(x) for x, _ in expected] == [{shape} for _, shape in expected]
    assert not any(x.memory.storage.layout.partition for x in (ti.field(int, 4095), ti.field(int, 9999, split=False)))


@case
def the_host_never_gives_a_device_a_whole_field():
    spread()
    compiled, original = [], jax._src.compiler.backend_compile_and_load

    def record(*args, **kwargs):
        compiled.append(original(*args, **kwargs))
        return compiled[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax._src.compiler, "backend_compile_and_load", record)
        x, contents = ti.Vector.field(2, ti.f64, (203, 301), split=1), noise(203, 301, 2).astype(np.float64) / 3
        x.fill([1, -0.0])
        assert (x[202, 300][0], math.copysign(1, x[0, 0][1])) == (1, -1)
        x.from_numpy(contents)
        x[100, 299] = contents[100, 299] = 7, 8
        assert (x[100, 299][1], x[5, 40][1]) == (8, contents[5, 40, 1])
        np.testing.assert_array_equal(x.to_numpy(), contents)
    shapes = [shape for program in compiled for shape in re.findall(r"\[([\d,]+)\]", program.get_hlo_text())]
    assert max(math.prod(map(int, shape.split(","))) for shape in shapes) == 203 * 38
    assert blocks_of(x) == {(203, 38)}


@case
def jax_arrays_come_and_go_split():
    spread()
    x, odd, contents = ti.Vector.field(2, float, (4, 16)), ti.field(float, 13), noise(4, 16, 2)
    x.from_jax(jnp.asarray(contents))
    doubled = 2 * x.to_jax()
    assert doubled.sharding.shard_shape(doubled.shape) == (4, 2, 2)
    x.from_jax(doubled)
    odd.from_jax(doubled[0, :13, 0])
    np.testing.assert_array_equal(x.to_numpy(), 2 * contents)
    np.testing.assert_array_equal(odd.to_jax(), 2 * contents[0, :13, 0])


# The rest of the language


@case
def irregular_accesses_stay_right():
    spread()
    x, counts, slots = ti.field(int, 50), ti.field(int, (2, 11)), ti.field(int, 50, split=False)
    other = ti.field(int, (2, 11), split=0)

    @ti.kernel
    def k(counts: ti.template(), out: ti.types.ndarray(), end: int) -> int:
        total = 0
        for i in x:
            slots[i] = ti.atomic_add(counts[1, x[i] % 11], 1)
            counts[0, x[i] % 7] += i
            out[i] = x[x[i]]
        for i in range(-3, end):
            if 0 <= i < 50:
                total += x[i]
        return total + x[end - 10]

    order, out = np.random.default_rng(0).permutation(50), np.zeros(50, np.int32)
    x.from_numpy(order)
    for target in counts, other:
        assert k(target, out, 55) == order.sum() + order[45]
        sums = np.bincount(order % 7, np.arange(50), 11)
        np.testing.assert_array_equal(target.to_numpy(), [sums, np.bincount(order % 11)])
    np.testing.assert_array_equal(out, order[order])
    assert len(set(zip(order % 11, slots.to_numpy()))) == 50


@case
def bitwise_atomics_combine_across_devices():
    spread()
    x, totals, given = ti.field(ti.i64, 11), ti.field(ti.i64, 3), (np.arange(11) * -(3**30)) | 5
    x.from_numpy(given)
    totals[0] = -1

    @ti.kernel
    def k():
        for i in x:
            ti.atomic_and(totals[0], x[i])
            ti.atomic_or(totals[1], x[i])
            ti.atomic_xor(totals[2], x[i])

    k()
    assert totals.to_numpy().tolist() == [op.reduce(given) for op in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)]


@case
def prints_and_faults_come_once():
    spread(debug=True)
    x = ti.field(int, 10)

    @ti.kernel
    def k(far: int, end: int):
        for i in x:
            x[i + far] = i
            assert i < 9 or end, "the last"
            if i % 4 == 0:
                print(i)

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        k(0, 1)
        jax.jit(ti.functional(lambda: k(0, 1)))()
        jax.effects_barrier()
        assert printed.getvalue() == "0\n4\n8\n" * 2
        with pytest.raises(ti.UndefinedBehaviour, match=r"outside shape \(10,\)"):
            k(1, 1)
        with pytest.raises(ti.TaichiAssertionError, match="the last"):
            k(0, 0)


@case
def a_tape_keeps_its_logs_beside_their_fields():
    def gradient(**options):
        ti.init(**options)
        u, loss = ti.field(float, (3, 40, 32), needs_grad=True, split=2), ti.field(float, (), needs_grad=True)
        u.from_numpy(noise(3, 40, 32))

        @ti.kernel
        def step(t: int):
            for i, j in ti.ndrange(40, 32):
                u[t, i, j] *= ti.sin(u[t - 1, i, (j + 1) % 32])
                loss[None] += u[t, i, j]

        with ti.ad.Tape(loss):
            step(1)
            step(2)
        return u.grad.to_numpy()

    with executables() as made:
        found = gradient(devices=DEVICES, split_threshold=0)
    assert_only_halos(traffic_of(made), 40)
    assert_close(found, gradient(backend="numpy"))


@case
def sparse_and_quantised_fields_stay_right():
    spread()
    x, sparse, packed = ti.field(int, 20), ti.field(int), ti.field(ti.types.quant.int(7))
    ti.root.pointer(ti.i, 5).dense(ti.i, 4).place(sparse)
    word = ti.BitpackedFields(max_num_bits=32)
    word.place(packed)
    ti.root.dense(ti.i, 20).place(word)

    @ti.kernel
    def k():
        for i in sparse:
            packed[i] = sparse[i] + i
        for i in x:
            x[i] = packed[19 - i]

    sparse[5] = 30
    k()
    assert x.to_numpy().tolist() == [0] * 12 + [7, 6, 35, 4] + [0] * 4


def _diffusion(**options):
    ti.init(**options)
    a, b = ti.field(float, (35, 24)), ti.field(float, (35, 24))

    @ti.kernel
    def diffuse(x: ti.template(), y: ti.template()):
        for i, j in y:
            y[i, j] = ti.sin(x[max(i - 1, 0), j] + x[(i + 1) % 35, j])

    @ti.functional
    def loss(start):
        a.from_jax(start)
        ti.repeat(3, lambda _: (diffuse(a, b), diffuse(b, a)))
        return a.to_jax().sum()

    return loss


@case
def jax_differentiates_split_fields():
    starts = noise(2, 35, 24)
    expected = jax.jit(jax.vmap(jax.grad(_diffusion(devices=1))))(starts)
    slope = jax.grad(_diffusion(devices=DEVICES, split_threshold=0))
    assert_close(jax.jit(jax.vmap(slope))(starts), expected)
    moved = traffic(jax.jit(slope).lower(starts[0]).compile().as_text())
    assert {size for kind, size in moved if kind == "collective-permute"} == {24}, moved


@case
def the_cpu_backend_takes_sharded_batches():
    mesh, rows = jax.sharding.Mesh(np.array(jax.devices()), ("batch",)), jax.sharding.PartitionSpec("batch")
    batched, starts = jax.vmap(jax.grad(_diffusion())), noise(8, 35, 24)
    expected, sharded = jax.jit(batched)(starts), jax.device_put(starts, jax.sharding.NamedSharding(mesh, rows))
    mapped = functools.partial(jax.shard_map, batched, mesh=mesh, in_specs=rows, out_specs=rows)
    for function in batched, mapped(check_vma=False):
        assert_close(jax.jit(function)(sharded), expected)
    with pytest.raises(ti.TaichiRuntimeError, match="check_vma=False"):
        jax.jit(mapped())(sharded)


@case
def a_traced_function_prints_and_faults():
    spread()
    x, y = ti.field(float, 16), ti.field(float, 16)

    @ti.kernel
    def k(far: int):
        print(far)
        for i in range(15):
            y[i + far] += x[i + 1] ** 2

    @ti.functional
    def loss(start, far):
        x.from_jax(start)
        y.fill(0)
        ti.repeat(2, lambda _: k(far))
        return y.to_jax().sum()

    slope, start = jax.jit(jax.grad(loss)), noise(16)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert_close(slope(start, 1), 4 * start * (np.arange(16) > 0))
        jax.effects_barrier()
        assert printed.getvalue() == "1\n1\n"
        with pytest.raises(jax.errors.JaxRuntimeError, match="outside shape"):
            slope(start, 2).block_until_ready()
        k(0)
        assert printed.getvalue().endswith("\n0\n")


@case
def each_lane_of_a_large_loop_calls_c_once():
    spread()
    code = ti.SourceBuilder.from_source("""
        static int calls;
        extern "C" void twice(int *x) { *x *= 2, __atomic_fetch_add(&calls, 1, __ATOMIC_SEQ_CST); }
        extern "C" void count(int *x) { *x = calls; }
    """)
    x = ti.field(int, 200_003)

    @ti.kernel
    def k() -> int:
        for i in x:
            value = i
            code.twice(value)
            x[i] = value
        calls = 0
        code.count(calls)
        return calls

    assert k() == 200_003
    assert (x.to_numpy() == 2 * np.arange(200_003)).all()


@case
def a_large_loop_prints():
    spread()
    x = ti.field(int, 200_003)

    @ti.kernel
    def k() -> int:
        for i in x:
            x[i] = i
            if i % 100_000 == 2:
                print(i, 0.5 * i)
        return x[5]

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert k() == 5
    assert printed.getvalue() == "2 1.000000\n100002 50001.000000\n200002 100001.000000\n"


def outcome(function):
    try:
        function()
    except BaseException:  # pytest's failures are no `Exception`s.
        return traceback.format_exc()
    return ""


if __name__ == "__main__":
    spread()
    for name in sys.argv[1:] or CASES:
        print(json.dumps([name, outcome(CASES[name])]), flush=True)
