"""Kernels, funcs, assertions and printing."""

import contextlib
import ctypes
import os
import tempfile

import taichi as ti


def case_arguments_and_results():
    """[call.argument, call.result] From Taichi 1.7.4 and Quadrants, which agree."""
    Pair = ti.types.struct(count=ti.i32, at=ti.math.vec2)

    @ti.kernel
    def scalars(a: ti.i32, b: ti.f32) -> (ti.f32, ti.i32):
        return a, b * 2.5

    @ti.kernel
    def compound(pair: Pair, by: ti.math.vec2) -> Pair:
        return Pair(pair.count + 1, pair.at + by)

    yield scalars(b=1, a=3), [3, 2]
    yield lambda: scalars(1.5, 1), {"refused": "TypeError"}
    moved = compound(Pair(1, [2, 3]), ti.math.vec2(0.5, 1))
    yield [moved.count, moved.at], [2, [2.5, 4]]


def case_templates():
    """[call.template] From the rule."""
    x, y = ti.field(ti.i32, 2), ti.field(ti.f32, 2)

    @ti.data_oriented
    class Scaler:
        def __init__(self, by):
            self.by = by

        @ti.kernel
        def run(self, source: ti.template(), target: ti.template()):
            for i in source:
                target[i] = source[i] * self.by + i

    x.fill(3)
    half, triple = Scaler(0.5), Scaler(3)
    half.run(x, y)
    triple.run(y, x)
    yield [y.to_numpy(), x.to_numpy()], [[1.5, 2.5], [4, 8]]


def case_scopes_do_not_mix():
    """[call.scopes] From the rule."""

    @ti.func
    def helper():
        return 1

    @ti.kernel
    def inner():
        pass

    @ti.kernel
    def outer():
        inner()

    yield helper, {"refused": "Exception"}
    yield outer, {"refused": "SyntaxError"}


def case_func_arguments():
    """[func.copy, func.reference] From the rule."""
    x = ti.field(ti.i32, 2)

    @ti.func
    def by_value(v, whole: ti.i32) -> ti.i32:
        v[0] = 100
        return whole + 0.75

    @ti.func
    def by_reference(target: ti.template(), by):
        target += by

    @ti.kernel
    def run(a: ti.f32) -> (ti.f32, ti.math.ivec2):
        v = ti.Vector([1, 2])
        result = by_value(v, a)
        by_reference(v[1], 10)
        by_reference(x[1], v[0])
        return result, v

    yield [run(2.7), x.to_numpy()], [[2, [1, 12]], [0, 1]]


def case_index_of_a_reference():
    """[func.by-name] From the rule, and from Taichi 1.7.4."""
    x = ti.field(ti.i32, 2)

    @ti.func
    def step_then_store(element: ti.template(), index: ti.template()):
        index += 1
        element = 7

    @ti.kernel
    def run():
        i = 0
        step_then_store(x[i], i)

    run()
    yield x.to_numpy(), {"one of": [[7, 0], [0, 7]]}


def case_early_return():
    """[func.return] From the rule."""

    @ti.func
    def sign(a):
        if a < 0:
            return -1
        return 1

    @ti.kernel
    def run(a: ti.i32) -> ti.i32:
        return sign(a)

    yield lambda: run(1), {"refused": "SyntaxError"}


def case_real_funcs():
    """[func.real] From Python."""
    out = ti.Vector.field(2, ti.i32, 37)

    @ti.real_func
    def least_factor(n: ti.i32, tried: ti.ref(ti.i32)) -> ti.i32:
        for d in range(2, n):
            tried += 1
            if n % d == 0:
                return d
        return n

    @ti.kernel
    def run():
        for i in out:
            tried = 0
            factor = least_factor(i, tried)
            out[i] = [factor, tried]

    run()
    factors = [next((d for d in range(2, n) if n % d == 0), n) for n in range(37)]
    yield out.to_numpy(), [[d, d - 1 if d < n else max(0, n - 2)] for n, d in enumerate(factors)]


def case_each_call_has_its_own_variables():
    """[func.real] From Python."""

    @ti.real_func
    def squares(a: ti.f32, b: ti.f32, depth: ti.i32) -> ti.f32:
        if depth == 0:
            return b * b - a * a
        middle = (a + b) / 2
        return squares(a, middle, depth - 1) + squares(middle, b, depth - 1)

    @ti.kernel
    def run(depth: ti.i32) -> ti.f32:
        return squares(0.0, 8.0, depth)

    yield run(3), 64


def case_depth():
    """[func.depth] From the rule."""

    @ti.real_func
    def count(n: ti.i32) -> ti.i32:
        if n == 0:
            return 0
        return count(n - 1) + 1

    @ti.kernel
    def run(n: ti.i32) -> ti.i32:
        return count(n)

    yield run(100), 100
    yield lambda: run(-1), {"undefined": "func.depth"}


def case_assert(debug=(False, True)):
    """[debug.assert] From the rule."""
    ti.init(debug=debug)

    @ti.kernel
    def run(limit: ti.i32) -> ti.i32:
        for i in range(50):
            assert i < limit, "too far"
        return limit

    yield run(50), 50
    yield lambda: run(49), {"refused": "AssertionError"} if debug else 49


def case_print():
    """[debug.print] From Taichi 1.7.4 and Quadrants, which agree."""

    @ti.kernel
    def run(a: ti.f32):
        print(a, ti.f64(0.1), -3, ti.Vector([1, 2]), sep=";")
        ti.loop_config(serialize=True)
        for i in range(2):
            print(f"{i:02d}:{a:.2f}", end=" ")

    # An implementation may write through Python or through C.
    with tempfile.TemporaryFile("a+") as file, contextlib.redirect_stdout(file):
        console = os.dup(1)
        os.dup2(file.fileno(), 1)
        try:
            run(0.5)
            ti.sync()
            ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
        finally:
            os.dup2(console, 1)
            os.close(console)
        file.seek(0)
        text = file.read()
    yield text, "0.500000;0.100000000000;-3;[1, 2]\n00:0.50 01:0.50 "
