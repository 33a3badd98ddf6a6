"""Quantised types, and the words that hold them."""

import numpy as np
import taichi as ti

N = 96
quant = ti.types.quant


def packed(*kinds, size=N, bits=32, shared=False):
    fields, word = [ti.field(kind) for kind in kinds], ti.BitpackedFields(bits)
    word.place(*fields, shared_exponent=shared)
    ti.root.dense(ti.i, size).place(word)
    return fields


def array(kind, count, size=N):
    field = ti.field(kind)
    ti.root.dense(ti.i, size // count).quant_array(ti.i, count, 32).place(field)
    return field


def contents(field):
    return field.to_numpy(dtype=np.float64)


def stored(field, values, dtype=np.float32):
    """What a kernel leaves of the values."""

    @ti.kernel
    def store(given: ti.types.ndarray()):
        for i in given:
            field[i] = given[i]

    store(np.array(values, dtype))
    return contents(field)[: len(values)]


def case_refusals():
    """[quant.place] From Taichi."""
    real = quant.float(5, 8)
    yield lambda: packed(quant.int(20), quant.int(13)), {"refused": "RuntimeError"}
    yield lambda: packed(real, shared=True), {"refused": "SyntaxError"}
    yield lambda: packed(real, quant.float(6, 8), shared=True), {"refused": "RuntimeError"}
    yield lambda: ti.Vector.field(2, [quant.int(4), real]), {"refused": "RuntimeError"}


def case_components_of_their_own_types():
    """[quant.place, quant.compute] From the rule."""
    x = ti.Vector.field(2, [quant.fixed(8, scale=0.5), quant.float(5, 3)])
    for k in range(2):
        word = ti.BitpackedFields(32)
        word.place(x.get_scalar_field(k))
        ti.root.dense(ti.i, 2).place(word, offset=-1)

    @ti.kernel
    def run():
        for i in x:
            x[i] = [1.3 + i, 11 + i]

    run()
    yield contents(x), [[0.5, 10], [1.5, 12]]


def case_integers_wrap():
    """[quant.int, quant.compute] From the rule."""
    signed, unsigned = packed(quant.int(5), quant.int(3, False))
    yield stored(signed, [15, 16, -16, -17, 33], np.int32), [15, -16, -16, 15, 1]
    yield stored(unsigned, [7.9, 8, 13]), [7, 0, 5]


def case_fixed_point():
    """[quant.fixed] From the rule."""
    signed, unsigned = packed(quant.fixed(4, max_value=8), quant.fixed(4, False, max_value=4))
    yield stored(signed, [0.4, 0.5, -2.5, 7.4, 8, -8]), [0, 1, -3, 7, -8, -8]
    yield stored(unsigned, [0.125, 3.8, 4]), [0.25, 3.75, 0]


def case_floats():
    """[quant.float] From the rule."""
    signed, unsigned = packed(quant.float(5, 4), quant.float(5, 4, False))
    yield stored(signed, [1.0625, -1.0625, 1.99, 2**-14, 2**-15, 0]), [1.125, -1.125, 2, 2**-14, 0, 0]
    yield stored(unsigned, [1.0625, -3, 2**16]), [1.0625, 3, 2**16]


def case_overflow_stays_in_its_element():
    """[quant.overflow] From the rule."""
    small, beside = packed(quant.float(3, 2), quant.int(20))
    stored(small, [1e30, 1e20])
    yield contents(beside)[:2], [0, 0]


def case_shared_exponent():
    """[quant.shared] From the rule."""
    a, b = packed(quant.float(6, 5), quant.float(6, 5), size=1, shared=True)

    @ti.kernel
    def both(x: ti.f32, y: ti.f32):
        a[0] = x
        b[0] = y

    both(-12.4, 2.6)
    yield [a[0], b[0]], [-12, 3]
    a[0] = 20
    yield [a[0], b[0]], [20, 4]
    both(0.25, 0.125)
    yield [a[0], b[0]], [0.25, 0.125]


def case_small_beside_large():
    """[quant.shared] From the rule."""
    a, b = packed(quant.float(6, 5), quant.float(6, 5), size=1, shared=True)
    a[0], b[0] = 1024, -0.001
    yield b[0] == 0, True


def case_neighbours_in_a_struct():
    """[quant.neighbours] From Python."""
    a, b, c = packed(quant.int(9), quant.int(9), quant.int(9))
    c.from_numpy(np.full(N, -7, np.int32))

    @ti.kernel
    def run():
        for i in range(2 * N):
            beside = c[i // 2]
            if i % 2:
                a[i // 2] = beside - i
            else:
                b[i // 2] = i

    run()
    yield [contents(x) for x in (a, b, c)], [[-8 - 2 * i for i in range(N)], [2 * i for i in range(N)], [-7] * N]


def case_neighbours_in_an_array():
    """[quant.neighbours, quant.hint] From Python."""
    x, y = array(quant.int(1, False), 32), array(quant.int(1, False), 32)
    y.from_numpy(np.ones(N, np.uint32))

    @ti.kernel
    def run():
        for i in range(3 * N):
            x[i % N] = i % 3 == 0
        ti.loop_config(bit_vectorize=True)
        for i in x:
            y[i] = x[i]

    run()
    yield contents(y), [1, 0, 0] * (N // 3)


def case_sums_keep_their_carries():
    """[quant.atomic, quant.neighbours] From Python."""
    low, middle, high = packed(quant.int(3, False), quant.int(4), quant.fixed(5, scale=0.5), size=1)
    counts = array(quant.int(4, False), 8, size=8)

    @ti.kernel
    def run():
        for i in range(N + 5):
            low[0] += 3
            middle[0] -= 1
            high[0] += 0.6
            counts[i % 7] += 5

    run()
    yield [low[0], middle[0], high[0]], [7, -5, 2.5]
    yield contents(counts), [11, 11, 11, 6, 6, 6, 6, 0]


def case_old_values():
    """[quant.atomic] From Python."""
    _, counter = packed(quant.int(3), quant.int(7, False), size=1)
    counters, tickets = array(quant.int(5, False), 4, size=4), ti.field(ti.i32, (2, N))

    @ti.kernel
    def run():
        for i in range(N):
            tickets[0, i] = ti.atomic_add(counter[0], 1)
            tickets[1, i] = 4 * ti.atomic_add(counters[i % 4], 1) + i % 4

    run()
    yield np.sort(tickets.to_numpy()), [list(range(N))] * 2


def case_other_atomics():
    """[quant.atomic, quant.neighbours] From Python."""
    least, flags, total = packed(quant.int(8), quant.int(6, False), quant.float(5, 10), size=1)

    @ti.kernel
    def run():
        for i in range(N):
            ti.atomic_min(least[0], i * 7 % N - 50)
            flags[0] |= 1 << i % 5
            total[0] += 0.5

    run()
    yield [least[0], flags[0], total[0]], [-50, 31, N / 2]
