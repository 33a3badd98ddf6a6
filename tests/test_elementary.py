"""The accuracy of the functions that replace libm's on the CPU."""

import itertools

import numpy as np
import pytest
from support import start

import taijax as ti
from taijax.ir.ops import OPS

COUNT = 1 << 16
LIMITS = np.finfo(np.float32)
_SIZES = [
    0,
    LIMITS.tiny,
    1e-20,
    0.25,
    0.5,
    1,
    1.5,
    2,
    3,
    np.pi / 2,
    np.pi,
    2**23 + 1,
    2**24 + 2,
    2**76,
    LIMITS.max,
    np.inf,
]
SPECIAL = np.array([*_SIZES, *np.negative(_SIZES), np.nan], np.float32)
# The bits of f32 values that are among the nearest of all to a multiple of a right angle.
NEAR_RIGHT_ANGLES = np.array([0x6F79BE45, 0x50A3E87F, 0x6FF9BE45, 0x5123E87F, 0x437CE5F1, 0x7079BE45], np.uint32).view(
    np.float32
)


@pytest.fixture(params=[("jax-tiles", True), ("jax-whole", False)], ids=["tiles", "whole-strict"])
def rng(request):
    form, fast_math = request.param
    start(form, fast_math=fast_math, cpu_max_num_threads=1)
    return np.random.default_rng(0)


def anything(rng, dtype=np.float32):
    """Normal numbers of every size and both signs."""
    limits = np.finfo(dtype)
    sizes = np.ldexp(rng.uniform(1, 1.999, COUNT), rng.integers(limits.minexp, limits.maxexp, COUNT))
    return (sizes * rng.choice([-1, 1], COUNT)).astype(dtype)


def computed(function, x, y):
    @ti.kernel
    def compute(x: ti.types.ndarray(), y: ti.types.ndarray(), out: ti.types.ndarray()):
        for i in out:
            out[i] = function(x[i], y[i])

    out = np.zeros_like(x)
    compute(x, y, out)
    return out


def check(name, function, oracle, x, y=None, dtype=np.float32):
    x = x.astype(dtype)
    y = x.copy() if y is None else y.astype(dtype)
    got = computed(function, x, y)
    with np.errstate(all="ignore"):
        exact = oracle(x.astype(np.float64), y.astype(np.float64))
        want = exact.astype(dtype)
        ulps = np.abs(got - exact) / np.spacing(np.minimum(np.abs(want), np.nextafter(np.finfo(dtype).max, 0)))
    is_flushed = (np.abs(want) <= np.finfo(dtype).tiny) & (got == 0)
    is_near = (got == want) | is_flushed | ((ulps <= OPS[name].ulps) & (want != 0))
    wrong = ~np.where(np.isnan(want), np.isnan(got), is_near & (np.signbit(got) == np.signbit(want)))
    assert not wrong.any(), f"{name} of {x[wrong][:4]}, {y[wrong][:4]}: {got[wrong][:4]} is not {want[wrong][:4]}"


def check_unary(name, *operands, dtype=np.float32):
    ours, theirs = getattr(ti, name), getattr(np, name)
    check(name, lambda x, _: ours(x), lambda x, _: theirs(x), np.concatenate([SPECIAL, *operands]), dtype=dtype)


def with_special_pairs(*pairs):
    return np.concatenate([np.transpose(list(itertools.product(SPECIAL, SPECIAL))), *pairs], axis=1)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_circular_functions(rng, name):
    check_unary(name, np.linspace(-7, 7, COUNT), np.arange(COUNT) * (np.pi / 2), anything(rng), NEAR_RIGHT_ANGLES)


@pytest.mark.parametrize("name", ["asin", "acos"])
def test_their_inverses(rng, name):
    near_one = 1 + np.arange(-1000, 10) * 2.0**-24
    check_unary(name, np.linspace(-1, 1, COUNT), near_one, -near_one, anything(rng))


def test_atan2(rng):
    pairs = with_special_pairs(rng.normal(size=(2, COUNT)), [anything(rng), anything(rng)])
    check("atan2", lambda y, x: ti.atan2(y, x), np.atan2, *pairs)


def test_pow(rng):
    bases = np.concatenate([np.abs(anything(rng)), rng.uniform(0.5, 2, COUNT), 1 + rng.uniform(1e-7, 1e-4, COUNT)])
    over_the_range = [bases, rng.uniform(-135, 135, bases.size) / np.log2(bases)]
    whole_exponents = [rng.uniform(-4, 4, COUNT), rng.integers(-70, 70, COUNT)]
    pairs = with_special_pairs(over_the_range, whole_exponents, [anything(rng), anything(rng)])
    check("pow", lambda x, y: x**y, np.power, *pairs)


@pytest.mark.parametrize("constant", [2.2, 1.5, -3.0, 2.0, -1.0, 0.5])
def test_pow_with_a_constant(rng, constant):
    x = np.concatenate([SPECIAL, anything(rng), rng.uniform(-30, 30, COUNT)])
    constants = np.full_like(x, constant)
    check("pow", lambda x, _: x**constant, np.power, x, constants)
    check("pow", lambda _, y: constant**y, np.power, constants, x)


def test_exact_results_stay_exact(rng):
    powers = [(x, y, x**y) for x in range(1, 300) for y in range(25) if x**y <= 2**24]
    x, y, want = np.array(powers, np.float32).T.copy()
    assert (computed(lambda x, y: x**y, x, y) == want).all()
    angles = np.arange(8, dtype=np.float32) * np.float32(np.pi / 2)
    assert (computed(lambda x, y: ti.max(abs(ti.sin(x)), abs(ti.cos(y))), angles, angles.copy()) == 1).all()


def test_log_of_f64(rng):
    near_one = 1 + rng.normal(size=COUNT) * 1e-9
    check_unary("log", np.linspace(0, 4, COUNT), near_one, anything(rng, np.float64), dtype=np.float64)
