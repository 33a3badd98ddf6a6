"""Literals, promotion and the scalar operators, against what Taichi 1.7.4 gives."""

import math

import numpy as np
import pytest
from support import load

import taijax as ti


def evaluate(expression, **arguments):
    """The value and the type of an expression on run-time operands, each given as (type, value)."""
    parameters = ", ".join(f"{name}: ti.{dtype}" for name, (dtype, _) in arguments.items())
    types = []
    source = f"@ti.kernel\ndef k({parameters}) -> ti.f64:\n    r = {expression}\n    note(r.dtype)\n    return r\n"
    return load(source, note=types.append)["k"](*(value for _, value in arguments.values())), str(types[0])


@pytest.mark.parametrize(
    ("expression", "a", "b", "expected"),
    [
        ("a + 100", ("i8", 100), None, (200, "i32")),
        ("a + b", ("i8", 100), ("i8", 100), (-56, "i8")),
        ("a + b", ("i32", -1), ("u32", 0), (2**32 - 1, "u32")),
        ("a + b", ("i64", 1), ("f16", 2048), (2048, "f16")),
        ("a < b", ("i32", -1), ("u32", 1), (0, "u1")),
        ("(a < b) + (a < b)", ("i32", 1), ("i32", 2), (0, "u1")),
        ("a * 0.1", ("f64", 1), None, (float(np.float32(0.1)), "f64")),
        ("a * ti.f64(0.1)", ("f64", 1), None, (0.1, "f64")),
        ("a + 2**40 // 2**20", ("i32", 0), None, (2**20, "i32")),
        ("a / b", ("i64", 2**40 + 1), ("i32", 1), (2**40, "f32")),
        ("a / b", ("i32", 1), ("i32", 0), (math.inf, "f32")),
        ("a // b", ("i32", -7), ("i32", 2), (-4, "i32")),
        ("a % b", ("i32", -7), ("i32", 2), (1, "i32")),
        ("ti.raw_div(a, b)", ("i32", -7), ("i32", 2), (-3, "i32")),
        ("ti.raw_mod(a, b)", ("i32", -7), ("i32", 2), (-1, "i32")),
        ("a // b", ("f64", 1.0), ("f64", 0.1), (10, "f64")),
        ("a // ti.f64(49.0)", ("f64", 49.0), None, (1, "f64")),
        ("a % b", ("f32", 1e10), ("f32", 3), (0, "f32")),
        ("a % b", ("u32", 2**31 + 5), ("u32", 7), ((2**31 + 5) % 7, "u32")),
        ("a + 1 > a", ("i32", 2**31 - 1), None, (0, "u1")),
        ("a >> b", ("i32", -8), ("i64", 1), (-4, "i32")),
        ("ti.bit_shr(a, 1)", ("i32", -8), None, (2147483644, "i32")),
        ("a << 1", ("u8", 200), None, (144, "u8")),
        ("a**b", ("i32", 2), ("i64", 31), (-(2**31), "i32")),
        ("a**b", ("f32", 2), ("i32", -2), (0.25, "f32")),
        ("ti.round(a)", ("f32", -2.5), None, (-3, "f32")),
        ("ti.round(a)", ("f32", 0.49999997), None, (0, "f32")),
        ("ti.floor(a, ti.i32)", ("f32", -0.5), None, (-1, "i32")),
        ("int(a)", ("f32", -2.7), None, (-2, "i32")),
        ("ti.u8(a)", ("i32", 300), None, (44, "u8")),
        ("ti.cast(a, ti.f32)", ("i64", 2**53 + 2**29 + 1), None, (2**53 + 2**30, "f32")),
        ("ti.bit_cast(a, ti.i32)", ("f32", 1), None, (1065353216, "i32")),
        ("ti.sqrt(a)", ("i32", 4), None, (2, "f32")),
        ("ti.min(a, 1)", ("f32", math.nan), None, (1, "f32")),
        ("a != a", ("f32", math.nan), None, (1, "u1")),
        ("a and b", ("i32", 2), ("i32", 5), (5, "i32")),
        ("a or b", ("i32", 2), ("i64", 5), (2, "i64")),
        ("not a", ("i32", 2), None, (0, "u1")),
        ("1 if a else 2.5", ("i32", 1), None, (1, "f32")),
        ("0 < a < b", ("i32", 3), ("i32", 3), (0, "u1")),
        ("ti.math.clz(a)", ("i32", 0), None, (32, "i32")),
        ("(a + 1) - a", ("f16", 2048), None, (0, "f16")),
    ],
)
def test_operator(engine, expression, a, b, expected):
    assert evaluate(expression, a=a, **({"b": b} if b else {})) == expected


def test_first_assignment_fixes_the_type(engine):
    @ti.kernel
    def k(a: float) -> (int, int, int, int):
        stored, added, scaled, flag = 1, 1, 10, True
        stored = a
        added += -a / 5  # The operand is cast first.
        scaled *= a / 5  # The product is.
        flag = 4
        return stored, added, scaled, flag

    assert k(2.7) == [2, 1, 5, 1]


def test_default_types(engine):
    ti.init(backend=engine, default_fp=ti.f64, default_ip=ti.i64)
    x = ti.field(float, ())

    @ti.kernel
    def k(n: int) -> int:
        x[None] = ti.math.vec2(0.1).x
        return n * 2**33

    assert (k(3), x[None], x.dtype) == (3 * 2**33, 0.1, ti.f64)


def test_sine_is_accurate_at_any_size(engine):
    angles = (np.geomspace(1e-6, 3e38, 2000) * np.resize([1, -1], 2000)).astype(np.float32)
    out = np.zeros((2000, 2), np.float32)

    @ti.kernel
    def k(angles: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in angles:
            out[i, 0], out[i, 1] = ti.sin(angles[i]), ti.cos(angles[i])

    k(angles, out)
    exact = angles.astype(np.float64)
    np.testing.assert_array_max_ulp(out, np.stack([np.sin(exact), np.cos(exact)], 1).astype(np.float32), 4)
