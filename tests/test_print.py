"""Formats, against the C library's own `printf`."""

import ctypes
import itertools
import math

import pytest

import taijax as ti
from taijax.ir.printf import Format


def c_printf(spec, argument):
    text = ctypes.create_string_buffer(500)
    ctypes.CDLL(None).snprintf(text, ctypes.c_size_t(500), f"%{spec}".encode(), argument)
    return text.value.decode()


@pytest.mark.parametrize(
    ("dtype", "kinds", "c_type", "values"),
    [
        (ti.i32, "di", ctypes.c_int, [0, 7, -42, 2**31 - 1]),
        (ti.u32, "uoxX", ctypes.c_uint, [0, 8, 255, 2**32 - 1]),
        (ti.f32, "fFeEgGaA", ctypes.c_double, [0.0, -0.0, 2.5, -0.1, 1e10, 1.96875, 1e-5, math.inf, -math.inf]),
    ],
)
def test_every_flag_width_and_precision(dtype, kinds, c_type, values):
    flags = ["", "-", "+", " ", "#", "0", "+0", "-0", "#0"]
    for spec in map("".join, itertools.product(flags, ["", "9"], ["", ".0", ".3"], kinds)):
        gap = Format.parse(spec, dtype)
        assert [gap(value) for value in values] == [c_printf(spec, c_type(value)) for value in values], spec


def test_what_a_spec_leaves_out_comes_from_the_type(engine, capsys):
    @ti.kernel
    def k(d: ti.f64, x: ti.f32, n: ti.i8):
        print(f"{d:16}|{d:e}|{x:.1}|{n:.3}|{ti.Vector([n, 1]):3}|{2:.3d}|{0.25:.0%}|{'a'!r:>4}", {"n": n}, sep=None)

    k(0.1, 2.5, -3)
    expected = "  0.100000000000|1.000000000000e-01|2.5|-003|[ -3,   1]|002|25%| 'a' {'n': -3}\n"
    assert capsys.readouterr().out == expected
