"""Taichi's interface to derivatives."""

from unittest import mock

import numpy as np
import pytest
from support import copies, executables, start

import taijax as ti
from taijax.jax_backend.derivatives.rules import RULES
from taijax.runtime.snapshot import Snapshot


def scalars(*values, **options):
    fields = [ti.field(float, (), needs_grad=True, **options) for _ in values]
    for field, value in zip(fields, values):
        field[None] = value
    return fields


@ti.kernel
def add_square(source: ti.template(), target: ti.template()):
    target[None] += source[None] ** 2


@ti.kernel
def store_square(source: ti.template(), target: ti.template()):
    target[None] = source[None] ** 2


def test_a_sum_keeps_its_gradient_and_a_store_uses_it_up(engine):
    x, y = scalars(3, 0)
    for square, expected in (add_square, (12, 1)), (store_square, (6, 0)):
        x.grad[None], y.grad[None] = 0, 1
        square.grad(x, y), square.grad(x, y)
        assert (x.grad[None], y.grad[None], x[None], y[None]) == (*expected, 3, 0)


def test_kernel_grad_reads_what_the_launch_left(engine):
    x, y, z = scalars(3, 0, 0)

    @ti.kernel
    def chain():
        y[None] += x[None]
        z[None] = y[None] ** 2
        x[None] = 0.5 * x[None] + 1

    chain()
    z.grad[None] = 1
    chain.grad()
    assert x.grad[None] == 6


def test_kernel_grad_refuses_when_a_needed_value_is_gone(engine):
    u = ti.field(float, (2, 4), needs_grad=True)
    u.fill(3), u.grad.fill(1)

    @ti.kernel
    def square(source: int, target: int):
        for i in range(4):
            u[target, i] = u[source, i] ** 2

    with pytest.raises(ti.TaichiAssertionError, match=r"overwrites a value .*Tape"):
        square.grad(0, 0)
    assert (u.grad.to_numpy() == 1).all()
    square.grad(0, 1)
    assert u.grad.to_numpy().tolist() == [[7] * 4, [0] * 4]


def test_entering_clears_the_loss_and_the_gradients(engine):
    x, loss, other = scalars(3, 5, 0)
    other.grad[None] = 1
    for clears, expected in (False, (6, 1)), (False, (12, 1)), (True, (6, 0)):
        with ti.ad.Tape(loss, clear_gradients=clears):
            add_square(x, loss)
        assert (loss[None], x.grad[None], other.grad[None]) == (9, *expected)


OVERWRITES = {
    "kernel": lambda x, y: store_square(y, x),
    "element": lambda x, y: x.__setitem__(None, 4),
    "fill": lambda x, y: x.fill(4),
    "from_numpy": lambda x, y: x.from_numpy(np.array(4)),
    "no_grad": lambda x, y: ti.ad.no_grad(store_square)(y, x),
}


@pytest.mark.parametrize("how", OVERWRITES)
def test_the_gradient_is_that_of_what_ran(engine, how):
    x, y, loss = scalars(3, 2, 0)
    with ti.ad.Tape(loss):
        add_square(x, loss)
        OVERWRITES[how](x, y)
    assert (x.grad[None], x[None]) == (6, 4)


def test_what_python_stores_is_a_constant_or_else_an_input(engine):
    x, y, z, loss = scalars(3, 0, 0, 0)
    with ti.ad.Tape(loss):
        store_square(x, y)
        y[None], z[None] = 2, 5
        add_square(y, loss), add_square(z, loss)
    assert (x.grad[None], z.grad[None]) == (0, 10)


def test_inputs_can_be_stored_one_by_one(engine):
    x, (loss,) = ti.field(float, (2, 2), needs_grad=True), scalars(0)

    @ti.kernel
    def add(i: int, j: int):
        loss[None] += x[i, j] ** 2

    with ti.ad.Tape(loss):
        for i, j in ti.ndrange(2, 2):
            x[i, j] = 5
            x[i, j] = 3
            add(i, j)
    assert (x.grad.to_numpy() == 6).all()


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_arithmetic_on_scalars_in_python_is_followed(engine, mode):
    x, y, loss = scalars(3, 0, 0, needs_dual=True)
    with ti.ad.Tape(loss) if mode == "reverse" else ti.ad.FwdMode(loss, x):
        y[None] = 1 - x[None] * x[None]
        add_square(y, loss)
        loss[None] /= 4
        loss[None] += 1
    assert (loss[None], x.grad[None] + loss.dual[None]) == (17, 24)


def test_what_a_gradient_by_hand_reads_is_kept(engine):
    x, loss = scalars(3, 0)
    square = ti.ad.grad_replaced(lambda: add_square(x, loss))
    ti.ad.grad_for(square)(lambda: add_square.grad(x, loss))
    with ti.ad.Tape(loss):
        square()
        x.fill(10)
    assert (x.grad[None], x[None]) == (6, 10)


def test_a_late_gradient_is_refused_if_its_values_are_gone():
    start("numpy")
    x, y = scalars(3, 0)
    with ti.ad.Tape() as tape:
        add_square(x, y)
    x.fill(10)
    with pytest.raises(ti.TaichiRuntimeError, match="written since"):
        tape.grad()


def test_copy_from_is_differentiated(engine):
    x, y, loss = scalars(3, 0, 0)
    with ti.ad.Tape(loss):
        y.copy_from(x)
        add_square(y, loss)
    assert x.grad[None] == 6


@pytest.mark.parametrize("clock", ["argument", "field"])
def test_a_long_tape_costs_what_its_launches_touch(clock):
    start("jax")
    steps, width = 2000 if clock == "argument" else 40, 8
    u, (loss,), now = ti.field(float, (steps + 1, width), needs_grad=True), scalars(0), ti.field(int, ())
    u.fill(1)

    @ti.kernel
    def advance(given: int):
        t = given if ti.static(clock == "argument") else now[None]
        for i in range(width):
            u[t + 1, i] = u[t, i] * u[0, i]

    @ti.kernel
    def damp(t: int):
        for i in range(width):
            u[t, i] = ti.sqrt(u[t, i])

    @ti.kernel
    def last():
        loss[None] = u[steps, 0]

    kept = mock.patch.object(Snapshot, "__init__", autospec=True, side_effect=Snapshot.__init__)
    with executables() as compiled, kept as snapshots, ti.ad.Tape(loss):
        for t in range(steps):
            if clock == "field":
                now[None] = t
            advance(t)
        damp(steps), last()
    assert u.grad[0, 0] == (steps + 1) / 2
    assert len(compiled) < 12
    assert not any(call.args[2] is u.memory for call in snapshots.call_args_list)
    assert not any(copies(executable.program) for executable in compiled)


def test_ndarrays_and_other_arrays(engine):
    a, frozen = (ti.ndarray(ti.math.vec2, 3, needs_grad=True) for _ in range(2))
    loss, weights = ti.ndarray(float, 1, needs_grad=True), np.array([1, 2, 3], np.float32)
    a.fill(2), frozen.fill(5)

    @ti.kernel
    def run(
        a: ti.types.ndarray(), b: ti.types.ndarray(needs_grad=False), w: ti.types.ndarray(), out: ti.types.ndarray()
    ):
        for i in a:
            out[0] += w[i] * a[i].dot(b[i])

    with ti.ad.Tape(loss):
        run(a, frozen, weights, loss)
        weights[:] = 0
    assert a.grad.to_numpy().tolist() == [[5, 5], [10, 10], [15, 15]]
    assert not frozen.grad.to_numpy().any()


def test_methods_struct_fields_and_gradients_by_hand(engine):
    @ti.data_oriented
    class Body:
        def __init__(self):
            self.parts = ti.Struct.field({"mass": float, "speed": ti.math.vec2}, shape=2)
            self.energy = ti.field(float, ())
            ti.root.lazy_grad()

        @ti.kernel
        def measure(self, factor: float):
            for i in self.parts:
                ti.stop_grad(self.parts.mass)
                self.energy[None] += factor * self.parts[i].mass * self.parts[i].speed.norm_sqr()

        @ti.ad.grad_replaced
        def measure_twice(self, factor):
            self.measure(factor), self.measure(factor)
            return "done"

        @ti.ad.grad_for(measure_twice)
        def measure_back(self, factor):
            self.measure.grad(factor)

    body = Body()
    body.parts.fill(2)
    with ti.ad.Tape(body.energy):
        assert body.measure_twice(factor=0.5) == "done"
    assert body.energy[None] == 32
    np.testing.assert_equal(body.parts.grad.to_numpy(), {"mass": [0, 0], "speed": [[4, 4], [4, 4]]})


def test_a_field_without_a_gradient_stops_it(engine):
    (x, loss), between = scalars(3, 0), ti.field(float, ())

    @ti.kernel
    def run():
        between[None] = x[None]
        loss[None] = between[None] * x[None]

    with ti.ad.Tape(loss):
        run()
    assert x.grad[None] == 3


def test_a_read_from_outside_is_tolerated_on_the_way_back():
    start("jax")
    x, (loss,) = ti.field(float, 3, needs_grad=True), scalars(0)

    @ti.kernel
    def run():
        for i in x:
            loss[None] += x[i + 1]

    with ti.ad.Tape(loss):
        run()
    assert x.grad.to_numpy().tolist() == [0, 1, 1]


def test_forward_mode(engine):
    x, loss = scalars(3, 5, needs_dual=True)
    for total in 14, 23:
        with ti.ad.FwdMode(loss, x, seed=[2]):
            add_square(x, loss)
        assert (loss[None], loss.dual[None], x.dual[None]) == (total, 12, 0)


def test_validation(engine):
    x, y, loss = scalars(3, 0, 0)
    with pytest.warns(UserWarning, match="debug=True"):
        ti.ad.Tape(loss, validation=True)
    start(engine, debug=True)
    x, y, loss = scalars(3, 0, 0)
    with ti.ad.Tape(loss, validation=True):
        store_square(x, y), add_square(y, loss)
    assert x.grad[None] == 108
    with pytest.raises(ti.TaichiAssertionError, match="access rule"), ti.ad.Tape(loss, validation=True):
        add_square(y, loss), store_square(x, y)


def test_grad_check_finds_a_wrong_gradient_by_hand(engine):
    x, loss = scalars(3, 0)
    with ti.ad.Tape(loss, grad_check=[x]):
        add_square(x, loss)
    assert (x[None], x.grad[None], loss[None]) == (3, 6, 9)
    square = ti.ad.grad_replaced(lambda: add_square(x, loss))
    ti.ad.grad_for(square)(lambda: x.grad.fill(5))
    with pytest.raises(ti.ad.GradientMismatch, match="finite differences"), ti.ad.Tape(loss, grad_check=[x]):
        square()


def test_check_gradients_names_the_first_launch_that_disagrees(engine):
    x, y, loss = scalars(3, 0, 0)

    @ti.kernel
    def wave(phase: float):
        loss[None] = ti.sin(y[None] + phase)

    def run():
        store_square(x, y), wave(0.5)

    wrong = mock.patch.dict(RULES, sin=(lambda d, r, x: d.times(r),))
    with wrong, pytest.raises(ti.ad.GradientMismatch, match=r"launch 2, wave\(phase=0.5\).* by the interpreter"):
        ti.ad.check_gradients(run)
    assert ti.ad.check_gradients(store_square, x, y) == 1


def test_misuse_is_refused():
    start("numpy")
    (x, loss), plain, wide = scalars(3, 0), ti.field(float, ()), ti.field(float, 2, needs_grad=True, needs_dual=True)

    @ti.kernel
    def noisy():
        loss[None] = x[None] * ti.random()

    def enter(scope, body=lambda: None):
        with scope:
            body()

    mistakes = {
        "has no .grad": lambda: enter(ti.ad.Tape(plain)),
        "is one number": lambda: enter(ti.ad.Tape(wide)),
        "has no .dual": lambda: enter(ti.ad.FwdMode(loss, x)),
        "a number for each": lambda: enter(ti.ad.FwdMode(wide, wide)),
        "inside a ti.ad.Tape": lambda: enter(ti.ad.Tape(loss), lambda: enter(ti.ad.Tape(loss))),
        "no grad_for": lambda: enter(ti.ad.Tape(loss), ti.ad.grad_replaced(noisy)),
        "marked ti.ad.grad_replaced": lambda: ti.ad.grad_for(noisy),
        "random numbers": noisy.grad,
        "nothing was checked": lambda: ti.ad.check_gradients(lambda: None),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ti.TaichiRuntimeError, match=message):
            mistake()
    ti.root.place(forgotten := ti.field(float, needs_grad=True))
    with pytest.raises(ti.TaichiRuntimeError, match="lazy_grad"):
        add_square(forgotten, loss)
