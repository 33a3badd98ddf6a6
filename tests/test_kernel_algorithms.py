"""The algorithms of `ti.algorithms` that kernels call."""

from contextlib import contextmanager

import numpy as np
import pytest
from support import start

import taijax as ti

alg = ti.algorithms
Array = ti.types.ndarray()

DTYPES = [ti.i32, ti.u32, ti.f32, ti.i64, ti.u64, ti.f64]
SIZES = [0, 1, 256, 521]  # A block has 256 elements.
LENGTH = 530
UNTOUCHED = 77
UFUNCS = {"add": np.add, "min": np.fmin, "max": np.fmax}


def untouched(dtype, length=LENGTH):
    return np.full(length, UNTOUCHED, dtype.numpy)


def padded(front):
    """What an output holds if only its front was written."""
    return np.concatenate([front, np.full(LENGTH - len(front), UNTOUCHED, front.dtype)])


@contextmanager
def scratch_of(slots, dtype=ti.u32):
    """Only its first `slots` may change. It has one length for all sizes, so that JAX compiles once."""
    scratch = untouched(dtype, 2000)
    yield scratch
    assert set(scratch[slots:]) == {UNTOUCHED}


def field_of(contents, dtype):
    made = ti.field(dtype, np.shape(contents))
    made.from_numpy(np.asarray(contents, dtype.numpy))
    return made


def extremes(dtype):
    return (-np.inf, np.inf) if dtype.is_float else (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)


def numbers(dtype, length=LENGTH):
    """Integers of the whole range, or floats whose sums are exact in any order."""
    rng = np.random.default_rng(0)
    if dtype.is_float:
        return (rng.integers(-4000, 4000, length) / 4).astype(dtype.numpy)
    return rng.integers(*extremes(dtype), length, dtype.numpy)


def running(op, values, dtype):
    """The result for each prefix, from the empty one to the whole."""
    lowest, highest = extremes(dtype)
    first = np.array([{"add": 0, "min": highest, "max": lowest}[op]], dtype.numpy)
    return UFUNCS[op].accumulate(np.concatenate([first, values]), dtype=dtype.numpy)


@pytest.mark.parametrize(("op", "dtype"), list(zip(["add", "min", "max", "max", "add", "min"], DTYPES)), ids=str)
def test_reduce_and_scan(engine, op, dtype):
    @ti.kernel
    def k(values: Array, total: Array, out: Array, unused: Array, scratch: Array, n: int):
        getattr(alg, "reduce_" + op)(values, total, unused, n, dtype, 2)
        getattr(alg, "exclusive_scan_" + op)(values, out, scratch, n, dtype, 2)

    values, wide = numbers(dtype), ti.u32 if dtype.bits == 32 else ti.u64
    if dtype.is_float:
        values[[0, 300]] = np.nan
    for n in SIZES:
        total, out = untouched(dtype, 1), untouched(dtype)
        unused = untouched(wide, alg.reduce_scratch_slots(n))
        with scratch_of(alg.exclusive_scan_scratch_slots(n), wide) as scratch:
            k(values, total, out, unused, scratch, n)
        expected = running(op, values[:n], dtype)
        assert total[0] == expected[-1]
        np.testing.assert_array_equal(out, padded(expected[:-1]))


def test_a_scan_in_place_keeps_small_floats_beside_a_large_one(engine):
    x = field_of([1] * 255 + [2**24 - 255] + [1] * 44, ti.f32)
    scratch = ti.field(ti.u32, alg.exclusive_scan_scratch_slots(300))

    @ti.kernel
    def k():
        alg.exclusive_scan_add(x, x, scratch, 300, float, 2)

    k()
    np.testing.assert_array_equal(x.to_numpy(), np.r_[np.arange(256), 2**24 + np.arange(44)].astype(np.float32))


def test_select(engine):
    @ti.kernel
    def k(values: Array, flags: Array, out: Array, count: Array, scratch: Array, n: int):
        alg.select(values, flags, out, count, scratch, n, 2)

    values, mixed = numbers(ti.u64), numbers(ti.i32) % 3
    for n, flags in [*((n, mixed) for n in SIZES), (1, mixed * 0), (1, mixed + 1), (-300, mixed)]:
        out, count = untouched(ti.u64), untouched(ti.i32, 1)
        with scratch_of(alg.select_scratch_slots(n)) as scratch:
            k(values, flags, out, count, scratch, n)
        expected = values[(flags != 0) & (np.arange(LENGTH) < n)]
        assert count[0] == len(expected)
        np.testing.assert_array_equal(out, padded(expected))


def test_select_copies_structs(engine):
    item = ti.types.struct(id=ti.i16, at=ti.math.vec2)
    items, out = item.field(shape=3), item.field(shape=3)
    flags, count, scratch = field_of([0, 1, 1], ti.i32), ti.field(int, 1), ti.field(ti.u32, 1)
    for i in range(3):
        items[i] = item(i + 1, [i, -i])

    @ti.kernel
    def k():
        alg.select(items, flags, out, count, scratch, 3, 1)

    k()
    assert out.id.to_numpy().tolist() == [2, 3, 0]
    assert out.at.to_numpy().tolist() == [[1, -1], [2, -2], [0, 0]]


@pytest.mark.parametrize(("key_dtype", "value_dtype"), [(ti.f32, ti.i32), (ti.u64, ti.f32)], ids=str)
def test_reduce_by_key(engine, key_dtype, value_dtype):
    @ti.kernel
    def k(keys: Array, values: Array, run_keys: Array, sums: Array, runs: Array, scratch: Array, n: int):
        alg.reduce_by_key_add(keys, values, run_keys, sums, runs, scratch, n, value_dtype, 2)

    keys, values = (numbers(ti.u32) % 3).astype(key_dtype.numpy), numbers(value_dtype)
    keys[0], keys[250:515] = 0, 5  # The second is a run through three blocks.
    if key_dtype.is_float:
        keys[10:13] = np.nan
    for n in SIZES:
        run_keys, sums, runs = untouched(key_dtype), untouched(value_dtype), untouched(ti.i32, 1)
        with scratch_of(alg.reduce_by_key_scratch_slots(n)) as scratch:
            k(keys, values, run_keys, sums, runs, scratch, n)
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][:n])
        assert runs[0] == len(starts)
        np.testing.assert_array_equal(run_keys, padded(keys[starts]))
        np.testing.assert_array_equal(sums, padded(np.add.reduceat(values[:n], starts, dtype=values.dtype)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_sort_orders_each_type_of_key(engine, dtype):
    if dtype.is_float:
        tiny = np.finfo(dtype.numpy).smallest_subnormal
        spread = np.random.default_rng(0).lognormal(0, 9, 6)
        positive = np.sort(np.r_[0, tiny, spread, np.inf, np.nan].astype(dtype.numpy))
        expected = np.r_[np.copysign(positive[::-1], -1), np.copysign(positive, 1)]
    else:
        bytes_alone = [1 << shift for shift in range(0, dtype.bits, 8)]
        expected = np.sort(np.r_[numbers(dtype, 9), np.array([0, *bytes_alone, *extremes(dtype)], dtype.numpy)])
    keys, n = field_of(np.random.default_rng(0).permutation(expected), dtype), field_of(len(expected), ti.i32)
    spare, scratch = ti.field(dtype, len(expected)), ti.field(ti.u32, alg.sort_scratch_slots(len(expected)))

    @ti.kernel
    def k():
        alg.sort(keys, spare, keys, spare, scratch, n, dtype, False, dtype.bits, 1)

    k()
    assert keys.to_numpy().tobytes() == expected.tobytes()


def test_sort_is_stable_and_reads_no_bit_from_end_bit_up(engine):
    @ti.kernel
    def k(keys: Array, spare_keys: Array, values: Array, spare_values: Array, scratch: Array, n: Array):
        alg.sort(keys, spare_keys, values, spare_values, scratch, n, ti.i32, True, 24, 2)

    given = numbers(ti.i32) & ~0x7E7E7C
    for n in SIZES:
        keys, values = given.copy(), np.arange(LENGTH, dtype=np.float64)
        with scratch_of(alg.sort_scratch_slots(n)) as scratch:
            k(keys, untouched(ti.i32), values, untouched(ti.f64), scratch, np.array(n, np.int32))
        order = np.r_[np.argsort(given[:n] & 0xFFFFFF, kind="stable"), np.arange(n, LENGTH)]
        np.testing.assert_array_equal(keys, given[order])
        np.testing.assert_array_equal(values, order)


def test_they_compose_in_a_do_while_loop_with_wide_default_types():
    start("ref", default_ip=ti.i64, default_fp=ti.f64, debug=True)
    keys, values, n = field_of([3, -1, 3, 2, -1], ti.i32), field_of([1, 2, 4, 8, 16], ti.f32), field_of(5, ti.i32)
    other_keys, other_values, runs = ti.field(ti.i32, 5), ti.field(ti.f32, 5), ti.field(int, 1)
    scratch = ti.field(ti.u32, alg.sort_scratch_slots(5))

    @ti.kernel
    def k(trips: Array):
        while ti.graph.do_while(trips):
            alg.sort(keys, other_keys, values, other_values, scratch, n, ti.i32, True, 32, 1)
            alg.reduce_by_key_add(keys, values, other_keys, other_values, runs, scratch, n[None], ti.f32, 1)
            alg.exclusive_scan_add(other_values, values, scratch, runs[0], ti.f32, 1)
            trips[None] -= 1

    k(np.array(2, np.int32))
    assert other_keys.to_numpy()[: runs[0]].tolist() == [-1, 2, 3]
    assert values.to_numpy().tolist() == [0, 18, 44, 1, 4]


@pytest.mark.parametrize("name", ["reduce", "exclusive_scan", "select", "reduce_by_key", "sort"])
def test_scratch_sizes_are_positive_and_the_same_in_a_kernel(name):
    start("ref")
    slots = getattr(alg, f"{name}_scratch_slots")

    @ti.kernel
    def k(n: int) -> int:
        return slots(n)

    for n in [*SIZES, 2**30]:
        assert k(n) == slots(n) > 0


@pytest.mark.parametrize("slots", [alg.reduce_scratch_slots, alg.exclusive_scan_scratch_slots, alg.sort_scratch_slots])
def test_scratch_sizes_refuse_a_capacity_beyond_i32(slots):
    assert slots(1000, 4) == slots(1000)
    with pytest.raises(ValueError, match="log256_max_n"):
        slots(1000, 5)


def test_scratch_that_is_too_small_is_a_fault(engine):
    x, scratch = ti.field(int, 257), ti.field(ti.u32, 1)

    @ti.kernel
    def k():
        alg.exclusive_scan_max(x, x, scratch, 257, int, 2)

    with pytest.raises(ti.TaichiAssertionError, match="outside"):
        k()
        ti.sync()


class Arrays:
    def __init__(self):
        self.i, self.j, self.count = (ti.field(ti.i32, 4) for _ in range(3))
        self.f, self.g, self.short = ti.field(ti.f32, 4), ti.field(ti.f32, 4), ti.field(ti.i16, 4)
        self.s, self.n, self.grid = ti.field(ti.u32, 512), ti.field(ti.i32, ()), ti.field(ti.i32, (2, 2))


CALLS = {
    "reduce_min": lambda a: alg.reduce_min(a.i, a.j, a.s, 4, ti.i32, 1),
    "exclusive_scan_add": lambda a: alg.exclusive_scan_add(a.i, a.j, a.s, 4, ti.i32, 1),
    "select": lambda a: alg.select(a.f, a.i, a.g, a.count, a.s, 4, 1),
    "reduce_by_key_add": lambda a: alg.reduce_by_key_add(a.i, a.f, a.j, a.g, a.count, a.s, 4, ti.f32, 1),
    "sort": lambda a: alg.sort(a.i, a.j, a.f, a.g, a.s, a.n, ti.i32, True, 32, 1),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_must_stand_at_the_top_level_of_a_kernel(name):
    start("ref")
    call, arrays = CALLS[name], Arrays()

    @ti.kernel
    def k():
        for _ in range(2):
            call(arrays)

    with pytest.raises(ti.TaichiSyntaxError, match=f"{name} cannot be called inside a run-time"):
        k()
    with pytest.raises(ti.TaichiSyntaxError, match=f"{name} can be used only inside a kernel"):
        call(arrays)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: alg.reduce_add(a.f, a.g, a.s, 4, ti.i32, 1), "arr must hold i32, not f32"),
        (lambda a: alg.reduce_add(a.i, a.f, a.s, 4, ti.i32, 1), "out must hold i32, not f32"),
        (lambda a: alg.reduce_add(a.short, a.short, a.s, 4, ti.i16, 1), "dtype must be one of .* not i16"),
        (lambda a: alg.reduce_add(a.grid, a.j, a.s, 4, ti.i32, 1), "arr must be a field or an ndarray with one axis"),
        (lambda a: alg.reduce_add([1, 2], a.j, a.s, 2, ti.i32, 1), "arr must be a field or an ndarray"),
        (lambda a: alg.reduce_add(a.i, a.j, a.s, a.f[0], ti.i32, 1), "n must be an integer, not f32"),
        (lambda a: alg.reduce_add(a.i, a.j, a.s, a.n, ti.i32, 1), "pass its element"),
        (lambda a: alg.reduce_add(a.i, a.j, a.s, 4, ti.i32, a.i[0]), "log256_max_n must be a compile-time integer"),
        (lambda a: alg.exclusive_scan_min(a.i, a.j, a.f, 4, ti.i32, 1), "scratch must hold u32, not f32"),
        (lambda a: alg.exclusive_scan_min(a.i, a.j, a.s, 4, ti.i32, 0), "from 1 to 4, not 0"),
        (lambda a: alg.select(a.i, a.f, a.j, a.count, a.s, 4, 1), "flags must hold integers, not f32"),
        (lambda a: alg.select(a.f, a.i, a.j, a.count, a.s, 4, 1), "out must hold f32, not i32"),
        (lambda a: alg.select(a.f, a.i, a.f, a.count, a.s, 4, 1), "arr and out must be different"),
        (lambda a: alg.reduce_by_key_add(a.i, a.f, a.j, a.g, a.count, a.s, 4, ti.i32, 1), "values_in must hold i32"),
        (lambda a: alg.reduce_by_key_add(a.i, a.f, a.i, a.g, a.count, a.s, 4, ti.f32, 1), "keys_in and keys_out"),
        (lambda a: alg.sort(a.i, a.i, a.f, a.g, a.s, a.n, ti.i32, True, 32, 1), "keys and tmp_keys must be different"),
        (lambda a: alg.sort(a.i, a.j, a.f, a.short, a.s, a.n, ti.i32, True, 32, 1), "tmp_values must hold f32"),
        (lambda a: alg.sort(a.i, a.j, a.f, a.g, a.s, a.n, ti.i32, True, 20, 1), "end_bit .* multiple of 8 .* not 20"),
        (lambda a: alg.sort(a.i, a.j, a.f, a.g, a.s, a.n, ti.i32, True, 64, 1), "end_bit .* not 64"),
        (lambda a: alg.sort(a.i, a.j, a.f, a.g, a.s, 4, ti.i32, True, 32, 1), r"n as a field .* of shape \(\)"),
    ],
)
def test_bad_arguments_are_blamed_on_the_kernel(call, message):
    start("ref")
    arrays = Arrays()

    @ti.kernel
    def k():
        call(arrays)

    with pytest.raises((TypeError, ValueError), match=message) as caught:
        k()
    assert caught.value.span.text.strip() == "call(arrays)"


def test_an_array_passed_as_two_arguments_is_one_array():
    start("ref")
    x, n, scratch = ti.ndarray(ti.i32, 4), ti.field(int, ()), ti.field(ti.u32, 512)

    @ti.kernel
    def k(keys: Array, spare: Array):
        alg.sort(keys, spare, keys, spare, scratch, n, ti.i32, False, 32, 1)

    with pytest.raises(ValueError, match="keys and tmp_keys must be different"):
        k(x, x)
