"""Fields and arrays, from kernels and from Python."""

import numpy as np
import taichi as ti

N = 601


def case_zeros():
    """[mem.zero] From the rule."""
    yield ti.field(ti.f32, 3).to_numpy(), [0, 0, 0]
    yield ti.Vector.field(2, ti.i64, ()).to_numpy(), [0, 0]
    yield ti.ndarray(ti.u8, (1, 2)).to_numpy(), [[0, 0]]


def case_reads_see_stores():
    """[mem.order] From Python."""
    x, pairs = ti.field(ti.u8, 4), ti.Vector.field(2, ti.i32, 2)

    @ti.kernel
    def run(a: ti.i32, b: ti.i32) -> (ti.i32, ti.i32):
        x[a] = 1
        x[b] = 300
        pairs[0].x = 10
        pairs[0][b - 1] = 20
        pairs[1] = pairs[0]
        pairs[0].y = -1
        return x[a], x[2] + x[a + 1]

    yield [run(2, 2), pairs.to_numpy()], [[44, 44], [[10, -1], [10, 20]]]


def case_an_iteration_reads_what_it_has_scattered():
    """[mem.order] From Python."""
    x, seen = ti.field(ti.i32, N), ti.field(ti.i32, N)

    @ti.kernel
    def run():
        for i in x:
            x[i * 7 % N] = i
            x[i * 7 % N] += 1
            seen[i] = x[i * 7 % N]

    run()
    yield seen.to_numpy(), list(range(1, N + 1))


def case_one_element_by_two_spellings():
    """[mem.order, par.serial] From Python."""
    x, seen = ti.field(ti.i32, 4), ti.field(ti.i32, ())

    @ti.kernel
    def run(trips: ti.i32):
        ti.loop_config(serialize=True)
        for i in range(4):
            for k in range(trips):
                x[i] = 10 + k
                if i == 2:
                    seen[None] = x[2]

    run(2)
    yield seen[None], 11


def case_indices(pattern=("shifted", "reversed", "strided", "clamped", "wrapped", "transposed", "indirect")):
    """[mem.index, mem.order] From NumPy."""
    rows, columns = 23, 53
    source, read, added = (ti.field(ti.i32, (rows, columns)) for _ in range(3))

    def place(i, j, smaller, larger):
        return {
            "shifted": (i - 1, j + 2),
            "reversed": (rows - 1 - i, columns - 1 - j),
            "strided": (2 * i, 3 * j + 1),
            "clamped": (larger(i - 2, 0), smaller(j + 3, columns - 1)),
            "wrapped": ((i + 5) % rows, (j - 1) % columns),
            "transposed": (j, i),
            "indirect": (i * j % rows, (i + j * j) % columns),
        }[pattern]

    @ti.kernel
    def run():
        for i, j in source:
            a, b = place(i, j, ti.min, ti.max)
            if 0 <= a < rows and 0 <= b < columns:
                read[i, j] = source[a, b]
                added[ti.Vector([a, b])] += source[i, j]

    values = np.arange(1, rows * columns + 1, dtype=np.int32).reshape(rows, columns)
    source.from_numpy(values)
    run()
    a, b = place(*np.indices(values.shape), np.minimum, np.maximum)
    inside = (a >= 0) & (a < rows) & (b >= 0) & (b < columns)
    expected = np.zeros((2, rows, columns), int)
    expected[0][inside] = values[a[inside], b[inside]]
    np.add.at(expected[1], (a[inside], b[inside]), values[inside])
    yield [read.to_numpy(), added.to_numpy()], expected.tolist()


def case_wrong_indices():
    """[mem.index] From the rule."""
    x = ti.field(ti.i32, (2, 2))

    @ti.kernel
    def too_few():
        x[0] = 1

    @ti.kernel
    def fractional(a: ti.f32):
        x[0, a] = 1

    yield too_few, {"refused": "Exception"}
    yield lambda: fractional(1), {"refused": "Exception"}


def case_offset():
    """[mem.offset, host.element] From the rule."""
    x = ti.field(ti.i32, 3, offset=-5)

    @ti.kernel
    def run():
        x[-4] = x[-5] + 1

    x[-5] = 7
    run()
    yield [x.shape, x[-4], x.to_numpy()], [[3], 8, [7, 8, 0]]


def case_layouts():
    """[mem.layout, flow.field] From NumPy."""
    blocked, beside, flipped = (ti.field(ti.i32) for _ in range(3))
    ti.root.dense(ti.ij, (3, 2)).dense(ti.ij, (5, 3)).place(blocked, beside)
    ti.root.dense(ti.j, 6).dense(ti.i, 15).place(flipped)

    @ti.kernel
    def run():
        for i, j in blocked:
            blocked[i, j] += 6 * i + j
            beside[i, j] = 1
        for i, j in flipped:
            flipped[i, j] += blocked[i, j] + beside[i, j]

    run()
    yield flipped.to_numpy(), np.arange(1, 91).reshape(15, 6).tolist()


def case_outside(access=("read", "store")):
    """[mem.bounds] From the rule."""
    x = ti.field(ti.i32, 3)

    @ti.kernel
    def run(k: ti.i32) -> ti.i32:
        if ti.static(access == "store"):
            x[k] = 0
        return x[k]

    yield run(2), 0
    yield lambda: run(3), {"undefined": "mem.bounds"}
    yield lambda: run(-1), {"undefined": "mem.bounds"}


def case_arrays():
    """[mem.array] From NumPy."""

    @ti.kernel
    def run(a: ti.types.ndarray(ti.math.vec2, 1)):
        for i in a:
            a[i] = a[i].yx + a.shape[0]

    @ti.kernel
    def of_scalars(a: ti.types.ndarray(ti.f32, 1)):
        a[0] = 1

    for length in (1, N, 7):
        array = np.arange(2 * length, dtype=np.float32).reshape(length, 2)
        expected = (array[:, ::-1] + length).tolist()
        run(array)
        yield array, expected
    own = ti.ndarray(ti.math.vec2, 2)
    own[1] = [3, 4]
    run(own)
    yield own.to_numpy(), [[2, 2], [6, 5]]
    yield lambda: of_scalars(np.zeros(3, np.float64)), {"refused": "Exception"}
    yield lambda: run(np.zeros((3, 3, 2), np.float32)), {"refused": "Exception"}


def case_components_of_two_arrays():
    """[mem.array, tensor.index] From Python."""

    @ti.kernel
    def run(k: ti.i32, a: ti.types.ndarray(ti.math.ivec2, 1), b: ti.types.ndarray(ti.math.ivec2, 1)):
        if k:
            a[0][1] ^= b[0][0]
        b[0][k % 2] = 9

    a, b = np.array([[1, 2]], np.int32), np.array([[7, 8]], np.int32)
    run(3, a, b)
    yield [a, b], [[[1, 5]], [[7, 9]]]


def case_clamp():
    """[mem.clamp] From the rule."""

    @ti.kernel
    def run(a: ti.types.ndarray(ti.i32, 1, boundary="clamp"), far: ti.i32) -> ti.i32:
        ends = 10 * a[-far] + a[far]
        a[far] = 9
        return ends

    array = np.array([1, 2, 3], np.int32)
    yield [run(array, 7), array], [13, [1, 2, 9]]


def case_one_array_twice():
    """[mem.alias] From Python, and from Taichi 1.7.4."""

    @ti.kernel
    def run(p: ti.types.ndarray(), q: ti.types.ndarray()) -> ti.i32:
        p[0] = 5
        q[0] += 1
        return p[0]

    array = ti.ndarray(ti.i32, 1)
    yield run(array, array), {"one of": [5, 6]}


def case_elements_from_python():
    """[host.element] From the rule."""
    x = ti.Vector.field(3, ti.i32, 2)

    @ti.kernel
    def double():
        for i in x:
            x[i] *= 2

    view = x[1]
    x[1] = [1, 2, 3]
    double()
    x[1].y = 5
    double()
    yield [view, x[0][2]], [[4, 10, 12], 0]


def case_transfers():
    """[host.transfer] From the rule."""
    x, y = ti.Matrix.field(2, 3, ti.i64, (4, 1)), ti.Matrix.field(2, 3, ti.i64, (4, 1))
    values = np.arange(24).reshape(4, 1, 2, 3) + 2**60
    x.from_numpy(values)
    y.copy_from(x)
    before = y.to_numpy()
    y.fill(0)
    yield [before, x[3, 0][1, 0]], [values.tolist(), 2**60 + 21]


def case_fill(dtype=("f16", "f32", "f64", "i64")):
    """[host.fill] From NumPy's rounding."""
    value = 2**40 + 1 if dtype == "i64" else 0.1
    exact = np.array(value, f"{dtype[0]}{int(dtype[1:]) // 8}").item()
    for make in ti.field, ti.ndarray:
        x = make(getattr(ti, dtype), 2)
        x.fill(value)
        yield x.to_numpy(), [exact] * 2, make.__name__


def sparse(dense):
    matrix = ti.linalg.SparseMatrix(len(dense), len(dense[0]))
    for i, j in zip(*np.nonzero(dense)):
        matrix[int(i), int(j)] = float(dense[i][j])
    return matrix


def entries(matrix):
    return [[matrix[i, j] for j in range(matrix.m)] for i in range(matrix.n)]


def case_builder():
    """[mem.builder] From Python."""
    builder = ti.linalg.SparseMatrixBuilder(2, 3, max_num_triplets=2 * N)

    @ti.kernel
    def fill(A: ti.types.sparse_matrix_builder(), count: ti.i32):
        for k in range(count):
            A[0, k % 3] += 1
            if k >= 4:
                continue
            A[1, 2] -= k / 2

    @ti.kernel
    def assign(A: ti.types.sparse_matrix_builder()):
        A[0, 0] = 1

    fill(builder, N)
    fill(builder, 1)
    yield entries(builder.build()), [[202, 200, 200], [0, 0, -3]]
    yield entries(builder.build()), [[0, 0, 0], [0, 0, 0]]
    yield lambda: assign(builder), {"refused": "Exception"}


def case_limits_of_a_builder():
    """[mem.capacity, mem.bounds] From the rule."""

    @ti.kernel
    def fill(A: ti.types.sparse_matrix_builder(), count: ti.i32, column: ti.i32):
        for _ in range(count):
            A[0, column] += 1

    def filled(count, column):
        builder = ti.linalg.SparseMatrixBuilder(3, 2, max_num_triplets=5)
        fill(builder, count, column)
        return builder.build()[0, 1]

    yield filled(5, 1), 5
    yield lambda: filled(6, 1), {"undefined": "mem.capacity"}
    yield lambda: filled(1, 2), {"undefined": "mem.bounds"}


def case_sparse_algebra():
    """[host.sparse-matrix] From NumPy."""
    a, b = np.array([[1, 0, 2], [0, 3, 0]]), np.array([[0, 4, 5], [0, -3, 0]])
    A, B = sparse(a), sparse(b)
    yield [entries(x) for x in (A + B, A - B, A * B, 2.0 * A)], [x.tolist() for x in (a + b, a - b, a * b, 2 * a)]
    yield entries(A.transpose() @ B), (a.T @ b).tolist()
    yield A @ np.array([1, 10, 100], np.float32), [201, 30]
    yield lambda: A @ B, {"refused": "AssertionError"}


def case_direct_solver(kind=("LLT", "LDLT", "LU")):
    """[host.direct-solver] From NumPy."""

    def solver_of(dense):
        solver = ti.linalg.SparseSolver(solver_type=kind)
        solver.compute(sparse(dense))
        return solver

    given, b = [[4, 9], [1, 3]], np.array([1, 2], np.float32)
    expected = np.linalg.solve(given if kind == "LU" else [[4, 1], [1, 3]], b)
    yield solver_of(given).solve(b), {"near": expected.tolist(), "within": 1e-5}
    yield [solver_of(x).info() for x in (given, [[1, 0], [0, 0]], [[1, 2], [2, 1]])], [True, False, kind != "LLT"]


def case_iterative_solver(name=("SparseCG", "MatrixFreeCG", "MatrixFreeBICGSTAB")):
    """[host.iterative-solver] From NumPy."""
    dense = [[4, 1, 0], [1, 3, 1], [0, 1, 2]]
    x, b = ti.field(ti.f32, 3), ti.field(ti.f32, 3)
    b.fill(10)

    @ti.kernel
    def multiply(v: ti.template(), product: ti.template()):
        for i in v:
            product[i] = (ti.Matrix(dense) @ ti.Vector([v[0], v[1], v[2]]))[i]

    def solve(steps):
        if name == "SparseCG":
            return ti.linalg.SparseCG(sparse(dense), b.to_numpy(), max_iter=steps).solve()
        success = getattr(ti.linalg, name)(ti.linalg.LinearOperator(multiply), b, x, maxiter=steps)
        return x.to_numpy(), success

    yield solve(1)[1], False
    yield solve(50), [{"near": np.linalg.solve(dense, [10] * 3).tolist(), "within": 1e-4}, True]
