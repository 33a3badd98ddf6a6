"""Each shape of loop that real programs contain, on every engine and schedule."""

import numpy as np
import pytest
from support import load

import taijax as ti


def filled(dtype, values, **options):
    field = ti.field(dtype, np.shape(values), **options)
    field.from_numpy(np.asarray(values))
    return field


def numbers(*shape, below=100):
    return np.random.default_rng(0).integers(0, below, shape)


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (7, 131), (3, 601)])
def test_guarded_stencil(form, shape):
    source, (n, m) = filled(int, numbers(*shape)), shape
    out = ti.field(int, shape)

    @ti.func
    def at(i, j):
        return source[i, j] if 0 <= i < n and 0 <= j < m else 0

    @ti.kernel
    def k():
        for i, j in out:
            out[i, j] = at(i - 1, j) + 2 * at(i, j + 2) + source[ti.max(i - 1, 0), (j + 1) % m]
            if j + 1 < m:
                out[i, j] += at(i + 1, j - 1)

    k()
    x = source.to_numpy()
    padded = np.pad(x, 2)
    expected = padded[1:-3, 2:-2] + 2 * padded[2:-2, 4:] + np.roll(x, -1, 1)[np.maximum(np.arange(n) - 1, 0)]
    expected[:, :-1] += padded[3:-1, 1:-4]
    np.testing.assert_array_equal(out.to_numpy(), expected)


def test_bounds_known_only_at_run_time(form):
    x, expected = ti.field(int, 700, offset=-50), np.zeros(700, int)

    @ti.kernel
    def k(begin: int, end: int, shift: int):
        for i in range(begin, end):
            x[i + shift] += i

    for begin, end, shift in (-50, 650, 0), (3, 4, 1), (9, 2, 0), (0, 300, 350), (100, 357, -150):
        k(begin, end, shift)
        expected[np.arange(begin, end) + shift + 50] += np.arange(begin, end)
    np.testing.assert_array_equal(x.to_numpy(), expected)


def test_more_iterations_than_any_tile_holds():
    ti.init(backend="numpy")
    x = ti.field(int, (3, 70001))

    @ti.kernel
    def k() -> ti.i64:
        total = ti.i64(0)
        for i, j in x:
            x[i, j] += i + j
            total += j
        return total

    assert k() == 3 * 70001 * 35000
    np.testing.assert_array_equal(x.to_numpy(), np.add.outer(range(3), range(70001)))


def test_time_indexed_field(form):
    u = ti.field(int, (5, 70))

    @ti.kernel
    def step(t: int):
        for i in range(1, 70):
            u[t, i] = u[t - 1, i - 1] + t

    for t in range(1, 5):
        step(t)
    assert u.to_numpy()[4, :6].tolist() == [0, 4, 7, 9, 10, 10]


def test_in_place_red_black_sweep(form):
    x = filled(int, numbers(9, 41))
    expected = x.to_numpy()

    @ti.kernel
    def sweep(phase: int):
        for i, j in ti.ndrange((1, 8), (1, 40)):
            if (i + j) % 2 == phase:
                x[i, j] = x[i - 1, j] - x[i, j + 1]

    for phase in 0, 1:
        sweep(phase)
        for i, j in np.argwhere(np.indices((7, 39)).sum(0) % 2 == phase) + 1:
            expected[i, j] = expected[i - 1, j] - expected[i, j + 1]
    np.testing.assert_array_equal(x.to_numpy(), expected)


def test_transposed_strided_and_flattened_stores(form):
    a, b, c = ti.field(int, (70, 3)), ti.field(int, (6, 140)), ti.field(int, 210)

    @ti.kernel
    def k():
        for i, j in ti.ndrange(3, 70):
            a[j, i] = b[2 * i, 139 - 2 * j] = c[i * 70 + j] = 100 * i + j

    k()
    expected = np.add.outer([0, 100, 200], range(70))
    np.testing.assert_equal([a.to_numpy().T, b.to_numpy()[::2, ::-2], c.to_numpy().reshape(3, 70)], [expected] * 3)
    assert b.to_numpy().sum() == expected.sum()


@pytest.mark.parametrize(
    ("atomic", "ufunc"),
    [
        (ti.atomic_add, np.add),
        (ti.atomic_sub, np.subtract),
        (ti.atomic_mul, np.multiply),
        (ti.atomic_min, np.minimum),
        (ti.atomic_max, np.maximum),
        (ti.atomic_and, np.bitwise_and),
        (ti.atomic_or, np.bitwise_or),
        (ti.atomic_xor, np.bitwise_xor),
    ],
)
def test_scatters_and_reductions(form, atomic, ufunc):
    values = (2 * numbers(4, 75) + 1).astype(np.int32)
    x, bins, rows, total = filled(int, values), *(filled(int, np.full(shape, 77)) for shape in (9, 4, ()))

    @ti.kernel
    def k():
        for i, j in x:
            if j % 5:
                atomic(bins[x[i, j] % 9], x[i, j])
                atomic(rows[i], x[i, j])
                atomic(total[None], x[i, j])

    k()
    i, j = np.nonzero(np.indices(values.shape)[1] % 5)
    for field, index in (bins, values[i, j] % 9), (rows, i), (total, 0 * i):
        expected = np.full(field.shape or 1, 77, np.int32)
        ufunc.at(expected, index, values[i, j])
        np.testing.assert_array_equal(field.to_numpy().ravel(), expected)


def test_float_extrema_ignore_nan(form):
    x, peaks = filled(float, [1, np.nan, 5, -2] * 20), filled(float, [np.nan, np.nan, 0, 0])

    @ti.kernel
    def k():
        for i in x:
            ti.atomic_max(peaks[0], x[i])
            ti.atomic_min(peaks[2 + i % 2], x[i])
            if x[i] > 9:
                ti.atomic_min(peaks[1], x[i])

    k()
    np.testing.assert_array_equal(peaks.to_numpy(), [5, np.nan, 0, -2])


def test_slots_from_atomic_counters(form):
    home = numbers(300, below=7)
    cell, count, members, kept = filled(int, home), ti.field(int, 7), ti.field(int, (7, 80)), ti.field(int, 300)

    @ti.kernel
    def k() -> int:
        length = 0
        for p in cell:
            members[cell[p], ti.atomic_add(count[cell[p]], 1)] = p
            if cell[p] > 3:
                kept[ti.atomic_add(length, 1)] = p
        return length

    length = k()
    assert sorted(kept.to_numpy()[:length]) == np.flatnonzero(home > 3).tolist()
    for c in range(7):
        assert sorted(members.to_numpy()[c, : count[c]]) == np.flatnonzero(home == c).tolist()


def test_divergent_loops(form):
    steps = ti.field(int, 150)

    @ti.kernel
    def collatz():
        for start in steps:
            if start == 0:
                continue
            n = start
            while True:
                if n == 1:
                    break
                steps[start] += 1
                if n % 2 == 0:
                    n //= 2
                    continue
                n = 3 * n + 1

    collatz()
    assert [steps[k] for k in (0, 1, 2, 3, 27, 97)] == [0, 0, 1, 7, 111, 118]


def test_break_leaves_every_axis_of_an_ndrange(form):
    found = ti.Vector.field(2, int, 70)

    @ti.kernel
    def k():
        for target in found:
            for a, b in ti.ndrange((1, 9), (1, target % 9 + 1)):
                if a * b >= target:
                    found[target] = [a, b]
                    break

    k()
    for t, got in enumerate(found.to_numpy().tolist()):
        assert got == next(([a, b] for a in range(1, 9) for b in range(1, t % 9 + 1) if a * b >= t), [0, 0])


def test_serial_loop(form):
    x = filled(int, numbers(200))
    expected = np.cumsum(x.to_numpy())

    @ti.kernel
    def prefix_sum(limit: int) -> int:
        last = 0
        ti.loop_config(serialize=True)
        for i in range(1, 200):
            x[i] += x[i - 1]
            last = i
            if x[i] > limit:
                break
        return last

    last = prefix_sum(5000)
    assert last == np.argmax(expected > 5000)
    np.testing.assert_array_equal(x.to_numpy()[: last + 1], expected[: last + 1])


def test_a_store_to_a_shared_local_is_seen_afterwards(form):
    x = filled(int, np.arange(300))

    @ti.kernel
    def find(wanted: int) -> (int, int):
        where, seen = -1, 0
        for i in x:
            if x[i] == wanted:
                where, seen = i, 1
        return where, seen

    assert (find(123), find(999)) == ([123, 1], [-1, 0])


def test_grouped_loops_and_offsets(form):
    x, scalar = ti.field(int), ti.field(int, ())
    ti.root.dense(ti.i, 2).dense(ti.ij, (2, 3)).place(x, offset=(-4, 10))

    @ti.kernel
    def k():
        for index in ti.grouped(x):
            for step in ti.static(ti.grouped(ti.ndrange(2, 2))):
                x[index] += (index + step).dot([100, 1])
        for index in ti.grouped(scalar):
            scalar[index] += 1

    k()
    assert (x.shape, x[-4, 10], x.to_numpy()[3, 2], scalar[None]) == ((4, 3), -1358, -150, 1)


def test_spin_lock(form):
    lock, total = ti.field(int, ()), ti.field(int, ())

    @ti.kernel
    def k():
        for i in range(70):
            while ti.atomic_or(lock[None], 1) == 1:
                pass
            total[None] = total[None] + i
            ti.atomic_and(lock[None], 0)

    k()
    assert total[None] == sum(range(70))


def test_long_local_vectors_as_tables(form):
    depth, histogram = ti.field(int, (2, 70)), ti.field(int, 256)

    @ti.kernel
    def k():
        counts = ti.Vector.zero(int, 256)
        for i, j in depth:
            counts[j * j % 256] += 1
            stack, top = ti.Vector([j if k == 0 else 0 for k in range(300)]), 1
            while top > 0:  # Counts the leaves of a tree that halves j.
                top -= 1
                n = stack[top]
                if n <= 1:
                    depth[i, j] += n
                else:
                    stack[top], stack[top + 1] = n // 2, n - n // 2
                    top += 2
        for k in histogram:
            histogram[k] = counts[k]

    k()
    assert depth.to_numpy().tolist() == [list(range(70))] * 2
    np.testing.assert_array_equal(histogram.to_numpy(), 2 * np.bincount(np.arange(70) ** 2 % 256, minlength=256))


def test_long_elif_chain(engine):
    arms = "".join(f"    elif n == {k}:\n        r = {k * k}\n" for k in range(1, 120))
    source = f"@ti.kernel\ndef k(n: int) -> int:\n    r = 0\n    if n == 0:\n        pass\n{arms}    return r\n"
    assert load(source)["k"](111) == 111**2


def test_a_sum_over_a_range_that_is_known_only_at_run_time(form):
    total = ti.field(float, ())

    @ti.kernel
    def count(begin: int):
        for _ in range(begin, 1):
            total[None] += 1

    count(3), count(-4)
    assert total[None] == 5


@pytest.mark.parametrize("reads_its_slots", [False, True])
def test_an_iterations_slots_come_together_and_in_index_order(form, reads_its_slots):
    taken, count = ti.field(int, 200), ti.field(int, ())

    @ti.kernel
    def run():
        for i in range(40):
            if i % 5 == 0:
                continue
            left = i % 4
            while left:
                left -= 1
                slot = ti.atomic_add(count[None], 1)
                taken[slot] = 10 * i + left
                if (slot < 0) if ti.static(reads_its_slots) else (i == 7):
                    break
            taken[ti.atomic_add(count[None], 1)] = -i

    run()
    runs = [
        [10 * i + left for left in range(i % 4)][::-1][: 3 if reads_its_slots or i != 7 else 1] + [-i]
        for i in range(40)
    ]
    expected, found = [x for i, run in enumerate(runs) if i % 5 for x in run], taken.to_numpy()[: count[None]].tolist()
    assert sorted(found) == sorted(expected) and (reads_its_slots or found == expected)


def test_draws_that_add_up_to_nothing_still_see_the_counter(engine):
    seen, top = ti.field(int, (3, 2)), ti.field(int, ())

    @ti.kernel
    def run():
        for i in range(3):
            for j in range(2):
                seen[i, j] = ti.atomic_add(top[None], i % 2)

    top[None] = 100
    run()
    assert seen.to_numpy().tolist() == [[100, 100], [100, 101], [102, 102]]
