"""`ti.linalg`, beyond the conformance cases, which run each solver on each engine."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from support import load, start

import taijax as ti
from taijax.linalg import LinearOperator, MatrixFreeBICGSTAB, MatrixFreeCG, SparseCG, SparseMatrix, SparseSolver
from taijax.linalg import SparseMatrixBuilder as Builder

KINDS = ["LLT", "LDLT", "LU"]


@pytest.fixture(autouse=True)
def _compiling_nothing():
    start("numpy")


def sparse(given, dtype=ti.f64):
    coo = scipy.sparse.coo_array(given)
    triplets, matrix = ti.ndarray(ti.f64, (coo.nnz, 3)), SparseMatrix(*coo.shape, dtype=dtype)
    triplets.from_numpy(np.stack([coo.row, coo.col, coo.data], axis=1))
    matrix.build_from_ndarray(triplets)
    return matrix


def dense(matrix):
    return [[matrix[i, j] for j in range(matrix.m)] for i in range(matrix.n)]


def laplacian(size, is_closed=False):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size)).tolil()
    line[0, 0] = line[-1, -1] = 1 if is_closed else 2
    return scipy.sparse.kronsum(line, line).tocsr()


def solver_of(given, kind, dtype=ti.f64):
    solver = SparseSolver(dtype, kind)
    solver.compute(sparse(given, dtype))
    return solver


@ti.kernel
def add(A: ti.types.sparse_matrix_builder(), count: int, row: ti.i64, value: ti.f64):
    for k in range(count):
        A[row, k % 2] += value
        A[1, 1] -= 1


# Builders


@pytest.mark.parametrize("form", ["ref", "numpy-tiles", "jax-team"])
def test_additions_in_any_control_flow(form):
    start(form)

    @ti.real_func
    def add_if_odd(A: ti.sparse_matrix_builder(), k: int):
        A[0, 0] += 1
        if k % 2 == 0:
            return
        A[0, 1] += 1

    @ti.kernel
    def fill(A: ti.sparse_matrix_builder()):
        A[1, 0] += 5
        for k in range(70):
            add_if_odd(A, k)
            for trip in range(k % 4):
                A[1, 1] += 1
                if trip == 1:
                    break
                A[1, 0] -= 1

    builder = Builder(2, 2, max_num_triplets=1 + 70 + 35 + 86 + 52)
    fill(builder)
    assert dense(builder.build()) == [[70, 35], [5 - 52, 86]]


def test_builders_reach_funcs_and_templates():
    @ti.func
    def couple(A: ti.template(), B, index):
        for _ in ti.static(range(3)):
            A[index] += 1
            ti.atomic_sub(B[index], 2)

    @ti.data_oriented
    class Body:
        @ti.kernel
        def fill(self, other: ti.template()):
            couple(self.builder, other, ti.Vector([0, 1]))

    body, other = Body(), Builder(1, 2, 12)
    for columns in 2, 3:
        body.builder = Builder(1, columns, 3)
        body.fill(other)
        assert dense(body.builder.build()) == [[0, 3, 0][:columns]]
    body.builder = other
    body.fill(other)
    assert dense(other.build()) == [[0, -15]]


def test_each_build_has_its_own_values_and_shares_the_kernel(capsys):
    ti.init(backend="numpy", print_ir=True)
    built = []
    for size, value in (2, 0.1), (2, 0.2), (2, 0.3), (3, 0.4):
        builder = Builder(size, max_num_triplets=3 * size, dtype=ti.f64)
        add(builder, 3, 0, value)
        built.append(builder.build())
    built[0][0, 1] = 7
    assert [(x[0, 0], x[0, 1], x[1, 1]) for x in built] == [
        (0.2, 7, -3),
        (0.4, 0.2, -3),
        (0.6, 0.3, -3),
        (0.8, 0.4, -3),
    ]
    assert capsys.readouterr().out.count("kernel add") == 1


def test_a_fault_spoils_one_build_and_names_its_cause(engine):
    builder = Builder(2, 2, max_num_triplets=5)
    for count, row, cause in (3, 0, "builder is full.*mem.capacity"), (2000, 0, "mem.capacity"), (1, -1, "mem.bounds"):
        with pytest.raises(ti.UndefinedBehaviour, match=cause):
            add(builder, count, row, 1)
            ti.sync()
        with pytest.raises(ti.TaichiAssertionError, match=cause):
            builder.build()
    add(builder, 2, 0, 1)
    assert dense(builder.build()) == [[1, 1], [0, -2]]
    with pytest.raises(ti.UndefinedBehaviour, match="outside the sparse matrix"):
        add(builder, 1, 2**32, 1)
        builder.build()


def test_a_run_of_additions_too_long_to_unroll(engine):
    @ti.kernel
    def fill(A: ti.sparse_matrix_builder(), count: int):
        for k in range(count):
            for column in ti.static(range(40)):
                A[k, column] += k - column

    builder = Builder(2, 40, max_num_triplets=120)
    fill(builder, 2)
    assert dense(builder.build()) == [[k - column for column in range(40)] for k in range(2)]
    with pytest.raises(ti.UndefinedBehaviour, match="outside the sparse matrix"):
        fill(builder, 3)
        builder.build()


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        *((statement, "only `\\+=` and `-=`") for statement in ("A[0, 0] *= 2", "x = A[0, 0]", "A[0, 0] |= 1")),
        ("A[0] += 1", "takes 2 indices"),
        ("A[0.5, 0] += 1", "must be an integer"),
        ("builder[0, 0] += 1", "as an argument"),
    ],
)
def test_what_a_kernel_cannot_do_with_a_builder(statement, cause):
    builder = Builder(2, 2, 4)
    run = load(f"@ti.kernel\ndef run(A: ti.sparse_matrix_builder()):\n    {statement}\n", builder=builder)["run"]
    with pytest.raises(ti.TaichiCompilationError, match=cause):
        run(builder)


def test_a_reset_ends_a_builder_but_not_its_matrix():
    builder = Builder(2, 2, 4)
    add(builder, 1, 0, 3)
    matrix = builder.build()
    start("numpy")
    assert dense(matrix) == [[3, 0], [0, -1]]
    for use in builder.build, lambda: add(builder, 1, 0, 3):
        with pytest.raises(ti.TaichiRuntimeError, match="before the last ti"):
            use()


def test_text_and_files(capsys, tmp_path):
    builder = Builder(2, 3, 4)
    add(builder, 1, 0, 1 / 3)
    builder.print_triplets()
    print(matrix := builder.build())
    assert capsys.readouterr().out.splitlines() == [
        *["n=2, m=3, num_triplets=2 (max=4)", "[0, 0] = 0.33333334", "[1, 1] = -1"],
        *["[0.3333,      0,      0]", "[     0,     -1,      0]"],
    ]
    matrix.mmwrite(tmp_path / "matrix.txt")
    assert scipy.io.mmread(tmp_path / "matrix.txt", spmatrix=False).toarray().astype(np.float32).tolist() == dense(
        matrix
    )


# Matrices


def test_algebra_keeps_types_and_operands():
    A = alias = sparse([[1, 0], [2, 3]], ti.f32)
    scaled = np.float64(2) * A
    scaled[0, 1], scaled[0, 0] = 5, 4
    A += A * 2
    A -= -scaled
    assert (dense(alias), dense(scaled), A.dtype) == ([[7, 5], [10, 15]], [[4, 5], [4, 6]], ti.f32)
    assert (sparse([[0.1]]) + sparse([[0.2]])).dtype == ti.f64


def test_vectors_of_each_kind():
    A, field, array = sparse([[1, 2], [0, 3], [4, 0]], ti.f32), ti.field(int, 2), ti.ndarray(ti.math.vec2, 1)
    field.fill(1)
    array.fill(1)
    for product in A @ field, A @ np.ones((2, 1)), (A @ array).to_numpy():
        assert (product.tolist(), product.dtype) == ([3, 3, 4], np.float32)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda A: Builder(2, 2, 4, dtype=ti.i32), "dtype must be one of f32, f64"),
        (lambda A: Builder(-2), "number of rows"),
        (lambda A: add(A, 1, 0, 1), "a SparseMatrixBuilder is needed"),
        (lambda A: A + A.transpose(), "dimension mismatch"),
        (lambda A: A @ np.ones(3), "vector of 2"),
        (lambda A: A @ [1, 2], "not list"),
        (lambda A: A[-1, 0], "outside shape"),
        (lambda A: A.build_from_ndarray(ti.ndarray(float, 4)), "divisible by 3"),
        (lambda A: SparseSolver(solver_type="QR"), "LLT, LDLT, LU"),
        (lambda A: SparseSolver().compute(A), "square"),
        (lambda A: SparseSolver().compute(A @ A.transpose()), "the matrix's is f64"),
        (lambda A: SparseSolver().compute(Builder(2)), "call its build"),
        (lambda A: SparseSolver().solve(np.ones(2)), "call compute"),
        (lambda A: MatrixFreeCG(A, None, None), "LinearOperator"),
        (lambda A: MatrixFreeCG(LinearOperator(add), ti.field(float, 2), ti.field(float, 3)), "dimension mismatch"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(ti.TaichiRuntimeError, match=cause):
        mistake(sparse([[1, 2]]))


# Solvers


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_wide", [False, True])
def test_direct_solvers_with_new_values_and_patterns(kind, is_wide):
    random, solver = np.random.default_rng(0), SparseSolver(ti.f64, kind)
    for seed in 0, 0, 1:
        matrix = (laplacian(25) * random.uniform(1, 2)).tolil()
        if is_wide:  # No order makes a band of it.
            matrix[0, :] = matrix[:, 0] = 1e-3
            matrix[0, 0] = 9
        order = np.random.default_rng(seed).permutation(625)
        matrix, x = matrix.tocsr()[order][:, order], random.random(625)
        solver.factorize(sparse(matrix if kind == "LU" else scipy.sparse.tril(matrix)))
        assert solver.solve(matrix @ x) == pytest.approx(x, abs=1e-10)


@pytest.mark.parametrize(("kind", "given"), [("LDLT", [[0, 2], [2, 0]]), ("LU", [[1e-20, 1], [2, 1]])])
def test_pivoting(kind, given):
    assert solver_of(given, kind).solve(np.array(given) @ [3, 4]) == pytest.approx([3, 4])


@pytest.mark.parametrize(
    ("kind", "given", "cause"),
    [
        *((kind, [[1, 1], [1, 1]], "singular") for kind in KINDS),
        ("LU", [[1, 1], [0, 0]], "singular: its row 1"),
        ("LU", [[1, 0], [0, np.nan]], "NaN"),
        ("LLT", [[1, 2], [2, 1]], "not positive definite"),
        ("LLT", [[0, 2], [2, 0]], "not positive definite"),
    ],
)
def test_a_failure_is_named_until_the_next_matrix(kind, given, cause):
    solver = solver_of(given, kind)
    assert not solver.info()
    with pytest.raises(ti.TaichiRuntimeError, match=cause):
        solver.solve(np.ones(2))
    solver.compute(sparse([[4]]))
    assert (solver.info(), solver.solve(np.ones(1))) == (True, 0.25)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [30, 31, 32])
def test_a_closed_box_has_a_pressure_only_if_its_sources_cancel(kind, size):
    matrix = laplacian(size, is_closed=True)
    solver, b = solver_of(matrix, kind, ti.f32), matrix @ np.random.default_rng(0).random(size**2)
    assert matrix @ solver.solve(b) == pytest.approx(b, abs=1e-3)
    with pytest.raises(ti.TaichiRuntimeError, match="singular"):
        solver.solve(np.ones(size**2))


@pytest.mark.parametrize("scale", [1, 1e-30, 0])
def test_sparse_cg_is_relative_and_starts_from_its_guess(scale):
    matrix, x = laplacian(6), np.arange(36) * scale
    for order in np.arange(36), np.random.default_rng(0).permutation(36):
        A = sparse(matrix[order][:, order], ti.f32)
        found, has_converged = SparseCG(A, A @ x).solve()
        assert has_converged and found == pytest.approx(x, abs=1e-3 * scale)
        assert SparseCG(A, A @ x, x, max_iter=0).solve()[1]
    assert not SparseCG(sparse([[1, 1], [1, 1]]), np.array([1, -1])).solve()[1]


@ti.kernel
def stretch(v: ti.template(), product: ti.template()):
    for i in v:
        product[i] = (i * i + 1) * v[i]


@pytest.mark.parametrize("solve", [MatrixFreeCG, MatrixFreeBICGSTAB])
def test_matrix_free_solvers_nest_and_take_vectors_with_offsets(solve, capsys):
    x, b = (ti.Vector.field(2, ti.f64, 4, offset=-1) for _ in range(2))
    b.fill([1, 2])
    inverse = LinearOperator(lambda v, product: solve(LinearOperator(stretch), v, product, tol=1e-13))
    assert solve(inverse, b, x, tol=1e-9, quiet=False)
    assert x.to_numpy() == pytest.approx(np.outer([2, 1, 2, 5], [1, 2]))
    assert "converged in 3 steps" in capsys.readouterr().out


@pytest.mark.parametrize("solve", [MatrixFreeCG, MatrixFreeBICGSTAB])
def test_steps_that_the_host_does_not_see_change_nothing(solve):
    x, b = ti.field(ti.f64, 23), ti.field(ti.f64, 23)
    b.fill(1)
    assert not solve(LinearOperator(lambda v, product: product.fill(0)), b, x)
    found = []
    for quiet in True, False:
        assert solve(LinearOperator(stretch), b, x, tol=1e-3, quiet=quiet)
        found.append(x.to_numpy().tolist())
        x.fill(0)
    assert found[0] == found[1] == pytest.approx(1 / (np.arange(23) ** 2 + 1), abs=1e-3)


def test_bicgstab_needs_no_symmetry():
    @ti.kernel
    def upwind(v: ti.template(), product: ti.template()):
        for i, j in v:
            product[i, j] = 3 * v[i, j] - 2 * v[(i - 1) % 5, j]

    x, b, wanted = ti.field(float, (5, 2)), ti.field(float, (5, 2)), np.arange(10).reshape(5, 2) ** 2
    b.from_numpy(3 * wanted - 2 * np.roll(wanted, 1, axis=0))
    assert MatrixFreeBICGSTAB(LinearOperator(upwind), b, x)
    assert x.to_numpy() == pytest.approx(wanted, abs=1e-3)


def test_the_example_in_the_docs():
    page = (Path(__file__).parents[1] / "docs" / "solvers.md").read_text()
    names = load("".join(block.split("```")[0] for block in page.split("```python\n")[1:]))
    assert names["x"].to_numpy() == pytest.approx(names["solution"], abs=1e-5)


def test_scipy_is_not_imported_until_it_is_needed():
    script = "import sys, taijax; taijax.alias(); import taichi.linalg.sparse_matrix; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
