"""`ti.math`, the decompositions and random numbers."""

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


@pytest.mark.parametrize(("dtype", "tolerance"), [(ti.f32, 3e-6), (ti.f64, 1e-14)])
@pytest.mark.parametrize("n", [2, 3])
def test_decompositions(engine, n, dtype, tolerance):
    random = np.random.default_rng(n).normal(size=(24, n, n))
    special = [np.zeros((n, n)), np.eye(n), -np.eye(n), np.ones((n, n)), np.diag([1, 3, -2][:n]), np.tri(n)]
    special += [np.outer(*random[0, :2]), np.eye(n) + 1e-4 * random[1], 1e-25 * random[2], 1e25 * random[3]]
    a, u, s, v, r, p = (ti.Matrix.field(n, n, dtype, len(random) + len(special)) for _ in range(6))
    a.from_numpy(np.concatenate([special, random]))

    @ti.kernel
    def k():
        for i in a:
            u[i], s[i], v[i] = ti.svd(a[i])
            r[i], p[i] = ti.polar_decompose(a[i])

    k()
    for A, U, S, V, R, P in zip(*(field.to_numpy().astype(np.float64) for field in (a, u, s, v, r, p))):
        size = np.abs(A).max() or 1
        values = np.linalg.svd(A, compute_uv=False)
        if n == 3:
            values[2] *= np.sign(np.linalg.det(A))
        pairs = [(U @ S @ V.T, A), (S, np.diag(values)), (R @ P, A), (P, P.T)]
        for got, want in [(x / size, y / size) for x, y in pairs] + [(Q.T @ Q, np.eye(n)) for Q in (U, V, R)]:
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance)
        assert all(np.linalg.det(Q) > 0 for Q in ([V] if n == 2 else [U, V, R]))


def test_the_identity_decomposes_exactly(engine):
    """Or a material at rest would feel a stress."""
    x = ti.Matrix.field(2, 2, float, 256)
    x.fill([[1, 1e-10], [1e-10, 1]])

    @ti.kernel
    def k():
        for i in x:
            u, s, v = ti.svd(x[i])
            x[i] = u @ s @ v.transpose()

    k()
    assert (x.to_numpy().round(9) == np.eye(2)).all()


def test_svd_has_taichis_signs(engine):
    @ti.kernel
    def right_vectors(a: tm.mat2) -> tm.mat2:
        return ti.svd(a)[2]

    expected = [[-0.576048, 0.817415], [-0.817415, -0.576048]]
    np.testing.assert_allclose(right_vectors([[1, 2], [3, 4]]), expected, atol=1e-5)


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
