"""Vectors, matrices, structs and linear algebra."""

import numpy as np
import taichi as ti

MATRICES = {
    "general": [[1, 2, 0.5], [3, 4, -1], [0.25, -2, 5]],
    "diagonal": [[1, 0, 0], [0, 3, 0], [0, 0, -2]],
    "block": [[2, 1, 0], [1, 2, 0], [0, 0, 5]],
    "tiny": [[2e-6, 1e-6, 0], [1e-6, 2e-6, 1e-6], [0, 1e-6, 4e-6]],
    "identity": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
}
BOUND = 2**-11.5


def case_construction():
    """[tensor.build] From the rule."""

    @ti.kernel
    def run(a: ti.i32) -> (ti.math.vec2, ti.math.vec3, ti.math.mat2):
        return ti.Vector([a, 2.5]) / 2, ti.math.ivec3(2.7, ti.Vector([a, 4])), ti.Matrix.cols([[a, 2], [3, 4]])

    yield run(1), [[0.5, 1.25], [2, 1, 4], [[1, 3], [2, 4]]]


def case_componentwise():
    """[tensor.componentwise] From NumPy."""

    @ti.kernel
    def run(v: ti.math.ivec3, m: ti.math.mat2) -> (ti.math.ivec3, ti.math.ivec3, ti.math.mat2):
        return 10 - v * v % 7, ti.select(v > 0, v, -v // 2), m * m + 1

    @ti.kernel
    def mismatch(m: ti.math.mat2) -> ti.math.mat2:
        return m + ti.Vector([1.0, 2.0])

    m = ti.math.mat2([[1, 2], [3, 4]])
    yield run(ti.math.ivec3(3, -5, 0), m), [[8, 6, 10], [3, 2, 0], [[2, 5], [10, 17]]]
    yield lambda: mismatch(m), {"refused": "Exception"}


def case_products():
    """[tensor.product] From NumPy."""

    @ti.kernel
    def run(k: ti.i32) -> (ti.types.matrix(2, 2, ti.i32), ti.math.ivec2, ti.math.ivec3):
        a = ti.Matrix([[k, 2, 3], [4, 5, 6]])
        b = ti.Matrix([[7, 8], [9, k], [-1, 0]])
        return a @ b, a @ ti.Vector([1, k, -2]), ti.Vector([k, 2]) @ a

    a, b = np.array([[3, 2, 3], [4, 5, 6]]), np.array([[7, 8], [9, 3], [-1, 0]])
    yield run(3), [(a @ b).tolist(), (a @ [1, 3, -2]).tolist(), ([3, 2] @ a).tolist()]


def case_run_time_indices():
    """[tensor.index] From NumPy."""
    out = ti.Matrix.field(2, 3, ti.i32, 6)

    @ti.kernel
    def run():
        for i in out:
            m = ti.Matrix([[1, 2, 3], [4, 5, 6]])
            m[i % 2, i % 3] += 10 * m[1 - i % 2, i // 2]
            out[i] = m
            out[i][i // 3, 2] = -i

    run()
    for i, got in enumerate(out.to_numpy()):
        m = np.arange(1, 7).reshape(2, 3)
        m[i % 2, i % 3] += 10 * m[1 - i % 2, i // 2]
        m[i // 3, 2] = -i
        yield got, m.tolist()


def case_component_outside():
    """[tensor.bounds] From the rule."""

    @ti.kernel
    def run(k: ti.i32) -> ti.i32:
        v = ti.Vector([4, 5, 6])
        return v[k]

    yield run(2), 6
    yield lambda: run(3), {"undefined": "tensor.bounds"}


def case_swizzles_and_slices():
    """[tensor.swizzle] From NumPy."""

    @ti.kernel
    def run(k: ti.i32) -> (ti.math.ivec3, ti.math.ivec2):
        v = ti.Vector([k, 2, 3])
        m = ti.Matrix([[k, 2, 3], [4, 5, 6]])
        v.zx = v.xy * 10
        m[0, 1:] = m[1, :2]
        return v, m[:, 2]

    yield run(1), [[20, 2, 10], [5, 6]]


def case_methods():
    """[tensor.methods] From NumPy."""

    @ti.kernel
    def of_vectors(v: ti.math.vec3, w: ti.math.vec3) -> (float, float, float, int, int, float, float, ti.math.vec3):
        return v.sum(), v.min(), v.max(), (v > 5).any(), (v > 0).all(), v.dot(w), v.norm(), v.cross(w)

    @ti.kernel
    def of_matrices(v: ti.math.vec2) -> (ti.math.mat2, float, float):
        m = v.outer_product(ti.Vector([1.0, 3.0])) + ti.Matrix.identity(float, 2)
        return m.transpose(), m.trace(), m.determinant()

    vec3 = ti.math.vec3
    yield of_vectors(vec3(2, -3, 6), vec3(1, 0, 2)), [5, -3, 6, 1, 0, 14, {"near": 7, "within": 1e-6}, [-6, 2, 3]]
    yield of_matrices(ti.math.vec2(2, 5)), [[[3, 5], [6, 16]], 19, 18]


def case_structs():
    """[struct.members, struct.copy] From the rule."""
    Inner = ti.types.struct(count=ti.i32, at=ti.math.vec2)

    @ti.dataclass
    class Outer:
        inner: Inner
        weight: ti.f32

        @ti.func
        def grow(self, by):
            self.weight += by

    items = Outer.field(shape=2)

    @ti.kernel
    def run(a: ti.f32):
        first = Outer(inner=Inner(a, [1, 2]))
        items[0] = first
        first.inner.at.y = 9
        first.grow(a)
        items[1] = first
        items[0].grow(1)

    run(2.5)
    yield [items.inner.count.to_numpy(), items.weight.to_numpy()], [[2, 2], [1, 2.5]]
    yield items.inner.at.to_numpy(), [[1, 2], [1, 9]]


def given(name, n):
    matrix = np.array(MATRICES[name], np.float32)[:n, :n]
    return matrix, np.abs(matrix).max()


def case_inverse_and_solve(name=("general", "diagonal", "block", "tiny"), n=(2, 3)):
    """[linalg.solve] From NumPy's inverse in doubles."""
    a, _ = given(name, n)
    out = ti.Matrix.field(n, n, ti.f32, 2)

    @ti.kernel
    def run():
        for _ in range(1):
            out[1][:, 0] = ti.solve(out[0], ti.Vector.unit(n, 0, ti.f32))
            out[0] = out[0].inverse()

    out[0] = a.tolist()
    run()
    exact = np.linalg.inv(a.astype(float))
    bound = 100 * 2**-23 * np.abs(exact).max() * np.linalg.cond(a.astype(float))
    yield out.to_numpy()[0], {"near": exact, "within": bound}
    yield out.to_numpy()[1, :, 0], {"near": exact[:, 0], "within": bound}


def case_svd(name=tuple(MATRICES), n=(2, 3)):
    """[linalg.svd, linalg.freedom] From NumPy's singular values, and the identities in the rule."""
    a, size = given(name, n)
    out = ti.Matrix.field(n, n, ti.f32, 6)

    @ti.kernel
    def run():
        for _ in range(1):
            out[1], out[2], out[3] = ti.svd(out[0])
            out[4], out[5] = ti.polar_decompose(out[0])

    out[0] = a.tolist()
    run()
    _, u, s, v, orthogonal, symmetric = out.to_numpy().astype(float)
    yield np.abs(s), {"near": np.diag(np.linalg.svd(a)[1]), "within": BOUND * size}, "S"
    yield [u @ s @ v.T, orthogonal @ symmetric], {"near": [a, a], "within": BOUND * size}, "the products"
    yield symmetric - symmetric.T, {"near": 0 * a, "within": BOUND * size}, "symmetry"
    yield [u.T @ u, v.T @ v, orthogonal.T @ orthogonal], {"near": [np.eye(n)] * 3, "within": BOUND}, "orthogonality"
    signs = [np.sign(np.linalg.det(a)) if n == 2 else 1, 1]
    yield [np.linalg.det(u), np.linalg.det(v)], {"near": signs, "within": BOUND}, "the determinants"


def case_sym_eig(name=tuple(MATRICES), n=(2, 3)):
    """[linalg.sym-eig, linalg.freedom] From NumPy's eigenvalues, and the identities in the rule."""
    a, size = given(name, n)
    a = (a + a.T) / 2
    values, vectors = ti.Vector.field(n, ti.f32, ()), ti.Matrix.field(n, n, ti.f32, ())

    @ti.kernel
    def run():
        for _ in range(1):
            values[None], vectors[None] = ti.sym_eig(vectors[None])

    vectors[None] = a.tolist()
    run()
    w, v, exact = values.to_numpy(), vectors.to_numpy(), np.linalg.eigvalsh(a)
    yield w, {"one of": [{"near": order, "within": BOUND * size} for order in (exact, exact[::-1])]}, "the values"
    yield v.T @ v, {"near": np.eye(n), "within": BOUND}, "orthogonality"
    yield a @ v - v * w, {"near": 0 * a, "within": BOUND * size}, "the residual"
