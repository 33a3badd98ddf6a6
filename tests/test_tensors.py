"""Vectors, matrices and structs, in kernels and in Python scope."""

import copy

import numpy as np
import pytest

import taijax as ti
from taijax.stdlib.math import mat3, vec2, vec3, vec4

A = np.array([[2.0, 1, 0], [1, -3, 4], [0.5, 2, 1]])
U, V = np.array([1.0, -2, 2]), np.array([0.5, 3, -1])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, u, v: a @ a.transpose(), A @ A.T),
        (lambda a, u, v: a @ u + v @ a, A @ U + V @ A),
        (lambda a, u, v: a.inverse(), np.linalg.inv(A)),
        (lambda a, u, v: a.determinant() + a.trace(), np.linalg.det(A) + np.trace(A)),
        (lambda a, u, v: u.cross(v) * u.dot(v), np.cross(U, V) * U.dot(V)),
        (lambda a, u, v: u.outer_product(v), np.outer(U, V)),
        (lambda a, u, v: u.normalized() + u.norm(7), U / 3 + 4),
        (lambda a, u, v: a.max() - a.min() + a.sum(), 7 + A.sum()),
        (lambda a, u, v: ti.select(u > v, u, 2 * v), np.where(U > V, U, 2 * V)),
        (lambda a, u, v: u.zxx + a[1, :] + a[:, 2], U[[2, 0, 0]] + A[1] + A[:, 2]),
        (lambda a, u, v: ti.Matrix.cols([u, v]), np.stack([U, V], 1)),
        (lambda a, u, v: vec4(u.xy, 7, v.z), [1, -2, 7, -1]),
        (lambda a, u, v: (u > 0).any() * 2 + (u > 0).all(), 2),
        (lambda a, u, v: (1.6 * u).cast(int), [1, -3, 3]),
    ],
)
def test_method_in_both_scopes(engine, function, expected):
    shape = np.shape(expected)
    out = ti.field(
        [float, ti.types.vector(*shape[:1] or [1], float), ti.types.matrix(3, (1, *shape)[-1], float)][len(shape)], ()
    )

    @ti.kernel
    def k(a: mat3, u: vec3, v: vec3):
        out[None] = function(a, u, v)

    arguments = ti.Matrix(A), ti.Vector(U), ti.Vector(V)
    k(*arguments)
    np.testing.assert_allclose(out.to_numpy(), expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(function(*arguments), expected)


def test_assignment_copies_and_swaps(engine):
    @ti.kernel
    def k() -> (vec3, vec3):
        v = vec3(1, 2, 3)
        w = v
        w[0] = 9
        v.xy = v.yx
        v, w = w, v
        w.yz += 10
        return v, w

    assert [x.to_list() for x in k()] == [[9, 2, 3], [2, 11, 13]]


@pytest.mark.parametrize("width", [3, 20])
def test_run_time_component(form, width):
    x = ti.Vector.field(width, int, 70)

    @ti.kernel
    def k():
        for i in x:
            m = ti.Matrix.zero(int, 2, 2)
            m[i % 2, i // 2 % 2] = i
            x[i][i % width] = m[0, i // 2 % 2]
            x[i][(i + 1) % width] += x[i][i % width] + 1

    k()
    expected = np.zeros((70, width), int)
    for i in range(70):
        expected[i, [i % width, (i + 1) % width]] = np.array([0, 1]) + i * (i % 2 == 0)
    np.testing.assert_array_equal(x.to_numpy(), expected)


def test_python_scope_vectors_are_references_with_numpy_arithmetic():
    v = w = ti.Vector([1, 2])
    w[0] = 2.5
    snapshot = copy.deepcopy(v)
    w.y = 7
    w += 1
    assert (v.to_list(), w.to_list(), snapshot.to_list(), vec2(0.1)[0]) == ([2, 7], [3, 8], [2, 2], 0.1)


def test_structs(engine):
    @ti.dataclass
    class Ball:
        centre: vec2
        radius: float

        @ti.func
        def grow(self, by):
            self.radius += by

    Pair = ti.types.struct(ball=Ball, tag=ti.u8)
    pairs = Pair.field(shape=4)

    @ti.kernel
    def k(seed: Ball) -> Pair:
        for i in pairs:
            pairs[i] = Pair(ball=seed if i % 2 else Ball(radius=1), tag=255 + i)
            pairs[i].ball.grow(i)
        last = pairs[3]
        last.ball.centre.x = -1
        return last

    assert k(Ball([1, 2], 0.5)).to_dict() == {"ball": {"centre": [-1, 2], "radius": 3.5}, "tag": 2}
    assert pairs.to_numpy()["ball"]["radius"].tolist() == [1, 1.5, 3, 3.5]
    assert pairs.ball.centre[3].to_list() == [1, 2]
    assert isinstance(pairs[0].ball, Ball)


def test_members_may_have_the_names_of_a_structs_own_attributes(engine):
    bag = ti.types.struct(items=int, keys=int)

    @ti.kernel
    def k(given: bag) -> int:
        mine = given
        mine.items += mine.keys
        return mine.items

    assert (k(bag(2, 3)), ti.Struct(a=1).keys) == (5, ["a"])


def test_python_scope_arithmetic_keeps_a_declared_type():
    small, exact = ti.types.vector(2, ti.u8)(200, 100) * 2, ti.math.vec2(0.1)
    assert (small.to_list(), (ti.math.uvec2(1, 2) - 3).to_list()) == ([144, 200], [2**32 - 2, 2**32 - 1])
    assert (small.sum(), ti.math.ivec2(50_000).norm_sqr()) == (88, 705_032_704)
    assert (exact[0] == 0.1, (exact / 3).to_numpy().dtype, ti.Vector([0.1]).to_numpy().dtype) == (True, "f4", "f8")
