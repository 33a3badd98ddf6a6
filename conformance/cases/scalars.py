"""Types, literals, and what the operations leave open."""

import math

import numpy as np
import taichi as ti


def case_round_trip(dtype=("u1", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64")):
    """[type.scalars] From the types' ranges."""
    kind, bits = getattr(ti, dtype), int(dtype[1:])
    x = ti.field(kind, ())

    @ti.kernel
    def keep(a: kind):
        copy = a
        x[None] = copy

    @ti.kernel
    def give() -> kind:
        return x[None]

    if dtype[0] == "f":
        info = np.finfo(f"f{bits // 8}")
        values = [float(info.max), float(info.tiny), 1 + float(info.eps), -math.inf, math.nan]
    else:
        values = [-(2 ** (bits - 1)), -1, 2 ** (bits - 1) - 1] if dtype[0] == "i" else [0, 2**bits - 1]
    for value in values:
        keep(value)
        yield [give(), x[None]], [value, value]


def case_wide_defaults():
    """[type.defaults, type.literal, op.div] From the rule."""
    ti.init(default_fp=ti.f64, default_ip=ti.i64)

    @ti.kernel
    def run(a: int, b: ti.i32) -> (int, float, float):
        return a * 2**32 + b, 0.1 * b, a / 3

    yield run(1, 1), [2**32 + 1, 0.1, {"near": 1 / 3, "within": 1e-16}]


def case_literals_are_not_weak():
    """[type.literal] From Taichi 1.7.4 and Quadrants, which agree."""

    @ti.kernel
    def run(small: ti.i8, one: ti.f64, half: ti.f16) -> (ti.i32, ti.f64, ti.f64, ti.f64, ti.f64):
        return small + 100, one * 0.1, ti.cast(0.1, ti.f64), one * ti.f64(0.1), half + 1.0

    yield run(100, 1, 2048), [200, float(np.float32(0.1)), float(np.float32(0.1)), 0.1, 2049]


def case_literal_out_of_range():
    """[type.literal-range] From the rule."""

    @ti.kernel
    def untyped() -> ti.u32:
        return ti.u32(1) & 0xFFFFFFFF

    @ti.kernel
    def typed() -> ti.u8:
        return ti.u8(300)

    @ti.kernel
    def fits() -> ti.u32:
        return ti.u32(0xFFFFFFFF)

    yield untyped, {"refused": "TypeError"}
    yield typed, {"refused": "TypeError"}
    yield fits(), 2**32 - 1


def case_python_values():
    """[type.python] From Python."""
    big = 2**40

    @ti.kernel
    def run() -> (ti.i32, ti.f32, ti.i32):
        return big // 2**20, 16777217.0 - 16777216.0, -7 // 2

    yield run(), [2**20, 1, -4]


def case_conditions():
    """[type.condition, op.logic] From Python, and the rule for what is refused."""

    @ti.kernel
    def run(a: ti.i32, b: ti.i32, wide: ti.i64) -> (ti.i32, ti.i32, ti.i32, ti.i32):
        taken = 0
        if wide:
            taken = 1
        return a and b, a or b, not a, taken

    @ti.kernel
    def on_float(a: ti.f32):
        if a:
            pass

    @ti.kernel
    def on_vector(a: ti.i32):
        if ti.Vector([a, a]):
            pass

    yield run(2, 5, 2**32), [5, 2, 0, 1]
    yield run(0, 5, 0), [0, 5, 1, 0]
    yield lambda: on_float(1), {"refused": "TypeError"}
    yield lambda: on_vector(1), {"refused": "TypeError"}


def case_wrong_domain(op=("floor", "round", "sin", "tanh")):
    """[op.domain] From Taichi 1.7.4 and Quadrants, which agree."""
    function = getattr(ti, op)

    @ti.kernel
    def on_integer(a: ti.i32) -> ti.f32:
        return function(a)

    @ti.kernel
    def on_float(a: ti.f32) -> ti.f32:
        return a & 1

    yield lambda: on_integer(1), {"refused": "TypeError"}
    yield lambda: on_float(1), {"refused": "TypeError"}


def case_rounding_to_a_type():
    """[op.floor, op.ceil, op.round] From the rule."""

    @ti.kernel
    def run(a: ti.f32) -> (ti.i32, ti.i32, ti.i32):
        return ti.floor(a, ti.i32) // 2, ti.ceil(a, ti.i32), ti.round(a, ti.i32)

    yield run(-2.5), [-2, -2, -3]


def case_division_of_known_variables():
    """[op.folding, op.floordiv, op.mod] From Python."""

    @ti.kernel
    def run() -> (ti.i32, ti.i32):
        cell = -7
        width = 2
        return cell // width, cell % width

    yield run(), [-4, 1]


def case_wrapping_is_not_assumed_away():
    """[op.add, op.mul] From the rule."""

    @ti.kernel
    def run(a: ti.i32) -> (ti.i32, ti.i32, ti.i64):
        return a + 1 > a, a * 2 // 2, ti.cast(a + 1, ti.i64)

    yield run(2**31 - 1), [0, -1, -(2**31)]


def case_undefined(rule=("op.zero-divisor", "op.shift-range", "op.cast-range", "op.negative-power")):
    """[{rule}] From the rule: the last operand with a meaning, and the first without."""

    @ti.kernel
    def run(a: ti.i32) -> ti.i32:
        result = 0
        if ti.static(rule == "op.zero-divisor"):
            result = 7 // a
        elif ti.static(rule == "op.shift-range"):
            result = 1 << (32 - a)
        elif ti.static(rule == "op.cast-range"):
            result = ti.cast(256.5 - a, ti.u8)
        else:
            result = 3 ** (a - 1)
        return result

    yield run(1), {"op.zero-divisor": 7, "op.shift-range": -(2**31), "op.cast-range": 255, "op.negative-power": 1}[rule]
    yield lambda: run(0), {"undefined": rule}


def case_fused_product():
    """[float.fusion] From exact arithmetic, with the product rounded and not."""

    @ti.kernel
    def single(a: ti.f32, c: ti.f32) -> ti.f32:
        return a * a - c

    @ti.kernel
    def half(a: ti.f16, b: ti.f16) -> ti.f16:
        return (a + b) - a

    yield single(1 + 2**-12, 1 + 2**-11), {"one of": [0, 2**-24]}
    yield half(2048, 1), {"one of": [0, 1]}


def case_nothing_is_regrouped():
    """[op.add, op.div, op.sqrt] From IEEE 754."""

    @ti.kernel
    def run(one: ti.f32, big: ti.f32) -> (ti.f32, ti.f32, ti.f32):
        return (one + 1e8) - 1e8, big / big / big * big, ti.sqrt(big * big)

    yield run(1, 1e30), [0, {"near": 1, "within": 3e-7}, math.inf]


def case_signed_zero_and_nan():
    """[float.signed-zero, float.nan-unequal] From the rule."""

    @ti.kernel
    def run(zero: ti.f32, nan: ti.f32) -> (ti.f32, ti.i32, ti.i32):
        return 1 / ti.min(zero, -zero), nan != nan, ti.math.isnan(nan)

    yield run(0, math.nan), [{"one of": [math.inf, -math.inf]}, {"one of": [0, 1]}, 1]


def case_fast_math():
    """[float.fast-math] From exact arithmetic, in each grouping."""
    ti.init(fast_math=True)

    @ti.kernel
    def run(a: ti.f32) -> (ti.f32, ti.f32):
        return (a + 1e9) - 1e9, a / 3

    yield run(5), [{"one of": [0, 5]}, {"near": 5 / 3, "within": 3e-7}]
