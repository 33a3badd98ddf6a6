"""Branches, loops, atomics and random numbers. The sizes are prime, so that no block or tile divides them."""

import itertools

import numpy as np
import taichi as ti

N = 601


def same_as_python(function):
    """`function(i)` is plain Python, and so is its own expectation."""
    out, in_kernel = ti.field(ti.i32, N), ti.func(function)

    @ti.kernel
    def run():
        for i in out:
            out[i] += in_kernel(i)

    run()
    return out.to_numpy(), [function(i) for i in range(N)]


def case_branches():
    """[flow.if] From Python."""

    def function(i):
        total = i
        if i % 3 == 0:
            total += 100
            if i % 2 == 0:
                total = -total
        elif i % 5 < 2:
            total = 7
        else:
            inner = i * 2
            if inner > 500:
                inner -= 300
            total += inner
        return total

    yield same_as_python(function)


def case_stores_in_nested_branches():
    """[flow.if] From Python."""
    out = ti.field(ti.i32, N)

    @ti.kernel
    def run():
        for i in out:
            if i % 2 == 0:
                if i % 3 == 0:
                    out[i] = 1
                else:
                    out[i] += 2

    run()
    yield out.to_numpy(), [0 if i % 2 else 2 if i % 3 else 1 for i in range(N)]


def case_while():
    """[flow.while] From Python."""

    def function(i):
        steps, n = 0, i
        while n > 1 and steps < 30:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return n * 100 + steps

    yield same_as_python(function)


def case_jumps():
    """[flow.jump, par.serial] From Python."""

    def function(i):
        total = 0
        for a in range(i % 4, 6):
            if (i + a) % 3 == 0:
                continue
            b = 0
            while True:
                b += 1
                if b * a > i % 11 or b == 4:
                    break
                if b == 2:
                    continue
                total = total * 3 % 1009 + b
            if total > 40:
                break
            total += a
        return total

    yield same_as_python(function)


def case_bounds_are_read_once():
    """[flow.range] From Python."""

    def function(i):
        end, total = i % 7 - 2, 0
        for k in range(-1, end):
            end += 1
            total += k + 5
        return total

    yield same_as_python(function)


def case_range():
    """[flow.range, flow.jump] From Taichi 1.7.4 and Quadrants, which agree."""

    @ti.kernel
    def total(begin: ti.i32, end: ti.f32) -> ti.i32:
        result = 0
        for i in range(begin, end):
            if i == 3:
                continue
            result += i * i
        return result

    @ti.kernel
    def stepped():
        for _ in range(0, 4, 2):
            pass

    @ti.kernel
    def broken():
        for i in range(4):
            if i == 2:
                break

    yield [total(-2, 5.7), total(5, 2), total(4, N)], [26, 0, sum(i * i for i in range(4, N))]
    yield stepped, {"refused": "Exception"}
    yield broken, {"refused": "SyntaxError"}


def case_ndrange():
    """[flow.ndrange, par.serial, flow.jump] From Python's product of ranges."""
    visits = ti.field(ti.i32, (7, 41, 5))

    @ti.kernel
    def mark(rows: ti.i32, columns: ti.i32):
        for at in ti.grouped(ti.ndrange((1, rows), columns, (2, 4))):
            visits[at] += at.sum()

    @ti.kernel
    def order(stop: ti.i32) -> ti.i32:
        digits = 0
        ti.loop_config(serialize=True)
        for i, j in ti.ndrange(3, (1, 3)):
            if i * 2 + j == stop:
                break
            digits = digits * 10 + i * 2 + j
        return digits

    mark(6, 37)
    mark(-2, -2)
    expected = np.zeros((7, 41, 5), int)
    for at in itertools.product(range(1, 6), range(37), range(2, 4)):
        expected[at] = sum(at)
    yield visits.to_numpy(), expected.tolist()
    yield [order(9), order(4)], [123456, 123]


def case_loops_over_fields():
    """[flow.field, mem.offset] From NumPy."""
    x, lone = ti.field(ti.i32, (13, 47), offset=(-3, 5)), ti.field(ti.i32, ())

    @ti.kernel
    def run():
        for i, j in x:
            x[i, j] += 100 * i + j
        for at in ti.grouped(lone):
            lone[at] += 1

    @ti.kernel
    def nested():
        for _ in range(2):
            for i, j in x:
                x[i, j] = 0

    run()
    yield [x.to_numpy(), lone[None]], [np.add.outer(100 * np.arange(-3, 10), np.arange(5, 52)).tolist(), 1]
    yield nested, {"refused": "Exception"}


def case_break_in_a_loop_over_an_array():
    """[flow.field, flow.jump] From Python."""

    @ti.kernel
    def find(a: ti.types.ndarray(ti.i32, 1), wanted: ti.i32) -> ti.i32:
        where = -1
        for _ in range(1):
            for k in a:
                if a[k] == wanted:
                    where = k
                    break
        return where

    yield find(np.array([5, 8, 8], np.int32), 8), 1


def case_static():
    """[flow.static] From Python."""

    @ti.kernel
    def run(a: ti.i32) -> ti.i32:
        total = 0
        for k in ti.static([1, 2, 3, 4]):
            if ti.static(k == 2):
                continue
            if ti.static(k == 4):
                break
            total = total * 10 + k * a
        if ti.static(False):
            total = missing  # noqa: F821
        return total

    yield run(2), 26


def case_loops_in_sequence():
    """[par.sequence, par.shared] From NumPy."""
    x, y = ti.field(ti.i32, N), ti.field(ti.i32, N)

    @ti.kernel
    def run() -> ti.i32:
        total, found = 5, 0
        for i in x:
            x[i] = i
            total += i
        x[0] = total
        for i in y:
            y[i] = x[N - 1 - i] + total
            if i == 300:
                found = y[i]
        return found

    total = 5 + N * (N - 1) // 2
    yield [run(), y.to_numpy()], [300 + total, [*range(total + N - 1, total, -1), 2 * total]]


def case_serial_loop():
    """[par.serial, flow.jump] From Python."""
    x = ti.field(ti.i32, N)

    @ti.kernel
    def run(stop: ti.i32):
        ti.loop_config(serialize=True)
        for i in range(1, N):
            if i % 2 == 0:
                x[i] = x[i - 1]
                continue
            if i > stop:
                break
            x[i] = x[i - 1] + 1

    run(500)
    yield x.to_numpy(), [(i + 1) // 2 * (i <= 500) for i in range(N)]


def case_stores_that_do_not_race():
    """[par.race] From the rule: one value may be stored by all, and a shared one may be read by all."""
    flags, x = ti.field(ti.i32, 3), ti.field(ti.i32, N)

    @ti.kernel
    def run():
        for i in x:
            x[i] = flags[2]
            if i % 200 == 199:
                flags[0] = 7
            if i > N:
                flags[1] = 7

    flags[2] = 4
    run()
    yield [flags.to_numpy(), x.to_numpy()], [[7, 0, 4], [4] * N]


def case_races():
    """[par.race] From the rule."""
    x = ti.field(ti.i32, 4)

    @ti.kernel
    def run(stride: int, reach: int):
        for i in range(3):
            x[i * stride] = x[i + reach] + i + 1

    yield lambda: run(0, 1), {"undefined": "par.race"}
    yield lambda: run(1, 1), {"undefined": "par.race"}
    x.fill(0)
    run(1, 0)
    yield x.to_numpy(), [1, 2, 3, 0]


def case_atomics(op=("add", "sub", "mul", "min", "max", "and", "or", "xor"), dtype=("i32", "u32", "i64", "f32", "f64")):
    """[atomic.update, atomic.order] From NumPy. The floats are such that no order rounds."""
    atomic, kind = getattr(ti, f"atomic_{op}"), np.dtype(f"{dtype[0]}{int(dtype[1:]) // 8}")

    @ti.kernel
    def run(values: ti.types.ndarray(), shared: ti.types.ndarray(), own: ti.types.ndarray(), old: ti.types.ndarray()):
        for i in values:
            if i % 5 != 0:
                atomic(shared[i * i % 7], values[i])
                atomic(shared[7], values[i])
                old[i] = atomic(own[i], values[i])

    i = np.arange(N)
    initial, values = {  # Such that an iteration which is left out shows if it takes part with any number.
        "mul": (3, np.where(i % 97 == 1, -2, 1)),
        "min": (100, i % 23 + 2),
        "max": (-100, -(i % 23) - 2),
        "and": (-1, ~(2 << i % 9)),
        "or": (1, 4 << i % 9),
    }.get(op, (3, i % 23 - 6))
    values, shared = values.astype(kind), np.full(8, initial).astype(kind)
    own, old = (i % 4).astype(kind), np.zeros(N, kind)
    if op in ("and", "or", "xor") and dtype[0] == "f":
        yield lambda: run(values, shared, own, old), {"refused": "Exception"}
        return
    names = {"sub": "subtract", "mul": "multiply", "min": "minimum", "max": "maximum", "add": "add"}
    exact, taken = getattr(np, names.get(op, f"bitwise_{op}")), i % 5 != 0
    expected = [shared.copy(), np.where(taken, exact(own, values), own), np.where(taken, own, 0)]
    exact.at(expected[0], (i * i % 7)[taken], values[taken])
    exact.at(expected[0], (i * 0 + 7)[taken], values[taken])
    run(values, shared, own, old)
    yield [shared, own, old], [array.tolist() for array in expected]


def case_atomics_on_variables_and_vectors():
    """[atomic.update] From the rule."""
    pair = ti.Vector.field(2, ti.f32, ())

    @ti.kernel
    def run(nan: ti.f32) -> (ti.i32, ti.i32, ti.math.vec2):
        count = 3
        before = ti.atomic_sub(count, 4.9)
        for i in range(N):
            pair[None] += ti.Vector([1, i % 2])
        ti.atomic_max(pair[None].x, nan)
        old = ti.atomic_min(pair[None], 400)
        return before, count, old

    yield [run(float("nan")), pair.to_numpy()], [[3, -1, [N, 300]], [400, 300]]


def case_slots_from_a_counter():
    """[par.order, atomic.order] From the rule: each slot is taken once, by anyone."""
    counts, slots = ti.field(ti.i32, 3), ti.field(ti.i32, (3, N))

    @ti.kernel
    def run():
        for i in range(1, N):
            if i % 7 != 0:
                slot = ti.atomic_add(counts[i % 3], 1)
                slots[i % 3, slot] = i

    run()
    for row, (count, found) in enumerate(zip(counts.to_numpy(), slots.to_numpy())):
        yield sorted(found[:count]), [i for i in range(N) if i % 7 and i % 3 == row]


def case_float_sum():
    """[atomic.order] From the exact sum, with the error of any order."""

    @ti.kernel
    def run() -> ti.f32:
        total = 0.0
        for i in range(N):
            total += 1 / (i + 1)
        return total

    exact = sum(1 / (i + 1) for i in range(N))
    yield run(), {"near": exact, "within": N * 2**-24 * exact}


def case_random():
    """[random.range, random.draws] From the rule. Each bound is over six standard deviations wide."""

    def draws():
        ti.init(random_seed=3)
        floats, integers = ti.Vector.field(2, ti.f32, 4001), ti.field(ti.i32, 4001)

        @ti.kernel
        def run():
            ti.loop_config(serialize=True)
            for i in range(4001):
                floats[i] = ti.Vector([0.0, 0.0]) + ti.random()
                integers[i] = ti.random(ti.i32)

        run()
        return floats.to_numpy(), integers.to_numpy()

    floats, integers = draws()
    yield [floats.min() >= 0, floats.max() < 1, (floats[:, 0] == floats[:, 1]).all()], [True] * 3
    yield [floats.mean(), floats.var(), (integers < 0).mean()], {"near": [0.5, 1 / 12, 0.5], "within": 0.05}
    yield draws()[1], integers.tolist()
