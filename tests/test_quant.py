"""Quantised fields. The conformance cases have their arithmetic; this has the rest of what a program can do."""

import copy
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from support import load, start

import taijax as ti

quant = ti.types.quant
NIBBLE, REAL = quant.int(4), quant.float(5, 8)


def packed(*fields, shape=4, bits=32, offset=None, **options):
    word = ti.BitpackedFields(bits)
    word.place(*fields, **options)
    ti.root.dense(ti.i, shape).place(word, offset=offset)
    return fields if fields[1:] else fields[0]


def array(kind, words=2, count=8):
    field = ti.field(kind)
    ti.root.dense(ti.i, words).quant_array(ti.i, count, 32).place(field)
    return field


@ti.kernel
def copy_in(field: ti.template(), source: ti.types.ndarray()):
    for i in field:
        field[i] = source[i]


@ti.kernel
def copy_out(field: ti.template(), target: ti.types.ndarray()):
    for i in field:
        target[i] = field[i]


def test_the_example_in_the_docs():
    start("numpy")
    (example,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/quantised.md").read_text(), re.S)
    assert load(example)["bounces"].words.to_numpy().nbytes == 4 * 64


@pytest.mark.parametrize("backend", ["ref", "numpy"])
@pytest.mark.parametrize(
    ("kind", "bits", "is_shared", "largest", "error"),
    [
        (quant.int(3, compute=ti.i8), 8, False, 3, 1),
        (quant.int(40, compute=ti.i64), 64, False, 2**38, 1),
        (quant.fixed(11, max_value=3), 16, False, 2.9, 3 / 2**11),
        (quant.fixed(45, max_value=3, compute=ti.f64), 64, False, 2.9, 3 / 2**45),
        (quant.float(8, 24), 64, False, 1e30, 0),
        (quant.float(6, 12), 64, True, 1000, 0.25),
    ],
)
def test_kernels_and_the_host_agree(backend, kind, bits, is_shared, largest, error):
    start(backend)
    values = np.random.default_rng(0).uniform(-largest, largest, 20).astype(kind.compute.numpy)
    others = [ti.field(kind if is_shared else NIBBLE) for _ in range(3)]
    by_kernel, by_array, by_element = (
        packed(other, ti.field(kind), shape=20, bits=bits, shared_exponent=is_shared)[1] for other in others
    )
    copy_in(by_kernel, values)
    by_array.from_numpy(values)
    for i, value in enumerate(values):
        by_element[i] = value
    copy_out(by_array, found := np.zeros_like(values))
    assert np.abs(found - values).max() <= error
    for field in by_kernel, by_array, by_element:
        assert field.to_numpy().tolist() == [field[i] for i in range(20)] == found.tolist()
    assert not any(other.to_numpy().any() for other in others)


def test_floats_at_the_ends_of_their_range():
    start("ref")
    small, full = packed(ti.field(quant.float(3, 3)), ti.field(quant.float(8, 4)))
    for field in small, full:
        copy_in(field, np.array([1e9, -np.inf, np.nan, 1e-9], np.float32))
    assert small.to_numpy().tolist() == [28, -28, 28, 0]
    assert (full[1], np.isnan(full[2])) == (-np.inf, True)


@pytest.mark.parametrize("form", ["numpy", "jax-team"])
def test_every_way_to_write_keeps_the_neighbours(form):
    start(form)
    x, old = ti.field(NIBBLE), ti.field(int, (6, 12))
    ti.root.dense(ti.ij, (3, 4)).quant_array(ti.ij, (2, 3), 32).place(x, offset=(-2, 5))
    given = np.random.default_rng(0).integers(-8, 8, (6, 12))
    x.from_numpy(given)

    @ti.kernel
    def run():
        for i, j in x:
            old[i + 2, j - 5] = ti.atomic_sub(x[i, j], 7)
        for index in ti.grouped(x):
            x[index] += 2
            for _ in range(2):  # Here an iteration is not known to have its element to itself.
                x[index] += 2
            if index[0] < 9:
                ti.atomic_max(x[index], -3)
            x[index] &= 13
            x[index] *= 3

    def wrapped(values):
        return (values + 8) % 16 - 8

    run()
    assert (old.to_numpy() == given).all()
    assert (x.to_numpy() == wrapped((np.maximum(wrapped(given - 1), -3) & 13) * 3)).all()
    assert (x.shape, x.words.shape, x[3, 16]) == ((6, 12), (3, 4), x.to_numpy()[5, 11])


def test_an_index_that_is_assigned_to_may_be_shared():
    start("numpy")
    x = packed(ti.field(REAL), shape=8)

    @ti.kernel
    def run():
        for index in ti.grouped(x):
            x[index] += 1
            index[0] //= 4
            x[index] += 1

    run()
    assert x.to_numpy().tolist() == [5, 5, 1, 1, 1, 1, 1, 1]


def test_vectors_matrices_and_structs():
    start("ref")
    half = quant.fixed(6, scale=0.5)
    cells = ti.types.struct(count=NIBBLE, turn=ti.types.matrix(2, 2, half), mass=float).field()
    packed(cells.count, cells.turn, offset=-1)
    ti.root.dense(ti.i, 4).place(cells.mass, offset=-1)
    mixed = ti.Vector.field(2, [half, ti.f32])
    packed(mixed.get_scalar_field(0))
    ti.root.dense(ti.i, 4).place(mixed.get_scalar_field(1))

    @ti.kernel
    def run():
        mixed.fill(0.3)
        for i in cells:
            cell = cells[i]
            cell.count, cell.mass = 7 + i, 0.25
            cell.turn += 1.2
            cells[i] = cell
            cells[i].turn[i % 2, 1] += 2
            mixed[i + 1].yx = mixed[i + 1] + [0, cells[i].turn[0, i % 2]]

    run()
    assert cells[1].to_dict() == {"count": -8, "turn": [[1, 1], [1, 3]], "mass": 0.25}
    assert mixed[0].to_list() == [1.5, 0.5]
    cells[2].turn[0, 1], mixed[3] = -4.3, [0.75, 0.75]
    assert (cells.to_numpy()["turn"][3].tolist(), mixed.to_numpy()[3].tolist()) == ([[1, -4.5], [1, 1]], [1, 0.75])
    cells.fill(2)
    plain = ti.Vector.field(2, float, 4)
    plain.fill([1.3, 0.125])
    mixed.copy_from(plain)
    plain.copy_from(mixed)
    assert (cells[0].turn.sum(), cells[0].count, plain[2].to_list()) == (8, 2, [1.5, 0.125])


def test_stores_in_a_row_are_rounded_once_only_at_one_index():
    start("ref")
    a, b = packed(ti.field(REAL), ti.field(REAL), shared_exponent=True)
    b.fill(1000)

    @ti.kernel
    def run(i: int, j: int):
        a[i] = 0.25
        b[j] = 0.5

    run(0, 0)
    run(1, 2)
    assert (a.to_numpy().tolist(), b.to_numpy().tolist()) == ([0.25, 0, 0, 0], [0.5, 1000, 0.5, 1000])


@pytest.mark.parametrize("make", [lambda: array(NIBBLE), lambda: packed(ti.field(NIBBLE), ti.field(NIBBLE))[1]])
@pytest.mark.parametrize(
    ("body", "deed"),
    [("x[1] = i + 1", "stores 2"), ("x[i] = x[0] + 1", "reads 1"), ("x[1] += 1; y[i] = x[1]", "from 1 to 2")],
)
def test_a_race_on_one_element_is_reported(make, body, deed):
    start("ref")
    source = f"@ti.kernel\ndef run():\n    for i in range(3):\n        {body}\n"
    with pytest.raises(ti.UndefinedBehaviour, match=rf"{deed}.*\[par.race\]"):
        load(source, x=make(), y=ti.field(int, 3))["run"]()


def test_inside_a_functional_function():
    start("jax")
    x, weight = packed(ti.Vector.field(2, quant.fixed(20, scale=0.25)), bits=64), ti.field(float, ())

    @ti.kernel
    def total() -> float:
        found = 0.0
        for i in x:
            found += weight[None] * x[i].sum()
        return found

    @ti.functional
    def run(scale, values):
        weight[None] = scale
        x.from_jax(values)
        x[0] = [x[1].y, scale]
        return total(), x.to_jax()

    gradient, held = jax.jit(jax.grad(run, has_aux=True))(2.0, np.full((4, 2), 1.1, np.float32))
    assert (gradient, held.tolist(), x.to_numpy().any()) == (9, [[1, 2], [1, 1], [1, 1], [1, 1]], False)


def destroyed():
    builder, x = ti.FieldsBuilder(), ti.field(NIBBLE)
    builder.quant_array(ti.i, 8, 32).place(x)
    builder.finalize().destroy()
    return x


def uneven():
    x = ti.Vector.field(2, NIBBLE)
    packed(x.get_scalar_field(0)), packed(x.get_scalar_field(1), shape=5)
    return x


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: quant.int(0), "bits must be an integer from 1 to 64"),
        (lambda: quant.int(4, compute=ti.f32), "not f32"),
        (lambda: quant.fixed(4, max_value=0), "max_value must be a positive number"),
        (lambda: quant.float(9, 4), "exp must be an integer from 1 to 8"),
        (lambda: quant.float(5, 4, compute=ti.f64), "needs compute=f32"),
        (lambda: ti.BitpackedFields(24), "8, 16, 32 or 64"),
        (lambda: array(quant.int(5)), "need 40 bits"),
        (lambda: packed(ti.field(int)), "only quantised fields"),
        (lambda: packed(array(NIBBLE)), "already has a place"),
        (lambda: packed(ti.field(NIBBLE), ti.field(NIBBLE), shared_exponent=True), "needs quantised floats"),
        (lambda: ti.field(NIBBLE, 4), "placed through a ti.BitpackedFields"),
        (lambda: ti.field(NIBBLE)[0], "no place yet"),
        (lambda: copy_in(ti.field(NIBBLE), np.zeros(4, np.int32)), "no place yet"),
        (lambda: ti.field(REAL, needs_grad=True), "no derivatives"),
        (lambda: packed(ti.field(REAL)).grad, "no derivatives"),
        (lambda: ti.ndarray(NIBBLE, 4), "only a field can hold"),
        (lambda: ti.Matrix.field(2, 2, [NIBBLE] * 2), "list of types"),
        (lambda: array(NIBBLE)[16], "outside shape"),
        (lambda: array(NIBBLE).to_numpy(copy=False), "share the memory"),
        (lambda: copy.copy(array(NIBBLE)), "cannot be pickled"),
        (lambda: destroyed()[0], "destroyed"),
        (lambda: uneven().shape, "one shape"),
    ],
)
def test_what_cannot_work_is_named(mistake, cause):
    start("ref")
    with pytest.raises((ti.TaichiRuntimeError, ti.TaichiCompilationError), match=cause):
        mistake()
