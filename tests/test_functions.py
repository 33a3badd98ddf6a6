"""Kernels, funcs, templates and classes."""

import gc
import weakref

import numpy as np
import pytest
from support import executables, load

import taijax as ti


def test_func_arguments_are_copied_unless_they_are_templates(engine):
    x = ti.field(int, 2)

    @ti.func
    def bump(copy, place: ti.template(), by: int = 1.9):
        copy += by
        place += by
        return copy, by

    @ti.kernel
    def k() -> (int, int):
        return bump(x[0], place=x[1])

    assert (k(), x.to_numpy().tolist()) == ([1, 1], [0, 1])


def test_operands_are_evaluated_as_python_would(engine):
    x = ti.field(int, ())

    @ti.func
    def add_ten():
        x[None] += 10
        return 1

    @ti.kernel
    def k(no: int) -> int:
        skipped = (no and add_ten()) + (add_ten() if no else 0)
        return x[None] + add_ten() + skipped

    assert (k(0), x[None]) == (1, 10)


def test_static_code_is_decided_at_compile_time(engine):
    @ti.func
    def power(x, n: ti.template()):
        if ti.static(n == 0):
            return 1
        else:  # noqa: RET505
            return x * power(x, n - 1)

    @ti.kernel
    def k(x: int, degrees: ti.template()) -> int:
        total = 0
        for n in ti.static(degrees):
            if ti.static(n > 4):
                break
            total += power(x, n)
        terms = [x * k for k in range(3)]
        terms[0] = 1000
        return total + sum(terms)

    assert (k(2, (0, 3)), k(2, (1, 5, 2))) == (1015, 1008)


def test_globals_are_read_once_for_each_instance(engine):
    scale = 2

    @ti.kernel
    def k(tag: ti.template()) -> int:
        return scale

    before = k(1)
    scale = 3
    assert (before, k(1), k(True), k(1.0)) == (2, 2, 3, 3)


def test_data_oriented_classes(engine):
    @ti.data_oriented
    class Counter:
        def __init__(self, step):
            self.step, self.count = step, ti.field(int, ())

        @staticmethod
        @ti.func
        def twice(x):
            return 2 * x

        @ti.func
        def amount(self):
            return self.step

        @ti.kernel
        def tick(self) -> int:
            self.count[None] += self.amount()
            return self.count[None]

    class Fast(Counter):
        @ti.func
        def amount(self):
            return self.twice(self.step)

    slow, fast = Counter(1), Fast(5)
    assert [slow.tick(), fast.tick(), slow.tick()] == [1, 10, 2]
    storage = weakref.ref(slow.count.memory.storage)
    del slow
    gc.collect()
    assert storage() is None


def test_a_kernel_is_compiled_again_after_init(engine):
    @ti.kernel
    def third() -> float:
        return float(ti.cast(1, int)) / 3

    narrow = third()
    ti.init(backend=engine, default_fp=ti.f64)
    assert (narrow, third()) == (float(np.float32(1 / 3)), 1 / 3)


def test_swapping_fields_or_changing_scalars_compiles_nothing():
    ti.init()
    a, b = ti.field(int, 4), ti.field(int, 4)

    @ti.kernel
    def step(source: ti.template(), target: ti.template(), by: int):
        for i in source:
            target[i] = source[i] + by

    with executables() as compiled:
        for by in [1] * 12 + [2, 3] * 4:
            step(a, b, by)
            a, b = b, a
    assert (len(compiled), a[0]) == (1, 32)


@pytest.mark.parametrize("dtype", [ti.u1, ti.i8, ti.u16, ti.f16, ti.i64, ti.u64, ti.f64], ids=str)
def test_scalars_cross_exactly(engine, dtype):
    @ti.kernel
    def echo(before: ti.u8, x: dtype, after: ti.i16) -> (ti.u8, dtype, ti.i16):
        return before, x, after

    value = float(dtype.numpy.type(0.1)) if dtype.is_float else dtype.highest
    assert echo(255, after=-3, x=value) == [255, value, -3]


def test_annotations_may_be_strings(engine):
    source = """from __future__ import annotations
def make():
    pair = ti.types.vector(2, int)
    @ti.kernel
    def total(v: pair) -> int:
        return v.sum()
    return total
"""
    assert load(source)["make"]()([2, 3]) == 5


def test_print(form, capsys):
    @ti.kernel
    def k(x: float, wide: ti.f64):
        print("values:", x, wide, x > 0, ti.Matrix([[1, 2], [3, 4]]), (1, x), sep=" | ")
        for i in range(70):
            if i % 30 == 0:
                print(f"{{{i:03d}}}", end=" ")
                print("{1:.1f} {0}".format(i, ti.Vector([x, i])))  # noqa: UP030, UP032

    k(0.5, 0.1)
    print("after")
    assert capsys.readouterr().out.splitlines() == [
        "values: | 0.500000 | 0.100000000000 | 1 | [[1, 2], [3, 4]] | [1, 0.500000]",
        "{000} [0.5, 0.0] 0",
        "{030} [0.5, 30.0] 30",
        "{060} [0.5, 60.0] 60",
        "after",
    ]
