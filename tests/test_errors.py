"""Mistakes get Taichi's exception class and point at the user's line."""

import textwrap
import traceback

import numpy as np
import pytest
from support import load, start

import taijax as ti

PRELUDE = """
import numpy as np
x = ti.field(float, 4)
limit = 3
@ti.func
def forever(n):
    return forever(n)
@ti.kernel
def other():
    pass
@ti.kernel
def k(a: float, n: int):
    v = ti.Vector([a, a])
"""


@pytest.mark.parametrize(
    ("body", "error", "culprit", "cause"),
    [
        ("b = missing + 1", ti.TaichiNameError, "missing", "'missing' is not defined"),
        ("if n:\n    b = 1\nx[0] = b", ti.TaichiNameError, "b", "'b' is not defined"),
        ("größe = 'é' and a & 1", ti.TaichiTypeError, "a & 1", "& takes integers"),
        ("b = 0xFFFFFFFF", ti.TaichiTypeError, "b", "does not fit in i32"),
        ("b = ti.i32(1.7)", ti.TaichiTypeError, "ti.i32(1.7)", "cannot have type i32"),
        ("b = v + ti.Vector([1, 2, 3])", ti.TaichiTypeError, "v + ti.Vector([1, 2, 3])", "do not match"),
        ("x[0] = v", ti.TaichiTypeError, "x[0]", "does not fit"),
        ("b = x[a]", ti.TaichiTypeError, "x[a]", "must be an integer"),
        ("b = x[0, 1]", ti.TaichiCompilationError, "x[0, 1]", "1 dimensions but got 2"),
        ("b = v[2]", ti.TaichiCompilationError, "v[2]", "outside"),
        ("b = v.z", ti.TaichiSyntaxError, "v.z", "no component .z"),
        ("b = [1, 2][n]", ti.TaichiTypeError, "[1, 2][n]", "known only at run time"),
        ("if a:\n    pass", ti.TaichiTypeError, "a", "must be an integer"),
        ("a = 1", ti.TaichiSyntaxError, "a", "read-only"),
        ("limit += 1", ti.TaichiSyntaxError, "limit += 1", "compile-time value"),
        ("for i in x:\n    break", ti.TaichiSyntaxError, "break", "parallel loop"),
        ("for v in range(2):\n    pass", ti.TaichiSyntaxError, "for v in range(2):", "already defined"),
        ("for i in range(0, 4, 2):\n    pass", ti.TaichiSyntaxError, "range(0, 4, 2)", "range() takes"),
        ("for i in [1, 2]:\n    pass", ti.TaichiSyntaxError, "[1, 2]", "ti.static"),
        ("if n:\n    for i in x:\n        pass", ti.TaichiRuntimeError, "x", "loop over a field"),
        ("for i in ti.static(range(2)):\n    if n:\n        break", ti.TaichiSyntaxError, "break", "ti.static loop"),
        ("if n:\n    return", ti.TaichiSyntaxError, "return", "run-time `if`"),
        ("return a", ti.TaichiSyntaxError, "return a", "annotated"),
        ("del v", ti.TaichiSyntaxError, "del v", "not part of the kernel language"),
        ("other()", ti.TaichiSyntaxError, "other()", "cannot be called from a kernel"),
        ("b = 1 // 0", ti.TaichiCompilationError, "1 // 0", "ZeroDivisionError"),
        ("b = ti.math.fract(n)", ti.TaichiTypeError, "ti.math.fract(n)", "floor takes floats"),
        ("b = x.to_numpy()", ti.TaichiSyntaxError, "x.to_numpy()", "cannot be called in a kernel"),
        ("x += 1", ti.TaichiSyntaxError, "x += 1", "through an index"),
        ("b = np.float64(2) * a + np.sin(a)", ti.TaichiTypeError, "np.sin(a)", "NumPy cannot take"),
        ("b = x is x", ti.TaichiSyntaxError, "x is x", "need ti.static"),
        ("b = n in [1, 2]", ti.TaichiSyntaxError, "n in [1, 2]", "need ti.static"),
        ("b = ti.static(ti.static(1))", ti.TaichiSyntaxError, "ti.static(ti.static(1))", "nested"),
        ("b = v[:-1]", ti.TaichiSyntaxError, "v[:-1]", "cannot be negative"),
        ("b = ti.f64(v)", ti.TaichiSyntaxError, "ti.f64(v)", "takes one scalar"),
        ("b = np.ones(2)", ti.TaichiTypeError, "b", "cannot hold a NumPy array"),
        ("print('{:u}'.format(n))", ti.TaichiTypeError, "'{:u}'.format(n)", "cannot be formatted with 'u'"),
        ("print('{}'.format(a, n))", ti.TaichiSyntaxError, "'{}'.format(a, n)", "no gap for its argument 1"),
        ("ti.atomic_cas(x[0], 0, 1)", ti.TaichiTypeError, "ti.atomic_cas(x[0], 0, 1)", "takes integers"),
        ("b = ti.create_stream()", ti.NotBuiltError, "ti.create_stream", "ti.create_stream is not built yet"),
    ],
)
def test_refused_program(body, error, culprit, cause):
    start("ref")
    source = PRELUDE + textwrap.indent(body, "    ") + "\n"
    with pytest.raises(error) as raised:
        load(source)["k"](1.0, 1)
    where, quoted, carets = str(raised.value).splitlines()
    assert cause in where
    assert quoted[carets.index("^") : len(carets)] == culprit
    assert where.startswith("<cell")
    assert source.splitlines()[int(where.split(":")[1]) - 1].strip() == quoted.strip()
    assert [frame.filename for frame in traceback.extract_tb(raised.value.__traceback__)] == [__file__]


def test_endless_inlining_is_refused():
    start("ref")
    with pytest.raises(ti.TaichiCompilationError, match="nest more than 200 deep"):
        load(PRELUDE + "    forever(n)\n")["k"](1.0, 1)


def test_an_error_in_a_func_shows_its_callers():
    @ti.func
    def inner(v):
        return v.x

    @ti.kernel
    def outer():
        inner(1)

    with pytest.raises(ti.TaichiSyntaxError, match=r"(?s)in inner: .*return v\.x.*called from outer.*inner\(1\)"):
        outer()
    with pytest.raises(ti.TaichiSyntaxError, match="only inside a kernel"):
        inner(1)


def test_a_refused_launch_changes_nothing(engine):
    x, good = ti.field(int, ()), np.zeros(2, np.float32)

    @ti.kernel
    def k(a: ti.types.ndarray(ti.f32, 1), n: ti.u8):
        x[None] = 1
        a[0] = n

    for args, error, cause in [
        ((good, 1.5), ti.TaichiRuntimeTypeError, "argument 'n'"),
        ((good, -1), TypeError, "argument 'n'"),
        ((good,), ti.TaichiSyntaxError, "missing"),
        ((np.zeros(2), 1), ValueError, "f32 is needed here, not of f64"),
        ((good.reshape(1, 2), 1), ValueError, "dimensions"),
        (([0.0], 1), ti.TaichiRuntimeTypeError, "not list"),
        ((x, 1), ti.TaichiRuntimeTypeError, "not ScalarField"),
        ((np.broadcast_to(good, 2), 1), ValueError, "read-only"),
    ]:
        with pytest.raises(error, match=cause):
            k(*args)
    assert (x[None], good.any()) == (0, False)


def test_the_interpreter_names_the_line_and_the_iteration():
    start("ref")
    x = ti.field(float, (2, 5))

    @ti.kernel
    def k():
        for i, j in x:
            x[i, j] = x[i, j + 1]

    expected = (
        r"index \(0, 5\) is outside shape \(2, 5\) of x, in iteration i = 0, j = 4 \[mem.bounds\]\n.*\n +\^{11}\n"
    )
    with pytest.raises(ti.UndefinedBehaviour, match=expected):
        k()


@pytest.mark.parametrize("mistake", ["x[i + n] = 1", "x[(i + n) * 1 ^ 0] += 1", "x[i] = 1 // (n - 1 + (i < 69))"])
def test_a_fault_is_raised_once_and_leaves_fields_readable(form, mistake):
    names = load(f"x = ti.field(int, 70)\n@ti.kernel\ndef k(n: int):\n    for i in x:\n        {mistake}\n")
    with pytest.raises(ti.UndefinedBehaviour, match=r":5: in k: .*(outside shape \(70,\)|division by zero)"):
        names["k"](1)
        names["x"].to_numpy()
    assert names["x"].to_numpy()[1:69].tolist() == [1] * 68
    ti.sync()


def test_a_masked_off_lane_never_faults(form):
    x = ti.field(int, 70)

    @ti.kernel
    def k(n: int):
        for i in x:
            if 0 < i < 70 - n:
                x[i + n] = 100 // i

    k(60)
    assert x.to_numpy()[60:63].tolist() == [0, 100, 50]


@pytest.mark.parametrize("fast", ["numpy", "jax"])
def test_a_bad_read_gives_zero_except_in_debug_mode(fast):
    source = """
x = ti.field(int, (2, 3))
x.fill(1)
@ti.kernel
def k() -> int:
    total = 0
    for i, j in x:
        total += x[i, j - 1] + x[i * j - 1, 0]
    return total
"""
    start(fast)
    assert load(source)["k"]() == 4 + 2
    start(fast, debug=True)
    with pytest.raises(ti.TaichiAssertionError, match="outside shape"):
        load(source)["k"]()


def test_assert_holds_only_in_debug_mode(form):
    @ti.kernel
    def k(limit: int):
        for i in range(70):
            assert i < limit, f"{i} is too large"

    k(5)
    start(form, debug=True)
    k(70)
    with pytest.raises(ti.TaichiAssertionError, match="assertion failed: 5 is too large"):
        k(5)


def test_misuse_of_fields(engine):
    x = ti.field(int, 3)
    for action, error, cause in [
        (lambda: x[3], IndexError, "outside shape"),
        (lambda: x[-1], ti.TaichiAssertionError, "outside shape"),
        (lambda: x[0:2], TypeError, "must be an integer"),
        (lambda: x.__setitem__(0, 1.5), TypeError, "i32"),
        (lambda: x.from_numpy(np.zeros(4)), ValueError, "shape"),
        (lambda: ti.field(int).to_numpy(), ti.TaichiRuntimeError, "no place yet"),
        (lambda: ti.field(int, (2**16, 2**16)), ValueError, r"2\*\*31"),
        (lambda: ti.field(int, 1, needs_grad=True), ti.TaichiRuntimeError, "only floats"),
        (lambda: ti.field(float, 1).grad[0], ti.TaichiRuntimeError, "needs_grad=True"),
        (lambda: ti.ndarray(int, (2, 0)), ValueError, "must be positive"),
        (lambda: ti.ndarray(int, 1.5), ValueError, "made of integers"),
        (lambda: ti.field(int, 4, offset=2**31 - 2), ValueError, "do not fit in i32"),
        (lambda: ti.Stream, ti.NotBuiltError, "not built yet"),
        (lambda: ti.init(backend="cuda"), ValueError, "backend must be one of"),
        (lambda: (ti.init(backend=engine), x[0]), ti.TaichiRuntimeError, "before the last ti.init"),
    ]:
        with pytest.raises(error, match=cause):
            action()
