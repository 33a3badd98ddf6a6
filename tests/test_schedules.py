"""Forms that the compiler finds for common loops: that they are right, and that `explain` says so."""

import numpy as np
import pytest
from support import load, start

import taijax as ti

SETUP = """
n, m = 5, 40
x, y, row = ti.field(int, (n, m)), ti.field(int, (n, m)), ti.field(int, n)
@ti.kernel
def k(t: int):
"""


def outcome(form, body):
    start(form)
    names = load(SETUP + "".join(f"    {line}\n" for line in body.splitlines()))
    names["x"].from_numpy(np.random.default_rng(1).integers(-20, 20, (5, 40)))
    text = names["k"].explain(2)
    assert not names["y"].to_numpy().any()
    names["k"](2)
    return text, [names[name].to_numpy() for name in ("x", "y", "row")]


def explained(body):
    expected = outcome("ref", body)[1]
    for form in "jax-team", "jax":
        text, found = outcome(form, body)
        np.testing.assert_equal(found, expected)
    return text


@pytest.mark.parametrize(
    "body",
    [
        "y[i, j] = x[(i + 1) % n, (j - 1) % m] - x[i, (j + m + 2) % m]",
        "y[i, j] = x[ti.max(i - 1, 0), ti.max(0, ti.min(j + t, m - 1))]",
        "y[i, j] = x[i, j + 1 if j + 1 < m else 0] + x[i, j - 1 if x[i, j] > 0 and j else j]",
        "y[(i + 1) % n, (j + 1) % m] += x[i, j]; y[i, ti.min(j + 2, m - 1)] += 1",
    ],
)
def test_clamped_and_wrapped_indices_are_slices(body):
    assert "lane by lane" not in explained(f"for i, j in x:\n  {body}")


@pytest.mark.parametrize(
    ("inner", "is_collapsed"),
    [
        ("for j in range(m): y[i, j] = x[i, j] + a", True),
        ("for j in range(1, m):\n    if j % 3 == 0: continue\n    row[i] += x[i, j - 1] * a", True),
        ("for j in range(1, m): x[i, j] += x[i, j - 1]", False),
        ("for j in range(m):\n    a += x[i, j]\n    y[i, j] = a", False),
        ("for j in range(m):\n    if x[i, j] > 15: break\n    y[i, j] = 1", False),
        ("for j in range(i, m): y[i, j] = 1", False),
        ("for j in range(m): row[i] = x[i, j]", False),
        ("b = x[i, 3]\n  for j in range(m): x[i, j] = b + j", False),
    ],
)
def test_a_nest_is_one_loop_only_if_its_inner_trips_are_independent(inner, is_collapsed):
    assert ("tiles of 5 (" not in explained(f"for i in range(n):\n  a = i * t\n  {inner}")) == is_collapsed


def test_a_float_sum_of_one_iteration_keeps_its_order():
    start("jax")
    a, total = ti.field(float, (2, 4096)), ti.field(float, 2)
    a.fill(1)
    a[0, 0], a[0, 4095] = 1e8, -1e8

    @ti.kernel
    def add():
        for i in total:
            for j in range(4096):
                total[i] += a[i, j]

    add()
    assert total.to_numpy().tolist() == [0, 4096]


def test_a_nest_is_not_collapsed_into_more_iterations_than_can_be_counted():
    start("jax")
    body = "    for i in range(1 << 16):\n     for j in range(1 << 16):\n      for c in range(m): row[0] += x[i, c]"
    assert " x " not in load(SETUP + body)["k"].explain(0)


@pytest.mark.parametrize("guard", ["0 <= q < m", "not (q < 0 or q > m - 1)", "q >= 0 and t < q <= 30", "q > 0"])
def test_a_guard_narrows_an_index_only_where_it_holds(guard):
    guarded = f"if {guard}:\n    y[i, j] = x[i, ti.min(q, 39)] + q // 7\n    q -= 9"
    assert "a gather" in explained(f"for i, j in x:\n  q = 2 * x[i, j] + 25\n  {guarded}\n  y[i, j] += q % 7")


def test_explain_says_why_by_line():
    text = explained(
        "for i, j in x:\n  while y[i, j] < x[i, j]: y[i, j] += 3\n"
        "ti.loop_config(serialize=True)\nfor i in row: row[i] = i\nfor i in row: row[i] += x[i, 0]"
    )
    blocks = [block.partition(": ") for block in text.split("<cell ")[1:]]
    notes = {int(place.partition(":")[2]): rest for place, _, rest in blocks}
    assert "different numbers of trips" in notes[6]
    assert "one thread, as there is too little work" in notes[6]
    assert "until its last lane" in notes[7]
    assert "not vectorised" in notes[9]
    assert "a stride apart" in notes[10]


def test_explain_without_arguments_is_of_the_last_compilation(engine):
    @ti.data_oriented
    class Scaler:
        @ti.kernel
        def scale(self, a: ti.types.ndarray(), by: float):
            for i in a:
                a[i] *= by

    scaler, a = Scaler(), np.ones(3, np.float32)
    with pytest.raises(ti.TaichiRuntimeError, match="needs its arguments"):
        scaler.scale.explain()
    scaler.scale(a, 2)
    assert "for i in a:" in scaler.scale.explain() == scaler.scale.explain(a, 5)
    assert a.tolist() == [2] * 3
