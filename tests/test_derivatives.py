"""Code is differentiated as it is written. Each case is judged by a closed form or by finite differences."""

import numpy as np
import pytest
import scipy.linalg
from support import ENGINES, load, start

import taijax as ti
from taijax.ir.ops import OPS, Domain, Typing
from taijax.jax_backend.derivatives.rules import RULES
from taijax.refinterp.calculus import SLOPES

SETUP = """
x, y = (ti.field(float, n, needs_grad=True, needs_dual=True) for _ in range(2))
loss = ti.field(float, (), needs_grad=True, needs_dual=True)
count = ti.field(int, ())
"""


def program(source, values, form="jax", **options):
    start(form, default_fp=ti.f64, **options)
    names = load(SETUP + source, n=len(values))
    x, y, loss = names["x"], names["y"], names["loss"]

    def reset(at):
        x.from_numpy(np.array(at, float)), y.fill(0), loss.fill(0), names["count"].fill(0)

    def value(at):
        reset(at), names["run"]()
        return loss[None]

    def gradient():
        reset(values)
        with ti.ad.Tape(loss):
            names["run"]()
        return x.grad.to_numpy()

    def slope(direction):
        reset(values)
        with ti.ad.FwdMode(loss, x, seed=direction):
            names["run"]()
        return loss.dual[None]

    return value, gradient, slope


def kernel(*lines):
    return "@ti.kernel\ndef run():\n" + "".join(f"    {line}\n" for line in lines)


def differences(value, at, step=1e-6):
    return np.array([(value(at + step * e) - value(at - step * e)) / (2 * step) for e in np.eye(len(at))])


def test_both_tables_have_a_rule_for_every_op_with_a_slope():
    steps = {"floor", "ceil", "round", "floordiv", "detach"}
    floats = {name for name, op in OPS.items() if op.domain is not Domain.INTEGER and op.typing is not Typing.COMPARE}
    assert set(RULES) == floats - steps == set(SLOPES) | {"graft"}


OPERATIONS = """-a; abs(a - b); a + b; a - b; a * b; a / b; a % b; a // b; ti.min(a, b); ti.max(a, b); ti.exp(a);
ti.log(a); ti.sqrt(a); ti.rsqrt(a); ti.sin(a); ti.cos(a); ti.tan(a); ti.tanh(a); ti.asin(b); ti.acos(b); ti.atan2(a, b);
a ** b; a ** 3; a ** -2; a ** 0; a ** (count[None] + 2); ti.select(a < b, a, b); ti.floor(a) * b; ti.round(a) * b;
int(a) * b; ti.bit_cast(a, ti.f64); ti.frexp(a)[0]; ti.Matrix([[a, b], [1, a]]).inverse().sum()"""


def test_every_operation(engine):
    cases = [case.strip() for case in OPERATIONS.split(";")]
    lines = (f"a, b = x[{2 * k}], x[{2 * k + 1}]; loss[None] += {case}" for k, case in enumerate(cases))
    at = np.tile([1.3, 0.4], len(cases))
    value, gradient, slope = program(kernel(*lines), at, engine)
    expected, direction = differences(value, at), np.cos(np.arange(len(at)))
    assert gradient() == pytest.approx(expected, abs=1e-6)
    assert slope(direction) == pytest.approx(expected @ direction, abs=1e-5)


@pytest.mark.parametrize(
    ("expression", "at", "expected"),
    [
        ("ti.max(a, b) + 2 * ti.min(a, b)", (3, 3), (0, 3)),
        ("ti.math.clamp(a, 0, 1) + abs(b)", (0, 0), (1, 0)),
        ("a % b", (3, 3), (1, -1)),
        ("ti.sqrt(a) + b**2", (0, 0), (np.inf, 0)),
        ("a**b", (-2, 2), (-4, np.nan)),
        ("ti.Vector([a, b]).norm()", (0, 0), (np.nan, np.nan)),
        ("(ti.sqrt(a) if a > 0 else 0) + ti.select(b > 0, 1 / b, b)", (0, 0), (0, 1)),
    ],
)
def test_ties_and_singular_points(engine, expression, at, expected):
    _, gradient, _ = program(kernel("a, b = x[0], x[1]", f"loss[None] = {expression}"), at, engine)
    np.testing.assert_equal(gradient(), expected)


def test_a_value_that_only_an_untaken_branch_uses_leaves_no_nan(form):
    lines = "d = ti.Vector([x[i], 2 * x[i]])", "unit = d / d.norm()", "if x[i] != 0:", "    loss[None] += unit.x * x[i]"
    _, gradient, slope = program(kernel("for i in x:", *(f"    {line}" for line in lines)), [0, 2, 0], form)
    assert gradient() == pytest.approx([0, 5**-0.5, 0])
    assert slope([1, 1, 1]) == pytest.approx(5**-0.5)


PROGRAMS = {
    "break and continue": """
    for i in x:
        p = 1.0
        for j, k in ti.ndrange(4, i + 1):
            if k == 1:
                continue
            p = p * x[k] + 0.1
            if j + k > 5:
                break
        loss[None] += p""",
    "an update in place, in an inner loop": """
    for i in x:
        for _ in range(i + 2):
            y[i] -= 0.3 * ti.sin(x[i])
            x[i] += 0.3 * y[i]
        loss[None] += x[i] ** 2""",
    "sweeps in place": """
    ti.loop_config(serialize=True)
    for _ in range(3):
        for i in range(1, n):
            x[i] = ti.sin(x[i] * x[i - 1]) + 0.5
    loss[None] = x[n - 1]""",
    "segments whose bounds overlap on paper": """
    for i in range(n // 2):
        for j in range(2 * i + count[None], 2 * i + 2):
            for _ in range(j + 1):
                x[j] = ti.sin(x[j]) * x[2 * i]
    for i in x:
        loss[None] += x[i]""",
    "a sum that later loops use": """
    total = 0.0
    for i in x:
        x[i] *= x[i]
        total += x[i] * x[i]
    for i in x:
        x[i] /= ti.sqrt(total)
        loss[None] += i * x[i]""",
    "atomic extremes and products": """
    y[1], y[2] = 9, 1
    for i in x:
        ti.atomic_max(y[0], ti.sin(3 * x[i]))
        ti.atomic_min(y[1], x[i] * x[i])
        ti.atomic_mul(y[2], x[i])
    loss[None] = y[0] * y[1] + y[2]""",
    "slots from a counter": """
    for i in x:
        if x[i] > 0.6:
            y[ti.atomic_add(count[None], 1)] = x[i] ** 2
    for i in y:
        loss[None] += ti.sin(y[i])""",
    "many stores of one value": """
    for i in x:
        y[0] = x[1] * x[2]
    loss[None] = y[0]""",
    "a sort of a local table": """
    v = ti.Vector([x[k] for k in range(n)])
    ti.loop_config(serialize=True)
    for _, j in ti.ndrange(n, n - 1):
        if v[j] > v[j + 1]:
            v[j], v[j + 1] = v[j + 1], v[j]
    loss[None] = v[0] * v[1] + v[n - 1] ** 2""",
    "recursion": """
    for i in x:
        loss[None] += tree(x[i], i % 4)""",
}

TREE = """
@ti.real_func
def tree(a: float, depth: int) -> float:
    if depth == 0:
        return ti.sin(a)
    return tree(a * a, depth - 1) * a + tree(0.5 * a, depth - 1)
"""


@pytest.mark.parametrize("name", PROGRAMS)
def test_control_flow_and_overwriting(engine, name):
    at = np.array([0.9, 0.5, 1.1, 0.7, 0.3, 0.8])
    value, gradient, slope = program(f"{TREE}@ti.kernel\ndef run():{PROGRAMS[name]}\n", at, engine)
    expected = differences(value, at)
    assert expected.any()
    assert gradient() == pytest.approx(expected, rel=1e-6, abs=1e-8)
    assert slope(at) == pytest.approx(expected @ at, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("form", ["ref", "jax", "jax-accelerator"])
@pytest.mark.parametrize("state", ["y[i]", "local"])
def test_a_while_needs_no_bound(form, state):
    """Some lanes take several segments."""
    loop = f"while {state} < 2:", f"    {state} *= x[i]"
    lines = "local = y[i] = 1.0", *loop, f"loss[None] += {state}"
    at = np.array([1.0001, 1.0003, 1.01, 3])
    _, gradient, _ = program(kernel("for i in x:", *(f"    {line}" for line in lines)), at, form)
    trips = np.ceil(np.log(2) / np.log(at))
    assert gradient() == pytest.approx(trips * at ** (trips - 1), rel=1e-9)


def test_parallel_loops_in_a_do_while(engine):
    x, loss, left = ti.field(float, 2, needs_grad=True), ti.field(float, (), needs_grad=True), ti.ndarray(int, ())
    x.fill(1.5), left.fill(3)

    @ti.kernel
    def run(left: ti.types.ndarray()):
        while ti.graph.do_while(left):
            for i in x:
                x[i] *= x[i]
            left[None] -= 1
        loss[None] = x[0]

    with ti.ad.Tape(loss):
        run(left)
    assert x.grad.to_numpy() == pytest.approx([8 * 1.5**7, 0])


def test_the_way_back_has_the_same_random_numbers(engine):
    at = np.linspace(1, 2, 5)
    lines = "for i in x:", "    for _ in range(3):", "        loss[None] += x[i] * ti.random()"
    names = load(SETUP + kernel(*lines), n=5)
    names["x"].from_numpy(at)
    with ti.ad.Tape(names["loss"]):
        names["run"]()
    assert names["x"].grad.to_numpy() @ at == pytest.approx(names["loss"][None], rel=1e-5)


def hencky(F):
    U, s, Vt = np.linalg.svd(F)
    return U @ np.diag(np.log(s)) @ Vt


@pytest.mark.parametrize(("backend", "n"), [*((backend, 2) for backend in ENGINES), ("ref", 3), ("numpy", 3)])
@pytest.mark.parametrize(("real", "error"), [(ti.f32, 1e-5), (ti.f64, 1e-6)])
def test_decompositions_are_right_at_repeated_values(backend, n, real, error):
    start(backend, default_fp=real)
    random, unit = np.random.default_rng(0), np.eye(n)
    noise, weights = random.normal(size=(2, n, n))
    turn = scipy.linalg.expm(noise - noise.T)
    matrices = np.array(
        [unit, 1.3 * turn, turn @ np.diag([2, 2, 1][:n]) @ turn.T, unit + 1e-6 * noise, unit + noise / 3]
    )
    F, loss = ti.Matrix.field(n, n, float, (3, len(matrices)), needs_grad=True), ti.field(float, (), needs_grad=True)
    F.from_numpy(np.array([matrices] * 3))

    @ti.kernel
    def run():
        for i in range(len(matrices)):
            U, S, V = ti.svd(F[1, i])
            values, Q = ti.sym_eig((F[2, i] + F[2, i].transpose()) / 2)
            D = ti.Matrix.zero(float, n, n)
            for k in ti.static(range(n)):
                S[k, k], D[k, k] = ti.log(S[k, k]), ti.exp(values[k])
            total = ti.polar_decompose(F[0, i])[0] + U @ S @ V.transpose() + Q @ D @ Q.transpose()
            loss[None] += (total * ti.Matrix(weights)).sum()

    with ti.ad.Tape(loss):
        run()
    functions = lambda A: scipy.linalg.polar(A)[0], hencky, lambda A: scipy.linalg.expm((A + A.T) / 2)
    for function, gradients in zip(functions, F.grad.to_numpy()):
        for matrix, gradient in zip(matrices, gradients):
            weighted = lambda flat, function=function: np.sum(function(flat.reshape(n, n)) * weights)  # noqa: E731
            assert gradient.ravel() == pytest.approx(differences(weighted, matrix.ravel(), 1e-5), abs=error)
