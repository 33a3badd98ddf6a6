"""Declaration, assignment and the order of evaluation."""

import numpy as np
import taichi as ti


def case_first_assignment_fixes_the_type():
    """[var.declare] From Taichi 1.7.4 and Quadrants, which agree."""

    @ti.kernel
    def run(a: ti.f32) -> (ti.f32, ti.i32, ti.math.ivec2):
        whole = 1
        whole = a
        narrow: ti.u8 = 1
        narrow = ti.cast(a, ti.i32) * 150
        pair = ti.Vector([1, 2])
        pair = 3
        return whole, narrow, pair

    yield run(2.7), [2, 44, [3, 3]]


def case_scopes():
    """[var.scope] From the rule."""

    @ti.kernel
    def after_its_block(a: ti.i32) -> ti.i32:
        if a:
            inner = 1
        return inner

    @ti.kernel
    def shadowing():
        i = 0
        for i in range(3):
            pass

    @ti.kernel
    def anew(a: ti.i32) -> ti.f32:
        if a:
            name = 1
        name = 2.5
        return name  # noqa: RET504

    yield lambda: after_its_block(1), {"refused": "NameError"}
    yield shadowing, {"refused": "SyntaxError"}
    yield anew(1), 2.5


def case_assignment_copies():
    """[var.value, var.unpack, tensor.swizzle] From Python."""

    @ti.kernel
    def run(a: ti.i32) -> (ti.math.ivec2, ti.math.ivec2, ti.i32, ti.i32):
        v = ti.Vector([a, 2])
        w = v
        w[0] = 9
        v.xy = v.yx
        p, q = a, 5
        p, q = q, p + q
        return v, w, p, q

    yield run(1), [[2, 1], [9, 2], 5, 6]


def case_component_outlives_its_vector():
    """[var.value] From Python."""
    low, high, out = ti.Vector.field(2, ti.i32, 3), ti.Vector.field(2, ti.i32, 3), ti.field(ti.i32, 3)

    @ti.func
    def width(first, second, is_odd):
        end = first
        x = end[0]
        left = x
        if is_odd:
            left = left + 0
        end = second
        x = end[0]
        right = x
        return right - left

    @ti.kernel
    def run(odd: ti.i32):
        for i in range(3):
            first = low[i]
            second = high[i]
            out[i] = width(first, second, i == odd)

    low.fill(2)
    high.fill(7)
    run(1)
    yield out.to_numpy(), [5, 5, 5]


def case_targets_in_order():
    """[var.unpack] From Python."""
    x = ti.field(ti.i32, 2)

    @ti.kernel
    def run():
        i = 0
        i, x[i] = 1, 5

    run()
    yield x.to_numpy(), [0, 5]


def case_augmented_assignment():
    """[var.augmented] From Taichi 1.7.4 and Quadrants, which agree."""

    @ti.kernel
    def run(half: ti.f32) -> ti.math.ivec4:
        a, b, c, d = 1, 10, 7, 6
        a += -half
        b *= half
        c /= 4 * half
        d <<= 1
        return ti.Vector([a, b, c, d])

    yield run(0.5), [1, 5, 3, 12]


def case_read_only():
    """[var.read-only] From the rule."""

    @ti.kernel
    def argument(a: ti.i32):
        a = 2

    @ti.kernel
    def index():
        for i in range(3):
            i = 1

    yield lambda: argument(1), {"refused": "Exception"}
    yield index, {"refused": "Exception"}


def case_capture():
    """[var.capture, call.template] From the rule."""
    step = 1

    @ti.kernel
    def run(base: ti.template()) -> ti.i32:
        return base + step

    yield run(10), 11
    step = 2
    yield [run(10), run(20)], [11, 22]


def case_static_names():
    """[var.static] From the rule."""
    x = ti.field(ti.i32, 3)

    @ti.kernel
    def run():
        count = ti.static(2)
        same = ti.static(x)
        for k in ti.static(range(count)):
            same[k] = k + 1

    run()
    yield x.to_numpy(), [1, 2, 0]


def case_guards():
    """[var.guard] From Python. Debug mode turns a read that should be skipped into an error."""
    ti.init(debug=True)
    x, out = ti.field(ti.i32, 3), ti.Vector.field(3, ti.i32, 5)

    @ti.kernel
    def run():
        for i in out:
            out[i] = [i < 3 and x[i] > 1, x[i - 2] if i >= 2 else -1, 12 // i if i else 0]

    x.from_numpy(np.array([1, 2, 3], np.int32))
    run()
    yield out.to_numpy().T, [[0, 1, 1, 0, 0], [-1, -1, 1, 2, 3], [0, 12, 6, 4, 3]]


def case_effects_in_expressions():
    """[var.order, var.skipped-effects] From Python, and from Taichi 1.7.4."""
    x = ti.field(ti.i32, ())

    @ti.func
    def bump():
        x[None] += 10
        return 1

    @ti.kernel
    def read_first() -> ti.i32:
        x[None] = 1
        return x[None] + bump()

    @ti.kernel
    def two_atomics() -> ti.i32:
        x[None] = 1
        return 100 * ti.atomic_add(x[None], 2) + ti.atomic_add(x[None], 4)

    @ti.kernel
    def skipped(zero: ti.i32) -> ti.i32:
        x[None] = 0
        return zero and bump()

    yield read_first(), {"one of": [2, 12]}
    yield two_atomics(), 103
    yield [skipped(0), x[None]], [0, {"one of": [0, 10]}]
