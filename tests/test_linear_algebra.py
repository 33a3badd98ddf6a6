"""Decompositions, inverses and linear systems, on batches of the matrices that break them."""

import numpy as np
import pytest
from support import load, start

import taijax as ti

tm = ti.math

TOLERANCE = {ti.f32: 3e-6, ti.f64: 1e-14}
EXTREME = {ti.f32: 1e20, ti.f64: 1e160}  # Its square overflows.

both_types = pytest.mark.parametrize("dtype", [ti.f32, ti.f64], ids=str)


def launch(function, matrices, dtype, *shapes):
    """The results of `function` for each matrix, as `float64`. `shapes` are those of its results."""
    a = ti.Matrix.field(*np.shape(matrices)[1:], dtype, len(matrices))
    a.from_numpy(np.asarray(matrices, dtype.numpy))
    outputs = [(ti.Matrix if len(shape) == 2 else ti.Vector).field(*shape, dtype, len(matrices)) for shape in shapes]

    @ti.kernel
    def k():
        for i in a:
            results = function(a[i])
            for j in ti.static(range(len(outputs))):
                outputs[j][i] = results[j]

    k()
    return [output.to_numpy().astype(np.float64) for output in outputs]


def rounded(matrices, dtype):
    return np.concatenate(matrices).astype(dtype.numpy).astype(np.float64)


def draw(engine, n):
    """Random matrices for one kind. Only the interpreter's time depends on how many."""
    count = (2 if n < 4 else 1) if engine == "ref" else 64
    rng = np.random.default_rng(n)
    return rng, lambda: rng.normal(size=(count, n, n))


def hard_matrices(engine, n, dtype, symmetric=False):
    rng, normal = draw(engine, n)
    eye, big = np.eye(n), EXTREME[dtype]

    def with_spectrum(*choices):
        left, right = np.linalg.qr(normal())[0], np.linalg.qr(normal())[0]
        return left * rng.choice(choices, (len(left), 1, n)) @ (left if symmetric else right).mT

    def any_size():
        return normal() * big ** rng.uniform(-2, 0, normal().shape)

    short = np.diag([1] + [0.01 / big] * (n - 1))  # The squares of its short columns are subnormal.
    kinds = [[0 * eye, eye, -eye, np.ones((n, n)), np.tri(n), np.tri(n).T, np.diag([1, 3, -2, 5, 0, 4][:n])]]
    kinds += [normal(), normal() * eye, np.triu(normal()), np.tril(normal()), normal().round()]
    kinds += [normal() / big, normal() * big, normal() / big / 1e5, normal() * big * 1e5]
    kinds += [np.tanh(normal()) * (np.finfo(dtype.numpy).max / n)]
    kinds += [with_spectrum(1, 2), with_spectrum(-1, 1), with_spectrum(0, 0, 1, -3), with_spectrum(1, 1e-3, 1e-6)]
    kinds += [eye + 1e-4 * normal(), eye + any_size(), any_size() + eye[0] * eye[:, :1], short @ normal()]
    A = rounded(kinds, dtype)
    return np.triu(A) + np.triu(A, 1).mT if symmetric else A


def invertible_matrices(engine, n, dtype):
    """Well-conditioned matrices, and for each a factor for every row that makes it hard."""
    rng, normal = draw(engine, n)
    eye, big = np.eye(n), EXTREME[dtype]
    plain = [np.linalg.qr(normal())[0] * rng.uniform(1, 2, n) for _ in range(7)]
    plain += [eye * np.exp(normal() / 4), eye + np.triu(np.tanh(normal())) / (n + 1), [eye, eye, eye[::-1]]]
    factors = [1, 1 / big, big, 1e-10 / big, 1e10 * big, [big] + [1] * (n - 1), big ** np.linspace(-1, 0, n), 1, 1]
    factors = [np.broadcast_to(k, (len(A), n)) for k, A in zip(factors, plain)] + [np.outer([1 / big, big, 1], [1] * n)]
    return np.concatenate(plain), np.concatenate(factors)[..., None]


def sizes(A):
    size = np.abs(A).max((1, 2), keepdims=True)
    return np.where(size > 0, size, 1)


def assert_close(got, want, tolerance):
    np.testing.assert_allclose(got, np.broadcast_to(want, got.shape), rtol=0, atol=tolerance, equal_nan=False)


# Singular values


@both_types
@pytest.mark.parametrize("n", [2, 3])
def test_svd_and_polar_decomposition(engine, n, dtype):
    A = hard_matrices(engine, n, dtype)
    U, S, V, R, P = launch(lambda a: (*ti.svd(a), *ti.polar_decompose(a)), A, dtype, *[(n, n)] * 5)
    A, S, P = (M / sizes(A) for M in (A, S, P))
    values = np.linalg.svd(A, compute_uv=False)
    if n == 3:
        values[:, 2] *= np.where(np.linalg.slogdet(A).sign < 0, -1, 1)
    pairs = [(U @ S @ V.mT, A), (S, values[:, None] * np.eye(n)), (R @ P, A), (P, P.mT)]
    for got, want in pairs + [(Q.mT @ Q, np.eye(n)) for Q in (U, V, R)]:
        assert_close(got, want, TOLERANCE[dtype])
    assert all((np.linalg.det(Q) > 0).all() for Q in ([V] if n == 2 else [U, V, R]))


def test_a_diagonal_keeps_its_values_exactly(engine):
    A = [np.diag(d) for d in ([1, 3, -2], [2.0**70, 3, -5], [0, 0, 0])]
    S, w = launch(lambda a: (ti.svd(a)[1], ti.sym_eig(a)[0]), A, ti.f32, (3, 3), (3,))
    assert S.diagonal(0, 1, 2).tolist() == [[3, 2, -1], [2.0**70, 5, -3], [0, 0, 0]]
    assert w.tolist() == [[-2, 1, 3], [-5, 3, 2.0**70], [0, 0, 0]]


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


# Eigenvalues


@both_types
def test_eig(engine, dtype):
    faint = 4 * np.finfo(dtype.numpy).tiny  # Its product with 1e-3 underflows.
    special = [[[1, -1], [1, 1]], [[0, 1], [0, 0]], [[3, 1], [-1, 1]], [[1, 1e-3], [faint, 1]], [[1, faint], [1e-3, 1]]]
    A = rounded([hard_matrices(engine, 2, dtype), special], dtype)
    w, V = launch(ti.eig, A, dtype, (2, 2), (4, 2))
    A, w = A / sizes(A), w / sizes(A)
    # Taichi's vectors end with the sign of the entry below the diagonal. XLA cannot see that of a subnormal.
    sign = np.sign(A[:, 1, 0]) * (np.abs(A[:, 1, 0]) > faint)
    w, V = w[..., 0] + 1j * w[..., 1], V[:, ::2] + 1j * V[:, 1::2]
    assert_close(A @ V, V * w[:, None], TOLERANCE[dtype])
    assert_close(np.linalg.norm(V, axis=1), 1, TOLERANCE[dtype])
    # A defective matrix's values are ill-conditioned, but their sum and product are not.
    assert_close(w.sum(1), np.linalg.trace(A), TOLERANCE[dtype])
    assert_close(w.prod(1), A[:, 0, 0] * A[:, 1, 1] - A[:, 0, 1] * A[:, 1, 0], TOLERANCE[dtype])
    assert (w[:, 0].real >= w[:, 1].real).all()
    assert (w[:, 0].imag >= 0).all()
    assert (V[:, 1].imag == 0).all()
    assert (V[:, 1].real * sign[:, None] >= 0).all()


@both_types
@pytest.mark.parametrize("n", [2, 3])
def test_sym_eig_and_make_spd(engine, n, dtype):
    check_symmetric(engine, n, dtype)


@both_types
@pytest.mark.parametrize("n", [1, 4, 5, 6])
def test_sym_eig_and_make_spd_of_other_sizes(n, dtype):
    start("numpy")  # The code is the same as for 3x3, and XLA takes long to compile it.
    check_symmetric("numpy", n, dtype)


def check_symmetric(engine, n, dtype):
    A = hard_matrices(engine, n, dtype, symmetric=True)
    w, V, P = launch(lambda a: (*ti.sym_eig(a), ti.make_spd(a)), np.triu(A), dtype, (n,), (n, n), (n, n))
    A, w, P = A / sizes(A), w / sizes(A)[:, 0], P / sizes(A)
    values, vectors = np.linalg.eigh(A)
    assert_close(A @ V, V * w[:, None], TOLERANCE[dtype])
    assert_close(V.mT @ V, np.eye(n), TOLERANCE[dtype])
    ascending = w[:, ::-1] if n == 2 else w
    assert_close(ascending, values, TOLERANCE[dtype])
    assert (np.diff(ascending) >= 0).all()
    if n == 2:
        assert (V[w[:, 0] > w[:, 1], 0] * [1, -1] >= 0).all()
    if n == 3:
        assert (V[:, 2, ::2] >= 0).all()
        assert (np.linalg.det(V[(V[:, 2, ::2] > 0).all(1)]) > 0).all()
    assert_close(P, vectors * values.clip(0)[:, None] @ vectors.mT, TOLERANCE[dtype])
    np.testing.assert_array_equal(P, P.mT)
    is_definite = values[:, 0] > 1e-3
    np.testing.assert_array_equal(P[is_definite], A[is_definite])


SYMMETRIC_2, SYMMETRIC_3 = [[1, 2], [2, 4.5]], [[4, 1, -2], [1, 2, 0.5], [-2, 0.5, 3]]


quadrants_sym_eig = load(
    """
if False:
    import quadrants

@ti.func
def sym_eig(a):
    return ti.sym_eig(a)
"""
)["sym_eig"]


@pytest.mark.parametrize(
    ("function", "A", "values", "vectors"),
    [  # As Taichi 1.7.4 and Quadrants 1.3.3 give them.
        (ti.sym_eig, SYMMETRIC_2, [5.40754, 0.09246], [[0.41322, -0.91063], [0.91063, 0.41322]]),
        (
            ti.sym_eig,
            SYMMETRIC_3,
            [0.65392, 2.71635, 5.62973],
            [[0.53232, 0.27463, -0.80075], [-0.61252, 0.77789, -0.1404], [0.58434, 0.56521, 0.58231]],
        ),
        (ti.sym_eig, [[2, 0], [0, 2]], [2, 2], [[0, 1], [1, 0]]),
        (ti.eig, [[1, 2], [-3, 8]], [[7, 0], [2, 0]], [[-0.31623, -0.89443], [0, 0], [-0.94868, -0.44721], [0, 0]]),
        (
            ti.eig,
            [[1, -2], [3, 2]],
            [[1.5, 2.39792], [1.5, -2.39792]],
            [[-0.1291, -0.1291], [0.61914, -0.61914], [0.7746, 0.7746], [0, 0]],
        ),
        (quadrants_sym_eig, SYMMETRIC_2, [0.09246, 5.40754], [[0.91063, 0.41322], [-0.41322, 0.91063]]),
        (
            quadrants_sym_eig,
            SYMMETRIC_3,
            [0.65392, 2.71635, 5.62973],
            [[-0.53232, 0.27463, 0.80075], [0.61252, 0.77789, 0.1404], [-0.58434, 0.56521, -0.58231]],
        ),
    ],
)
def test_eigenvectors_have_the_signs_of_the_originals(engine, function, A, values, vectors):
    w, V = launch(function, [A], ti.f32, np.shape(values), np.shape(vectors))
    assert_close(w, values, 1e-5)
    assert_close(V, vectors, 1e-5)


# Inverses and systems


@both_types
@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_inverse_and_solve(engine, n, dtype):
    plain, factors = invertible_matrices(engine, n, dtype)
    x = np.linspace(1, -0.5, n)
    systems = factors * np.concatenate([plain, plain @ x[:, None]], axis=2)
    X, solution = launch(lambda a: (a[:, :n].inverse(), ti.solve(a[:, :n], a[:, n])), systems, dtype, (n, n), (n,))
    assert_close(X * factors.mT, np.linalg.inv(plain), TOLERANCE[dtype])
    assert_close(solution, x, TOLERANCE[dtype])


@pytest.mark.parametrize(("engine", "n"), [("ref", 5), ("jax", 5), ("numpy", 12)], indirect=["engine"])
def test_inverse_of_a_large_matrix(engine, n):
    plain, factors = invertible_matrices(engine, n, ti.f32)
    (X,) = launch(lambda a: [a.inverse()], [*(factors * plain), np.ones((n, n))], ti.f32, (n, n))
    assert_close(X[:-1] * factors.mT, np.linalg.inv(plain), TOLERANCE[ti.f32])
    assert not np.isfinite(X[-1]).any()


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 12])
def test_inverse_in_python_scope(n):
    plain, factors = invertible_matrices("ref", n, ti.f64)
    X = np.array([ti.Matrix(A).inverse().to_numpy() for A in factors * plain])
    assert_close(X * factors.mT, np.linalg.inv(plain), TOLERANCE[ti.f64])
    assert not np.isfinite(ti.Matrix(np.zeros((n, n))).inverse().to_numpy()).any()
    assert (ti.Matrix(2 * np.eye(n, dtype=int)).inverse() == np.eye(n) / 2).all()


def test_scaling_leaves_an_inverse_that_needs_none_alone(engine):
    """Scaled by its largest entry or by rows, a far translation would lose its determinant to underflow."""
    A = np.eye(4)
    A[:3, 3] = 2.0**60
    (X,) = launch(lambda a: [a.inverse()], [A], ti.f32, (4, 4))
    np.testing.assert_array_equal(X[0], 2 * np.eye(4) - A)


def test_integer_matrices(engine):
    @ti.kernel
    def k(a: ti.types.matrix(2, 2, int)) -> (tm.mat2, tm.vec2, tm.vec2):
        return a.inverse(), ti.solve(a % 10, [3, 18]), ti.sym_eig(a % 10)[0]

    X, x, w = k([[10001, 10000], [10000, 9999]])  # In f32 its determinant would be lost to rounding.
    assert (X.to_list(), x.to_list(), w.to_list()) == ([[-9999, 10000], [10000, -10001]], [3, 2], [9, 1])


def test_singular_matrices_give_nothing_finite(engine):
    A = [np.zeros((3, 3)), np.ones((3, 3)), np.diag([1, 0, 2]), [[1, 2, 3], [2, 4, 6], [1, 0, 1]]]
    A = np.concatenate([np.multiply(A, k) for k in (1, 2.0**70, 2.0**-70)])
    X, x = launch(lambda a: (a.inverse(), ti.solve(a, [1, 2, 3])), A, ti.f32, (3, 3), (3,))
    assert not np.isfinite(X).any()
    assert np.isnan(x).all()


def test_debug_mode_reports_a_singular_system(engine):
    start(engine, debug=True)

    @ti.kernel
    def k(a: tm.mat2) -> tm.vec2:
        return ti.solve(a, tm.vec2(1, 2))

    assert k([[0, 1], [2, 0]]).to_list() == [1, 1]
    with pytest.raises(ti.TaichiAssertionError, match="singular"):
        k([[1, 2], [2, 4]])


# Arguments


def test_the_result_has_the_type_asked_for_or_else_the_arguments():
    start("ref")
    seen = []

    @ti.kernel
    def k(a: tm.mat2):
        wide, narrow = a.cast(ti.f64), a.cast(ti.f16)
        seen.extend([ti.sym_eig(wide)[1].dtype, ti.eig(a, ti.f64)[0].dtype, ti.solve(a, wide[0, :]).dtype])
        seen.extend([ti.make_spd(narrow).dtype, ti.solve(wide, wide[0, :], ti.f32).dtype, narrow.inverse().dtype])

    k([[2, 1], [1, 2]])
    assert seen == [ti.f64] * 3 + [ti.f32] * 3


def test_frobenius_inner(engine):
    A, B = ti.Matrix([[1, 2, 3], [4, 5, 6]]), ti.Matrix([[1, 0, -1], [2, 0.5, 0]])
    (products,) = launch(lambda a: [[a.frobenius_inner(B), B.frobenius_inner(a)]], [A.to_numpy()], ti.f32, (2,))
    assert [*products[0], A.frobenius_inner(B)] == [8.5] * 3


@pytest.mark.parametrize(
    ("function", "shape", "message"),
    [
        (ti.eig, (3, 3), "ti.eig needs a square matrix, 2x2, not"),
        (ti.svd, (4, 4), "ti.svd needs a square matrix, 2x2 to 3x3, not"),
        (ti.sym_eig, (7, 7), "ti.sym_eig needs a square matrix, 1x1 to 6x6, not"),
        (ti.make_spd, (2, 3), "ti.make_spd needs a square matrix"),
        (lambda a: ti.solve(a, [1, 2, 3]), (2, 2), "a vector of 2 components"),
        (lambda a: a.inverse(), (13, 13), "at most 12 rows"),
        (lambda a: a.frobenius_inner(a.transpose()), (2, 3), r"shapes \(2, 3\) and \(3, 2\)"),
        (lambda a: a.frobenius_inner(2), (2, 2), r"shapes \(2, 2\) and \(\)"),
    ],
)
def test_wrong_shapes_are_refused(function, shape, message):
    start("ref")
    with pytest.raises(ti.TaichiTypeError, match=message):
        launch(function, [np.ones(shape)], ti.f32)
