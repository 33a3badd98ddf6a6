"""Every op of the table, in every type, gives the interpreter's result on edge operands."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import start

import taijax as ti
from taijax.frontend.operand import apply
from taijax.ir.ops import OPS
from taijax.refinterp.arithmetic import evaluate
from taijax.refinterp.mistakes import Undefined
from taijax.types.scalar import SCALAR_TYPES

LANES = 320  # More than one tile.
EXPONENTS = np.resize(np.array([0, 1, 2, 3, 5, 17, 64, -1, -2, -7, 100], np.int32), LANES)
PLAIN_OPS = [op for op in OPS.values() if op.name not in ("cast", "bit_cast")]


def edges(dtype):
    if not dtype.is_float:
        near = [0, 1, 2, 3, 7, dtype.bits - 1, dtype.bits, dtype.highest, dtype.highest // 2 + 1, 2**24 + 1, 2**53 + 1]
        return sorted({dtype.wrap(sign * x - less) for x in near for sign in (1, -1) for less in (0, 1)})
    limits = np.finfo(dtype.numpy)
    half = dtype.numpy.type(0.5)
    near = [0, 0.1, np.nextafter(half, 0 * half), 0.5, 1, 1.5, 2.5, 3, np.pi, 49, 255.5, 4e4, limits.tiny, limits.max]
    return [sign * float(dtype.numpy.type(x)) for x in [*near, np.inf] for sign in (1, -1)] + [np.nan]


@st.composite
def operands(draw, dtype):
    """Pairs of edge values, and of some that Hypothesis picks."""
    if dtype.is_float:
        anything = st.floats(width=dtype.bits, allow_subnormal=False)  # XLA flushes subnormals.
    else:
        anything = st.integers(dtype.lowest, dtype.highest)
    values = np.array(edges(dtype) + draw(st.lists(anything, min_size=8, max_size=8)), dtype.numpy)
    return np.random.default_rng(draw(st.integers(0, 2**32))).choice(values, (2, LANES))


def cases(dtype):
    """Each as the op, its result type and a function from three operands to those that it takes."""
    for op in PLAIN_OPS:
        if op.domain.admits(dtype):
            takes = {"select": lambda a, b, n: (n > 2, a, b), "powi": lambda a, b, n: (a, n)}
            yield op, dtype, takes.get(op.name, lambda a, b, n, op=op: (a, b)[: op.arity])
    for target in SCALAR_TYPES:
        yield OPS["cast"], target, lambda a, b, n: (a,)
        if target.bits == dtype.bits:
            yield OPS["bit_cast"], target, lambda a, b, n: (a,)


def spelled(op, result, args):
    if op.name in ("cast", "bit_cast"):
        return getattr(ti, op.name)(*args, result)
    return apply("pow" if op.name == "powi" else op.name, *args)


def is_defined(op, result, dtype, args):
    try:
        value = evaluate(op.name, result, dtype, *args)
    except Undefined:
        return False
    if dtype.is_float and op.name in ("floordiv", "mod") and args[0] and args[1]:
        return not abs(args[0] / args[1]) < np.finfo(dtype.numpy).tiny.item()  # The quotient may be flushed.
    return op.name != "bit_cast" or (value == value and args[0] == args[0])  # A NaN's bits are unspecified.


def results_on(form, dtype, samples):
    """For each sample and case, the results in the lanes where there are any."""
    start(form, fast_math=False)
    table = list(cases(dtype))
    outputs = [ti.field(result, LANES) for _, result, _ in table]

    @ti.kernel
    def compute(pairs: ti.types.ndarray(), exponents: ti.types.ndarray(), defined: ti.types.ndarray()):
        for i in range(LANES):
            for k, (op, result, takes) in ti.static(enumerate(table)):
                if defined[k, i]:
                    outputs[k][i] = spelled(op, result, takes(pairs[0, i], pairs[1, i], exponents[i]))

    for pairs, defined in samples:
        compute(pairs, EXPONENTS, defined)
        yield [output.to_numpy()[lanes] for output, lanes in zip(outputs, defined)]


def agrees(op, got, want):
    if got.dtype.kind != "f":
        return got == want
    limits = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        error = np.abs(got.astype(np.float64) - want)
        ulp = np.spacing(np.minimum(np.abs(want), np.nextafter(limits.max, 0))).astype(np.float64)
    flushed = (np.abs(want) <= limits.tiny) & (got == 0)
    return (got == want) | (np.isnan(got) & np.isnan(want)) | (error <= op.ulps * ulp) | flushed


@pytest.mark.parametrize("dtype", SCALAR_TYPES, ids=str)
def test_agrees_with_the_interpreter(dtype):
    table, samples = list(cases(dtype)), []

    @given(operands(dtype))
    def collect(pairs):  # All are drawn first, so that each engine compiles once.
        rows = list(zip(*pairs.tolist(), EXPONENTS.tolist()))
        defined = [[is_defined(op, result, dtype, takes(*row)) for row in rows] for op, result, takes in table]
        samples.append((pairs, np.array(defined)))

    collect()
    expected = list(results_on("ref", dtype, samples))
    for form in "numpy", "jax-tiles", "jax-whole":
        for (pairs, defined), *results in zip(samples, results_on(form, dtype, samples), expected):
            for (op, result, _), lanes, got, want in zip(table, defined, *results):
                wrong = ~agrees(op, got, want)
                where = f"{op.name} from {dtype} to {result} on {form}, given {pairs.T[lanes][wrong][:4].tolist()}"
                assert not wrong.any(), f"{where}: {got[wrong][:4]} is not {want[wrong][:4]}"
