"""Fields, ndarrays and NumPy arrays, from Python scope."""

import numpy as np
import pytest

import taijax as ti


@pytest.mark.parametrize("n", [5, 100_003])
def test_host_and_kernels_see_each_others_writes(engine, n):
    x = ti.Vector.field(2, float, n)

    @ti.kernel
    def double():
        for i in range(3):
            x[i] *= 2

    double()
    x[0], x[2].y, x[n - 1][0] = [1, 0.1], 3, 7
    assert x[0].to_list() == [1, float(np.float32(0.1))]
    view = x[2]
    double()
    x[1] = x[0]
    assert view.y == 6
    np.testing.assert_allclose(x.to_numpy()[[0, 1, 2, -1]], [[2, 0.2], [2, 0.2], [0, 6], [7, 0]])


def test_arrays_that_went_in_or_out_are_never_changed(engine):
    x, given = ti.field(float, 4096), np.ones(4096, np.float32)

    @ti.kernel
    def bump():
        for i in x:
            x[i] += 1

    x.from_numpy(given)
    bump()
    taken = x.to_numpy()
    taken[0] = 9
    bump()
    assert (given[1], taken[1], x[0]) == (1, 2, 3)


def test_a_copied_field_does_not_share_memory(engine):
    a, b = ti.field(int, 40000), ti.field(int, 40000)

    @ti.kernel
    def copy(source: ti.template(), target: ti.template()):
        for i in source:
            target[i] = source[i]

    a.fill(1)
    copy(a, b)
    a[0] = 5
    copy(b, b)
    assert (a[0], b[0], a[1]) == (5, 1, 1)


def test_conversions(engine):
    small, flags, matrices = ti.field(ti.u8, 2), ti.field(bool, 2), ti.Matrix.field(2, 3, ti.f64, 1)
    small[0], flags[1] = 300, True
    matrices.fill(0.1)
    matrices[0][1, 2] = 2
    assert (small[0], flags[1], flags.to_numpy().dtype) == (44, 1, bool)
    assert matrices.to_numpy().tolist() == [[[0.1, 0.1, 0.1], [0.1, 0.1, 2]]]
    small.from_numpy(np.array([1.9, 2.1]))
    assert small.to_numpy().tolist() == [1, 2]


def test_struct_fields(engine):
    s = ti.Struct.field({"mass": float, "at": ti.math.ivec2}, shape=2)
    s[0] = ti.Struct(mass=1.5, at=[1, 2])
    s[1].at[1] = 4
    with pytest.raises(TypeError, match="i32"):
        s[0] = {"mass": 9, "at": [0.5, 0]}
    np.testing.assert_equal(s.to_numpy(), {"mass": [1.5, 0], "at": [[1, 2], [0, 4]]})


@pytest.mark.parametrize("arrange", [np.array, np.asfortranarray, lambda a: np.repeat(a, 2, 1)[:, ::2]])
def test_numpy_arguments_change_in_place(engine, arrange):
    @ti.kernel
    def k(a: ti.types.ndarray(ti.f64, 2), points: ti.types.ndarray(ti.math.ivec2, 1)):
        for i, j in a:
            a[i, j] += 0.5 * a.shape[1] + points[i].y
        for i in points:
            points[i] = points[i].yx

    for rows in 3, 70, 0:
        start = np.arange(rows * 2).reshape(rows, 2)
        a, points = arrange(start / 3), arrange(start.astype(np.int32))
        k(a, points)
        np.testing.assert_equal([a, points], [start / 3 + (1 + start[:, 1:]), start[:, ::-1]])


@pytest.mark.parametrize("make", [lambda: np.zeros(3, np.int32), lambda: ti.ndarray(int, 3)])
def test_an_array_passed_twice_is_one_array(engine, make):
    @ti.kernel
    def k(p: ti.types.ndarray(), q: ti.types.ndarray()) -> int:
        p[0] = 5
        q[0] += 1
        return p[0]

    a = make()
    assert (k(a, make()), k(a, a), a[0]) == (5, 6, 6)


def test_ndarrays(engine):
    v = ti.Vector.ndarray(3, float, (2, 2))

    @ti.func
    def shift(a: ti.types.ndarray(), index):
        a[index] += index.sum()

    @ti.kernel
    def k(a: ti.types.ndarray(ti.math.vec3)):
        for index in ti.grouped(a):
            shift(a, index)

    v.fill(1)
    v[1, 1].z = 5
    k(v)
    assert (v[1, 1].to_list(), v.to_numpy().shape) == ([3, 3, 7], (2, 2, 3))


def test_views_of_one_array(engine):
    @ti.kernel
    def k(a: ti.types.ndarray(), b: ti.types.ndarray()):
        a[0], b[1] = 1, 2

    whole = np.zeros(6)
    k(whole, whole[:])
    k(whole[2::2], whole[3::2])
    with pytest.raises(ValueError, match="overlaps"):
        k(whole[:4], whole[3:])
    assert whole.tolist() == [1, 2, 1, 0, 0, 2]


def test_typed_vectors_keep_their_type_and_all_their_bits(engine):
    wide = ti.types.vector(2, ti.u64)

    @ti.kernel
    def echo(v: wide, narrow: ti.f32, huge: ti.f16) -> (wide, ti.f64, float):
        return v, narrow, huge

    v, *floats = echo(wide(2**64 - 1, 1), 0.1, 1e6)
    assert (v.to_list(), floats) == ([2**64 - 1, 1], [float(np.float32(0.1)), np.inf])
    assert (ti.math.vec3(1).to_numpy().dtype, np.array([ti.math.ivec2(1)]).dtype) == (np.float32, np.int32)
