"""Each operation on each type at its edge values, with run-time and with constant operands."""

import functools
import itertools
import math
import operator

import numpy as np
import taichi as ti

INTEGERS = ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64")
FLOATS = ("f16", "f32", "f64")
TYPES = ("u1", *INTEGERS, *FLOATS)
OPERANDS = ("run-time", "constant")

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
OPERATORS = {
    **{name: getattr(operator, name) for name in ("neg", "abs", "add", "sub", "mul", "floordiv", "mod", *COMPARISONS)},
    **{"invert": operator.invert, "and": operator.and_, "or": operator.or_, "xor": operator.xor},
    **{"shl": operator.lshift, "shr": operator.rshift, "div": operator.truediv, "pow": pow, "powi": pow},
}
UNARY = ("neg", "abs", "invert", "floor", "ceil", "round", "sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos")
ULPS = {"div": 1, "sqrt": 1, "tanh": 8, **dict.fromkeys(["exp", "log", "sin", "cos", "tan", "asin", "acos"], 4)}
ULPS.update(atan2=4, pow=4)


def numpy_type(dtype):
    return np.dtype(bool if dtype == "u1" else f"{dtype[0]}{int(dtype[1:]) // 8}")


def limits(dtype):
    bits = int(dtype[1:])
    lowest = -(1 << bits - 1) if dtype[0] == "i" else 0
    return lowest, lowest + (1 << bits) - 1


def fit(value, dtype):
    if dtype in FLOATS:
        with np.errstate(over="ignore"):
            return float(np.longdouble(value).astype(numpy_type(dtype)))
    lowest, highest = limits(dtype)
    return (int(value) - lowest) % (highest - lowest + 1) + lowest


def edges(dtype):
    if dtype in FLOATS:
        info = np.finfo(numpy_type(dtype))
        return [0.0, 1.0, -2.5, fit(0.1, dtype), float(info.tiny), float(info.max), -math.inf, math.nan]
    lowest, highest = limits(dtype)
    middle = (-7, -1) if lowest else (highest // 2, highest // 2 + 1)
    return sorted({value for value in (lowest, *middle, 0, 1, 2, highest) if lowest <= value <= highest})


def rows_of(op, dtype):
    if op in (*UNARY, "tanh"):
        more = (0.5, -0.5, 1.5, 0.49999997, -1.0, 1e-3, 3.14159265, -80.5, 1e4, 2**23 + 1.0, math.inf)
        return [(x,) for x in edges(dtype) + [fit(x, dtype) for x in more if dtype in FLOATS]]
    return list(itertools.product(edges(dtype), repeat=2))


def spelled(op):
    return OPERATORS.get(op) or getattr(ti, op, None) or getattr(ti.math, op)


def computed(function, dtypes, rows, result, operands):
    """In a type wider than the result's, so that bits which should have been lost show."""
    wide = "f64" if result in FLOATS else "u64" if result == "u64" else "i64"
    first, last = (bool if dtype == "u1" else getattr(ti, dtype) for dtype in (dtypes[0], dtypes[-1]))
    firsts, lasts = [row[0] for row in rows], [row[-1] for row in rows]
    out, is_unary = np.zeros(len(rows), numpy_type(wide)), len(rows[0]) == 1

    @ti.func
    def apply(a, b):
        if ti.static(is_unary):
            return function(a)
        else:  # noqa: RET505
            return function(a, b)

    @ti.kernel
    def at_run_time(a: ti.types.ndarray(), b: ti.types.ndarray(), out: ti.types.ndarray()):
        for k in out:
            out[k] = apply(a[k], b[k])

    @ti.kernel
    def on_constants(out: ti.types.ndarray()):
        for k in ti.static(range(len(firsts))):
            out[k] = apply(first(firsts[k]), last(lasts[k]))

    if operands == "constant":
        on_constants(out)
    else:
        at_run_time(np.array(firsts, numpy_type(dtypes[0])), np.array(lasts, numpy_type(dtypes[-1])), out)
    return out.tolist()


def checked(op, dtypes, rows, result, operands, expectation, function=None):
    for row, got in zip(rows, computed(function or spelled(op), dtypes, rows, result, operands)):
        yield got, expectation(*row), f"{op}{row}"


def rounded(exact, dtype, ulps=0):
    value, info = fit(exact, dtype), np.finfo(numpy_type(dtype))
    if not math.isfinite(value):
        return value
    spacing = float(info.eps) * 2.0 ** (math.frexp(max(abs(value), float(info.tiny)))[1] - 1)
    near = {"near": value, "within": ulps * spacing} if ulps else value
    return {"one of": [near, 0]} if dtype != "f16" and abs(value) < float(info.tiny) else near


def truncated_quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def case_integer(
    op=("neg", "abs", "add", "sub", "mul", "min", "max", *COMPARISONS, "invert", "and", "or", "xor"),
    dtype=INTEGERS,
    operands=OPERANDS,
):
    """[op.{op}, op.folding, op.lowest] From Python's integers, wrapped."""
    exact = {"min": min, "max": max, **OPERATORS}[op]

    def expectation(*row):
        value = fit(exact(*row), dtype)
        return {"one of": [value, -value]} if op == "abs" and value < 0 else value

    yield from checked(op, [dtype], rows_of(op, dtype), dtype, operands, expectation)


def case_bool(op=("add", "sub", "mul", "min", "max", *COMPARISONS, "and", "or", "xor"), operands=OPERANDS):
    """[op.{op}, type.bool] From Python's integers, modulo 2."""
    exact = {"min": min, "max": max, **OPERATORS}[op]
    yield from checked(op, ["u1"], rows_of(op, "u1"), "u1", operands, lambda a, b: exact(a, b) % 2)


def case_other_bool(op=("neg", "abs", "invert"), operands=OPERANDS):
    """[type.bool-rest] From the rule."""
    yield from checked(op, ["u1"], [(0,), (1,)], "u1", operands, lambda _: {"one of": [0, 1]})


def case_division(op=("floordiv", "mod", "raw_div", "raw_mod"), dtype=INTEGERS, operands=OPERANDS):
    """[op.{op}, op.folding] From Python's integers."""
    exact = {"raw_div": truncated_quotient, "raw_mod": lambda a, b: a - b * truncated_quotient(a, b), **OPERATORS}[op]
    rows = [(a, b) for a, b in rows_of(op, dtype) if b and (a, b) != (limits(dtype)[0], -1)]
    yield from checked(op, [dtype], rows, dtype, operands, exact)


def case_true_division(dtype=INTEGERS, operands=OPERANDS):
    """[op.div] From NumPy's division of the operands as f32."""
    with np.errstate(all="ignore"):
        quotients = {(a, b): np.longdouble(fit(a, "f32")) / fit(b, "f32") for a, b in rows_of("div", dtype)}
    yield from checked("div", [dtype], list(quotients), "f32", operands, lambda *r: rounded(quotients[r], "f32", 1))


def case_shift(op=("shl", "shr"), dtype=INTEGERS, operands=OPERANDS):
    """[op.{op}] From Python's integers, wrapped to the left operand's type."""
    rows = list(itertools.product(edges(dtype), (0, 1, int(dtype[1:]) - 1)))
    for count_type in {dtype: 0, "i32": 0}:
        yield from checked(op, [dtype, count_type], rows, dtype, operands, lambda *r: fit(OPERATORS[op](*r), dtype))


def case_logical_shift(dtype=("i8", "i32", "i64", "u32"), operands=OPERANDS):
    """[op.shr] From Python's integers."""
    bits = int(dtype[1:])
    rows = list(itertools.product(edges(dtype), (0, 1, bits - 1)))
    yield from checked("bit_shr", [dtype], rows, dtype, operands, lambda a, n: fit(a % (1 << bits) >> n, dtype))


def case_popcnt(dtype=("i32", "i64", "u32", "u64"), operands=OPERANDS):
    """[op.popcnt] From Python's integers."""
    size = 1 << int(dtype[1:])
    yield from checked("popcnt", [dtype], rows_of("neg", dtype), dtype, operands, lambda a: bin(a % size).count("1"))


def case_clz(operands=OPERANDS):
    """[op.clz] From Python's integers."""
    yield from checked("clz", ["i32"], rows_of("neg", "i32"), "i32", operands, lambda a: 32 - (a % 2**32).bit_length())


def case_integer_power(dtype=INTEGERS, operands=OPERANDS):
    """[op.powi] From Python's integers, wrapped to the base's type."""
    rows = list(itertools.product(edges(dtype), (0, 1, 2, 7, 64)))
    yield from checked("powi", [dtype, "i32"], rows, dtype, operands, lambda a, n: fit(a**n, dtype))


def case_float_power(dtype=FLOATS, operands=OPERANDS):
    """[op.powi] From NumPy's long doubles."""
    rows = [(fit(a, dtype), n) for a in (1.1, -2.5, 0.75) for n in (0, 1, 2, 5, -3)] + [(0.0, 0), (0.0, 3)]
    yield from checked(
        "powi", [dtype, "i32"], rows, dtype, operands, lambda a, n: rounded(np.longdouble(a) ** n, dtype, abs(n))
    )


def exact_float(op, dtype, *row):
    a, b = np.longdouble(row[0]), np.longdouble(row[-1])
    if op in ("floordiv", "mod"):
        a, b = (numpy_type(dtype).type(x) for x in row)
        return np.floor(a / b) if op == "floordiv" else a - b * np.floor(a / b)
    if op == "round":
        return np.copysign(np.floor(abs(a) + 0.5), a)
    if op in ("add", "sub", "mul", "div") and dtype == "f64":  # A long double would be rounded twice.
        a, b = np.float64(a), np.float64(b)
    names = {"min": "fmin", "max": "fmax", "asin": "arcsin", "acos": "arccos", "atan2": "arctan2"}
    return (OPERATORS.get(op) or getattr(np, names.get(op, op)))(*(a, b)[: len(row)])


def case_float(
    op=(*UNARY[:2], *UNARY[3:], "tanh", "add", "sub", "mul", "div", "min", "max", "atan2", *COMPARISONS),
    dtype=FLOATS,
    operands=OPERANDS,
):
    """[op.{op}, op.folding, float.subnormal, float.nan-unequal] From NumPy's long doubles, rounded."""

    def expectation(*row):
        if op == "ne" and any(map(math.isnan, row)):
            return {"one of": [0, 1]}
        with np.errstate(all="ignore"):
            return rounded(exact_float(op, dtype, *row), dtype, ULPS.get(op, 0))

    yield from checked(op, [dtype], rows_of(op, dtype), dtype, operands, expectation)


def case_finite_float(op=("floordiv", "mod", "pow"), dtype=FLOATS, operands=OPERANDS):
    """[op.{op}, op.folding] From the rule, step by step in NumPy."""
    values = [fit(x, dtype) for x in (1.0, -2.5, 0.1, 3.0, -7.0, 0.5)]
    rows = list(itertools.product([0.0, 49.0, *values], values)) + [(49.0, 49.0)] * (op != "pow")

    def expectation(*row):
        with np.errstate(all="ignore"):
            allowed = [rounded(exact_float(op, t, *row), dtype, ULPS.get(op, 0)) for t in (dtype, max(dtype, "f32"))]
        return {"one of": allowed} if dtype == "f16" else allowed[0]

    yield from checked(op, [dtype], rows, dtype, operands, expectation)


def case_function_of_integer(op=("sqrt", "exp", "log"), operands=OPERANDS):
    """[op.{op}] From Python's doubles, rounded to f32."""
    exact = getattr(math, op)
    yield from checked(op, ["i32"], [(1,), (4,), (19,)], "f32", operands, lambda a: rounded(exact(a), "f32", ULPS[op]))


def case_cast(source=TYPES, operands=OPERANDS):
    """[op.cast, op.folding] From Python's integers and NumPy's rounding."""
    for target in TYPES[source in FLOATS :]:
        more = [2.7, -2.7, -0.9, 127.5, 255.5, 2.0**31, 2.0**63] if source in FLOATS else [2**24 + 1, 2**53 + 1, 2049]
        values = list(dict.fromkeys(edges(source) + [fit(x, source) for x in more]))
        if source in FLOATS and target not in FLOATS:
            values = [x for x in values if math.isfinite(x) and fit(x, target) == int(x)]

        def expectation(x, target=target):
            return rounded(x, target) if target in FLOATS else int(x != 0) if target == "u1" else fit(x, target)

        function = functools.partial(ti.cast, dtype=getattr(ti, target))
        yield from checked(target, [source], [(x,) for x in values], target, operands, expectation, function)


def case_bit_cast(pair=("i8-u8", "u16-f16", "f32-i32", "u32-f32", "f64-u64", "i64-f64", "u64-i64"), operands=OPERANDS):
    """[op.bit_cast] From NumPy's views."""
    source, target = pair.split("-")
    given = np.array([1.0, -2.5, 0.1, math.inf], numpy_type(f"f{source[1:]}")) if "f" in pair else edges(source)
    values = given.view(numpy_type(source)) if "f" in pair else np.array(given, numpy_type(source))
    views = dict(zip(values.tolist(), values.view(numpy_type(target)).tolist()))
    function = functools.partial(ti.bit_cast, dtype=getattr(ti, target))
    yield from checked(pair, [source], [(x,) for x in views], target, operands, views.get, function)


def case_select(dtype=TYPES, operands=OPERANDS):
    """[op.select] From the rule."""
    other = 2.0 if dtype in FLOATS else 1
    rows = list(itertools.product((0, 1, -2, 256), edges(dtype)))

    def function(condition, value):
        return ti.select(condition, value, ti.cast(other, getattr(ti, dtype)))

    yield from checked("select", ["i32", dtype], rows, dtype, operands, lambda c, x: x if c else other, function)


def case_promotion(left=TYPES):
    """[type.promotion, op.add] From the rule: these sums tell each type from every other."""
    for right in TYPES:
        result = max(right, left, key=lambda t: (t in FLOATS, max(int(t[1:]), 8), t[0] == "u"))
        rows = [(a, b) for a in edges(left) for b in edges(right) if not (math.isnan(a) or math.isnan(b))]
        if "u1" in (left, right) and result == "u1":
            rows = [(a, b) for a, b in rows if 0 <= a <= 1 and 0 <= b <= 1]

        def expectation(a, b, result=result):
            total = fit(a, result) + fit(b, result)
            return rounded(total, result) if result in FLOATS else fit(total, result)

        yield from checked(f"{left} + {right}", [left, right], rows, result, "run-time", expectation, operator.add)
