"""Reverse and forward mode."""

import math

import numpy as np
import taichi as ti

BOUND = 4 * 2**-11.5
POINTS = np.array([0.3, -0.7, 0.55], np.float32)

SLOPES = {
    "neg": (lambda x: -x, lambda x: -1 + 0 * x),
    "abs": (abs, np.sign),
    "mul": (lambda x: x * x - 3 * x, lambda x: 2 * x - 3),
    "div": (lambda x: x / (x + 2), lambda x: 2 / (x + 2) ** 2),
    "mod": (lambda x: 5 * x % (x + 1.5), lambda x: 5 - np.floor(5 * x / (x + 1.5))),
    "min": (lambda x: ti.min(x, 0.4), lambda x: 1.0 * (x < 0.4)),
    "max": (lambda x: ti.max(0.4, x), lambda x: 1.0 * (x > 0.4)),
    "sqrt": (lambda x: ti.sqrt(x + 1), lambda x: 0.5 / np.sqrt(x + 1)),
    "exp": (lambda x: ti.exp(x), np.exp),
    "log": (lambda x: ti.log(x + 1), lambda x: 1 / (x + 1)),
    "sin": (lambda x: ti.sin(x), np.cos),
    "cos": (lambda x: ti.cos(x), lambda x: -np.sin(x)),
    "tan": (lambda x: ti.tan(x), lambda x: np.cos(x) ** -2),
    "asin": (lambda x: ti.asin(x), lambda x: (1 - x * x) ** -0.5),
    "acos": (lambda x: ti.acos(x), lambda x: -((1 - x * x) ** -0.5)),
    "tanh": (lambda x: ti.tanh(x), lambda x: np.cosh(x) ** -2),
    "atan2": (lambda x: ti.atan2(x, x + 2), lambda x: 2 / (x * x + (x + 2) ** 2)),
    "pow": (lambda x: (x + 1) ** x, lambda x: (x + 1) ** x * (np.log(x + 1) + x / (x + 1))),
    "powi": (lambda x: x**3, lambda x: 3 * x * x),
    "select": (lambda x: ti.select(x > 0, 2 * x, x * x), lambda x: np.where(x > 0, 2, 2 * x)),
    "cast": (lambda x: ti.cast(ti.cast(x, ti.f64) * 3, ti.f32), lambda x: 3 + 0 * x),
}


def near(expected):
    return {"near": expected, "within": BOUND * max(1, np.abs(expected).max())}


def fields(values=POINTS):
    x = ti.field(ti.f32, len(values), needs_grad=True, needs_dual=True)
    loss = ti.field(ti.f32, (), needs_grad=True, needs_dual=True)
    x.from_numpy(np.array(values, np.float32))
    return x, loss


def gradient(function, values=POINTS):
    """Of the sum of a func over the values."""
    x, loss = fields(values)

    @ti.kernel
    def run():
        for i in x:
            loss[None] += function(x[i])

    with ti.ad.Tape(loss):
        run()
    return x.grad.to_numpy()


def case_slope(op=tuple(SLOPES)):
    """[grad.chain, op.{op}] From calculus."""
    function, slope = SLOPES[op]
    yield gradient(function), near(slope(POINTS))


def case_forward_slope(op=tuple(SLOPES)):
    """[grad.forward, op.{op}] From calculus."""
    (function, slope), (x, loss), seed = SLOPES[op], fields(), [1.0, -2.0, 0.5]

    @ti.kernel
    def run():
        for i in x:
            loss[None] += function(x[i])

    with ti.ad.FwdMode(loss=loss, param=x, seed=seed):
        run()
    yield loss.dual[None], near(slope(POINTS) @ seed)


def case_stores_and_sums():
    """[grad.chain, grad.store] From Taichi 1.7.4 and Quadrants, which agree."""
    x, added, stored = (ti.field(ti.f32, (), needs_grad=True) for _ in range(3))

    @ti.kernel
    def run():
        added[None] += x[None] ** 2
        stored[None] = 10 * x[None]

    x[None], added.grad[None], stored.grad[None] = 3, 1, 1
    run()
    run.grad()
    run.grad()
    yield [x.grad[None], added.grad[None], stored.grad[None], added[None]], [22, 1, 0, 9]


def case_arrays_and_vectors():
    """[grad.chain, grad.loop] From calculus."""

    @ti.kernel
    def run(out: ti.types.ndarray(), pairs: ti.types.ndarray()):
        for i in out:
            for k in range(pairs.shape[0]):
                out[i] += (ti.Matrix([[1.0, 2.0], [0.0, 3.0]]) @ pairs[k]).dot(pairs[0]) * i

    out, pairs = ti.ndarray(ti.f32, 3, needs_grad=True), ti.ndarray(ti.math.vec2, 2, needs_grad=True)
    values, m = np.array([[1, 2], [3, 5]], np.float32), np.array([[1, 2], [0, 3]])
    pairs.from_numpy(values)
    out.grad.fill(1)
    run(out, pairs)
    run.grad(out, pairs)
    yield pairs.grad.to_numpy(), near(3 * np.array([m.T @ values[0] + m @ values.sum(0), m.T @ values[0]]))


def case_ties():
    """[grad.ties] From Taichi 1.7.4 and Quadrants, which agree."""
    yield gradient(lambda x: ti.max(x, 0.0) + 2 * ti.max(0.0, x) + 4 * ti.min(x, 0.0) + 8 * abs(x), [0]), [2]


def case_branch(flatten_if=(False, True)):
    """[grad.branch] From calculus."""
    ti.init(flatten_if=flatten_if)

    @ti.func
    def function(x):
        v = ti.Vector([x, 2 * x])
        result = ti.Vector([0.0, 0.0])
        if x > 0:
            result = (1 / v.sum()) * v * x
        return result.x + x

    yield gradient(function, [0, -1, 2]), near([1, 1, 4 / 3])


def case_inner_product(trips=(3, 200)):
    """[grad.loop] From calculus."""

    @ti.func
    def function(x):
        product = 1.0
        for _ in range(trips):
            product = product * x
        return product

    values = np.array([0.99, 1.01], np.float32)
    yield gradient(function, values), near(trips * values.astype(float) ** (trips - 1))


def case_inner_sum(op=("sin", "tanh", "exp", "sqrt")):
    """[grad.loop] From calculus."""
    term, slope = SLOPES[op]

    @ti.func
    def function(x):
        total = 0.0
        for k in range(3):
            total += term(x + k)
        return total

    yield gradient(function), near(sum(slope(POINTS + k) for k in range(3)))


def case_nested_loops():
    """[grad.loop] From calculus."""
    (x, loss), count = fields([2]), ti.field(ti.i32, ())

    @ti.kernel
    def run():
        for i in x:
            total = 1.0
            for _ in range(1, 2):
                for a, b in ti.ndrange(3, (1, count[None])):
                    loss[None] += x[i] * (a + b)
            for _ in range(2):
                total += 1

    count[None] = 3
    with ti.ad.Tape(loss):
        run()
    yield x.grad[0], 15


def case_run_time_component():
    """[grad.chain, tensor.index] From calculus."""
    x, loss = fields([0, 1])

    @ti.kernel
    def run():
        for i in x:
            m = ti.Matrix([[x[i], 2.0], [x[i], 3.0]])
            m[ti.cast(m[1, 0], ti.i32), 0] *= 5
            loss[None] += m[0, 0] + 10 * m[1, 0]

    with ti.ad.Tape(loss):
        run()
    yield x.grad.to_numpy(), [15, 51]


def case_serial_recurrence():
    """[grad.loop] From calculus."""
    (x, loss), states = fields([0.5]), ti.field(ti.f32, 5, needs_grad=True)

    @ti.kernel
    def advance():
        ti.loop_config(serialize=True)
        for t in range(4):
            states[t + 1] = states[t] * x[0] + 1

    @ti.kernel
    def finish():
        loss[None] = states[4]

    with ti.ad.Tape(loss):
        advance()
        finish()
    yield x.grad[0], near(1 + 2 * 0.5 + 3 * 0.25)


def case_through_svd(matrix=("general", "diagonal")):
    """[grad.chain, linalg.svd] From calculus: the factors multiply to the matrix."""
    x, loss = fields([3, 1, -0.5, 1] if matrix == "general" else [3, 0, 0, 1])

    @ti.kernel
    def run():
        for _ in range(1):
            u, s, v = ti.svd(ti.Matrix([[x[0], x[1]], [x[2], x[3]]]))
            loss[None] += ((u @ s @ v.transpose()) * ti.Matrix([[1, 2], [3, 4]])).sum()

    with ti.ad.Tape(loss):
        run()
    yield x.grad.to_numpy(), near([1, 2, 3, 4])


def case_stops():
    """[grad.stop] From the rule."""
    (x, loss), plain = fields([1.5]), ti.field(ti.f32, ())

    @ti.kernel
    def through_constants():
        for i in x:
            plain[None] = x[i]
            loss[None] += x[i] + int(x[i]) + ti.floor(x[i]) + ti.ceil(x[i])

    @ti.kernel
    def stopped():
        for i in x:
            ti.stop_grad(x)
            loss[None] += 10 * x[i] + plain[None]

    with ti.ad.Tape(loss):
        through_constants()
        stopped()
        ti.ad.no_grad(lambda: through_constants())()
    yield x.grad[0], 1


def case_tape():
    """[grad.tape, grad.custom] From the rule."""
    (x, loss), y, unrelated = fields([3]), ti.field(ti.f32, (), needs_grad=True), ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def square():
        y[None] = x[0] ** 2

    @ti.kernel
    def total(by: ti.f32):
        loss[None] += by * y[None]

    @ti.ad.grad_replaced
    def replaced(by):
        total(by)

    @ti.ad.grad_for(replaced)
    def replacement(by):
        total.grad(100 * by)

    loss[None], x.grad[0], unrelated.grad[None] = 5, 5, 5
    with ti.ad.Tape(loss):
        square()
        total(2)
        replaced(1)
    yield [loss[None], loss.grad[None], x.grad[0], unrelated.grad[None]], [27, 1, 612, 0]


def case_optional(feature=("while", "break", "continue", "round")):
    """[grad.optional] From calculus."""

    @ti.func
    def function(x):
        result = x
        if ti.static(feature == "while"):
            k = 0
            while k < 2:
                result = result * x
                k += 1
        elif ti.static(feature == "round"):
            result = x**3 + ti.round(x)
        else:
            for k in range(4):
                if k >= 2:
                    if ti.static(feature == "break"):
                        break
                    else:  # noqa: RET508
                        continue
                result = result * x
        return result

    yield lambda: gradient(function), {"one of": [near(3 * POINTS**2), {"refused": "Exception"}]}


def case_singular():
    """[grad.singular] From calculus, and from Taichi 1.7.4."""
    found = gradient(lambda x: ti.select(x > 0, ti.sqrt(x), 0.0), [0, 4])
    yield found, [{"one of": [0, math.nan]}, near(0.25)]


def case_overwritten():
    """[grad.overwrite] From calculus, and from Taichi 1.7.4."""
    x, loss = fields([3])

    @ti.kernel
    def square():
        loss[None] = x[0] ** 2

    def run():
        with ti.ad.Tape(loss):
            square()
            x[0] = 10
        return x.grad[0]

    yield run, {"one of": [6, 20, {"refused": "Exception"}]}
