"""`ti.math` and random numbers."""

import numpy as np
import pytest
from support import FORMS, start

import taijax as ti

tm = ti.math


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda t: tm.mix(2, 4, t), 3),
        (lambda t: tm.clamp(tm.vec3(-1, t, 2), 0, 1), [0, 0.5, 1]),
        (lambda t: tm.smoothstep(0, 2, t), 0.15625),
        (lambda t: tm.step(t, tm.vec2(0, 0.5)), [0, 1]),
        (lambda t: tm.fract(-t - 1) + tm.mod(-t, 2), 2),
        (lambda t: tm.sign(tm.vec3(-t, 0, t)), [-1, 0, 1]),
        (lambda t: tm.log2(t) + tm.degrees(tm.radians(t)), -0.5),
        (lambda t: tm.isnan(ti.sqrt(-t)) * 2 + tm.isinf(1 / (t - 0.5)), 3),
        (lambda t: tm.reflect(tm.vec2(1, -t), tm.vec2(0, 1)), [1, 0.5]),
        (lambda t: tm.refract(tm.vec2(0.8, -0.6), tm.vec2(0, 1), t), [0.4, -(0.84**0.5)]),
        (lambda t: tm.refract(tm.vec2(0.8, -0.6), tm.vec2(0, 1), 1 / t), [0, 0]),
        (lambda t: tm.rotation2d(tm.pi * t) @ tm.vec2(1, 0), [0, 1]),
        (lambda t: tm.vec4(1, 0, 0, 1) @ tm.rot_by_axis(tm.vec3(0, 0, 2), tm.pi * t), [0, 1, 0, 1]),
        (lambda t: tm.rot_yaw_pitch_roll(t, 0.3, 0.2)[2, :], [0.458013, -0.295520, 0.838387, 0]),
        (lambda t: tm.translate(t, 2, 3) @ tm.scale(2, 2, 2) @ tm.vec4(1), [2.5, 4, 5, 1]),
        (lambda t: tm.cdiv(tm.cmul(tm.vec2(t, 2), tm.vec2(3, 1)), tm.vec2(3, 1)), [0.5, 2]),
        (lambda t: tm.cexp(tm.clog(tm.vec2(t, -2))), [0.5, -2]),
        (lambda t: tm.csqrt(tm.vec2(-8 * t, 0)) + tm.cpow(tm.vec2(0, 2 * t), 2), [-1, 2]),
    ],
)
def test_math(engine, function, expected):
    out = ti.Vector.field(np.size(expected), float, ())

    @ti.kernel
    def k(t: float):
        out[None] = function(t)

    k(0.5)
    np.testing.assert_allclose(out.to_numpy(), np.ravel(expected), atol=2e-6)


def draws(form, seed):
    start(form, random_seed=seed)
    x = ti.field(ti.f64, (5, 67))

    @ti.kernel
    def k():
        x[0, 0] += ti.random()
        for i, j in x:
            while ti.random() < 0.7:  # Lanes draw different numbers of times.
                x[i, j] += ti.random(ti.u8)
        for i, j in x:
            x[i, j] += ti.random(ti.f64)

    k()
    k()
    return x.to_numpy()


def test_one_seed_gives_the_same_draws_everywhere():
    expected = draws("ref", seed=1)
    for form in FORMS[1:]:
        np.testing.assert_array_equal(draws(form, seed=1), expected, form)
    assert (draws("numpy", seed=2) != expected).all()


def test_draws_are_uniform_and_independent():
    start("numpy")
    x = ti.Vector.field(3, float, (300, 300))

    @ti.kernel
    def k():
        for i, j in x:
            x[i, j] = [ti.random(), ti.random(), ti.randn()]

    first, second = ((k(), x.to_numpy())[1] for _ in range(2))
    uniform = first[..., 0]
    assert 0 <= uniform.min() < uniform.max() < 1
    assert np.abs(np.histogram(uniform, 10, (0, 1))[0] - 9000).max() < 400
    assert (first[..., 2].mean(), first[..., 2].std()) == pytest.approx((0, 1), abs=0.015)
    neighbours = [first[..., 1], second[..., 0], uniform.T, np.roll(uniform, 1, 0), np.roll(uniform, 1, 1)]
    assert np.abs(np.corrcoef([y.ravel() for y in (uniform, *neighbours)])[0, 1:]).max() < 0.02
