"""JAX's transformations through kernels, judged by the same computations in plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import start

import taijax as ti

P = np.array([0.3, 0.7], np.float32)


def pendulums(steps=30):
    x, v, gravity = ti.field(float, 3), ti.field(float, 3), ti.field(float, ())
    gravity[None] = 3

    @ti.kernel
    def substep(dt: float):
        for i in x:
            v[i] -= dt * gravity[None] * ti.sin(x[i])
            x[i] += dt * v[i]

    @ti.kernel
    def length() -> float:
        square = 0.0
        for i in x:
            square += x[i] ** 2
        return ti.sqrt(square)

    @ti.functional
    def swing(p):
        v.fill(p[0])
        x.from_jax(jnp.ones(3) * p[1])
        ti.repeat(steps, lambda step: substep(0.02 * p[0]))
        return length()

    return swing


def plain_swing(p):
    def substep(state, _):
        speed = state[1] - 0.02 * p[0] * 3 * jnp.sin(state[0])
        return (state[0] + 0.02 * p[0] * speed, speed), None

    return jnp.sqrt(3 * lax.scan(substep, (p[1], p[0]), None, 30)[0][0] ** 2)


TRANSFORMATIONS = {
    "none": lambda f: f(P),
    "grad": lambda f: jax.grad(f)(P),
    "grad of jit": lambda f: jax.grad(jax.jit(f))(P),
    "jvp": lambda f: jax.jvp(f, (P,), (P,))[1],
    "jit of vmap of grad": lambda f: jax.jit(jax.vmap(jax.grad(f)))(np.stack([P, 2 * P])),
    "grad of vmap of vmap": lambda f: jax.jit(jax.grad(lambda p: jax.vmap(jax.vmap(f))(p)[1, 0]))(P * [[[1]], [[2]]]),
    "hessian": lambda f: jax.jit(jax.hessian(f))(P),
    "grad of grad": lambda f: jax.jit(jax.grad(lambda p: jax.grad(f)(p)[0]))(P),
    "grad of scan": lambda f: jax.jit(jax.grad(lambda p: lax.scan(lambda q, _: (q * f(q), 0), p, None, 2)[0][0]))(P),
    "export": lambda f: jax.export.export(jax.jit(jax.grad(f)))(P).call(P),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_transformations(name):
    start("jax")
    transform = TRANSFORMATIONS[name]
    np.testing.assert_allclose(transform(pendulums()), transform(plain_swing), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("form", ["ref", "numpy", "jax-accelerator"])
def test_every_backend_can_be_traced(form):
    start(form)
    transform = TRANSFORMATIONS["jit of vmap of grad"]
    np.testing.assert_allclose(transform(pendulums()), transform(plain_swing), rtol=1e-4)


@pytest.mark.parametrize("second", [jax.jacfwd, jax.grad])
def test_a_while_has_second_derivatives_in_f64_without_x64(second):
    start("jax", default_fp=ti.f64)

    @ti.kernel
    def grow(rate: float) -> ti.f32:
        size = 1.0
        while size < 2:
            size *= 1 + 1e-9 + rate
        return size

    rate = np.float32(2**-12)
    factor = 1 + 1e-9 + float(rate)
    trips = np.ceil(np.log(2) / np.log(factor))
    found = jax.jit(second(jax.grad(ti.functional(grow))))(rate)
    assert found == pytest.approx(trips * (trips - 1) * factor ** (trips - 2), rel=3e-7)
    assert not jax.config.jax_enable_x64


def test_the_hessian_of_a_spectral_energy_at_rest():
    start("jax")

    @ti.kernel
    def energy(F: ti.math.mat2) -> float:
        U, S, V = ti.svd(F)
        return (S[0, 0] - 1) ** 2 + (S[1, 1] - 1) ** 2 + ((F - U @ V.transpose()) ** 2).sum()

    expected = jax.hessian(lambda F: 2 * jnp.sum(((F + F.T) / 2) ** 2))(jnp.eye(2))
    np.testing.assert_allclose(jax.jit(jax.hessian(ti.functional(energy)))(jnp.eye(2)), expected, atol=1e-3)


def test_structs_ndarrays_elements_and_traced_arrays():
    start("jax")
    parts, scratch = ti.Struct.field({"mass": float, "at": ti.math.vec2}, shape=2), ti.ndarray(float, 2)

    @ti.kernel
    def moment(out: ti.types.ndarray(), weights: ti.types.ndarray(), shift: ti.math.vec2) -> ti.math.vec2:
        for i in parts:
            out[i] = weights[i] * parts[i].mass
        return out[0] * (parts[0].at + shift) + out[1] * parts[1].at

    @ti.functional
    def f(given, weights, shift):
        parts.from_jax(given)
        parts.mass[1] = shift[0]
        return moment(scratch, weights, shift).sum() + scratch[0] * parts.to_jax()["at"][1, 1]

    def plain(given, weights, shift):
        out = weights * given["mass"].at[1].set(shift[0])
        return jnp.sum(out[0] * (given["at"][0] + shift) + out[1] * given["at"][1]) + out[0] * given["at"][1, 1]

    arguments = {"mass": jnp.array([1.0, 2]), "at": jnp.array([[1.0, 2], [3, 4]])}, jnp.array(P), jnp.array(2 * P)
    found, expected = (jax.jit(jax.grad(function, (0, 1, 2)))(*arguments) for function in (f, plain))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-6), found, expected)
    assert not (parts.mass.to_numpy().any() or scratch.to_numpy().any())


@ti.kernel
def scale(source: ti.template(), target: ti.template(), factor: float):
    for i in source:
        target[i] = factor * source[i]


CHANGES = {
    "element": lambda x, y: x.__setitem__(0, 2),
    "fill": lambda x, y: x.fill(2),
    "from_numpy": lambda x, y: x.from_numpy(np.ones(3)),
    "from_jax": lambda x, y: x.from_jax(jnp.ones(3)),
    "kernel": lambda x, y: scale(y, x, 1),
    "shared": lambda x, y: x.to_numpy(copy=False).fill(2),
}


@pytest.mark.parametrize("how", CHANGES)
def test_nothing_is_silently_stale(how):
    start("jax")
    weights, scratch = ti.field(float, 3), ti.field(float, 3)

    @ti.functional
    def total(factor):
        scale(weights, scratch, factor)
        return scratch.to_jax().sum()

    weights.fill(1)
    functions = jax.jit(jax.grad(total)), jax.jit(lambda a: a * weights.to_jax().sum()), jax.jit(lambda a: weights[0])
    assert [function(1.0) for function in functions] == [3, 3, 1]
    scratch.fill(7)  # It is set before it is read.
    assert functions[0](1.0) == 3
    CHANGES[how](weights, scratch)
    for function in functions:
        with pytest.raises(Exception, match=r"weights, scratch = .* has been written since"):
            function(1.0).block_until_ready()
    assert total(1.0) == weights.to_numpy().sum()


def test_fields_are_as_before_and_no_change_is_lost():
    start("jax")
    x = ti.field(float, 3)
    x.fill(1)

    @ti.functional
    def in_a_scan():
        lax.scan(lambda *_: (scale(x, x, 2), None), None, None, 3)

    @ti.functional
    def fails(factor):
        scale(x, x, factor)
        return x.to_numpy()

    with pytest.raises(ti.TaichiRuntimeError, match=r"use ti\.repeat"):
        in_a_scan()
    with pytest.raises(ti.TaichiRuntimeError, match="use to_jax"):
        jax.jit(fails)(2.0)
    with pytest.raises(ti.TaichiRuntimeTypeError, match=r"ti\.functional"):
        jax.jit(lambda factor: scale(x, x, factor))(2.0)
    assert (fails(2.0).tolist(), x.to_numpy().tolist()) == ([2] * 3, [1] * 3)


@pytest.mark.parametrize("cache", [jax.jit, jax.checkpoint, lambda f: lambda a: lax.cond(a > 0, f, f, a)])
def test_an_inner_function_sees_what_the_outer_one_has_set(cache):
    start("jax")
    k = ti.field(float, ())
    k[None] = 1
    inner = cache(ti.functional(lambda a: a * k[None]))

    @ti.functional
    def outer(a):
        total = inner(1.0)
        for factor in 2, 3:
            k[None] = factor * a
            total += inner(1.0)
        return total

    assert [inner(1.0), outer(1.0), outer(2.0), jax.jit(jax.grad(outer))(1.0), inner(1.0)] == [1, 6, 11, 5, 1]


def test_a_launch_that_would_run_only_while_tracing_is_refused():
    start("jax")
    x = ti.field(float, 3)
    with pytest.raises(ti.TaichiRuntimeError, match=r"ti\.functional"):
        jax.jit(lambda: scale(x, x, 2))()


def test_a_body_that_changes_from_call_to_call_is_refused():
    start("jax")
    buffers, numbers = [ti.field(float, 3), ti.field(float, 3)], iter(range(9))
    for body in lambda _: (scale(*buffers, 2), buffers.reverse()), lambda _: scale(*buffers, next(numbers)):
        with pytest.raises(ti.TaichiRuntimeError, match="same at each call"):
            ti.functional(ti.repeat)(4, body)


def test_plain_numbers_and_traced_counts():
    start("jax")
    x = ti.field(float, 1)

    @ti.functional
    def power(base, count=3):
        x.fill(1)
        ti.repeat(count, lambda _: scale(x, x, base))
        return x[0]

    assert (jax.jvp(power, (2.0,), (1.0,))[1], jax.jit(power)(2.0, 4)) == (12, 16)
    assert jax.vmap(power)(np.array([2.0, 3.0])).tolist() == [8, 27]


def test_an_assertion_fails_the_call_that_broke_it():
    start("jax", debug=True)

    @ti.kernel
    def root(a: float) -> float:
        assert a >= 0
        return ti.sqrt(a)

    slope = jax.jit(jax.grad(ti.functional(root)))
    with pytest.raises(Exception, match="assertion failed"):
        slope(-1.0).block_until_ready()
    assert slope(4.0) == 0.25


def test_a_fault_is_raised_under_any_transformation():
    start("jax")
    x = ti.field(float, 3)

    @ti.kernel
    def put(i: int, value: float):
        x[i] = value

    @ti.functional
    def f(value, i):
        x.fill(0)
        ti.repeat(2, lambda step: put(i + step, value))
        return x.to_jax().sum()

    with pytest.raises(ti.UndefinedBehaviour, match="outside"):
        f(1.0, 2)
    batched = jax.jit(jax.vmap(jax.grad(f), (None, 0)))
    assert batched(1.0, np.array([0, 1])).tolist() == [2, 2]
    with pytest.raises(Exception, match="outside"):
        batched(1.0, np.array([0, 2])).block_until_ready()


@pytest.mark.parametrize("steps", [0, 1, 101])
def test_repeat_draws_as_a_python_loop_does(steps, capsys):
    start("jax")
    x = ti.field(float, 3)

    @ti.kernel
    def wander(size: float, step: int):
        for i in x:
            x[i] += size * ti.random()
        if step == 100:
            print("last")

    def walk(size):
        ti.repeat(steps, lambda step: wander(size, step))
        return x.to_jax().sum()

    traced = ti.functional(walk)(1.0)
    assert capsys.readouterr().out == "last\n" * (steps == 101)
    np.testing.assert_allclose([traced, jax.grad(ti.functional(walk))(1.0)], walk(1.0), rtol=1e-5)


def test_no_grad():
    start("jax")
    x, y = ti.field(float, 1), ti.field(float, 1)

    @ti.functional
    def f(a):
        x.fill(a)
        ti.ad.no_grad(scale)(x, y, a)
        return x[0] * y[0]

    assert jax.grad(f)(3.0) == 9


def memory_for(function, argument):
    return jax.jit(jax.grad(function)).lower(argument).compile().memory_analysis().temp_size_in_bytes


def test_memory_grows_as_the_square_root_of_the_steps():
    start("jax")
    u = ti.field(float, 2)

    def in_plain_jax(steps):
        @ti.functional
        def f(p):
            u.from_jax(p)
            ti.repeat(steps, lambda _: u.from_jax(jnp.tanh(u.to_jax())))
            return u[0]

        return f

    for make in pendulums, in_plain_jax:
        short, long = (memory_for(make(steps), P) for steps in (10_000, 1_000_000))
        assert long < 12 * short


@pytest.mark.parametrize("has_clock", [False, True])
def test_time_indexed_fields_are_neither_copied_nor_kept_for_each_step(has_clock):
    start("jax")
    steps, width = 3000, 64
    u, push = ti.field(float, (steps + 1, width)), ti.field(float, (steps, width))

    clock = ti.field(int, ())

    @ti.kernel
    def advance(step: int):
        for i in range(width):
            t = clock[None] if ti.static(has_clock) else step
            u[t + 1, i] = u[t, i] + ti.sin(push[t, i]) * ti.cos(u[t, i])
        clock[None] += 1

    @ti.functional
    def f(controls):
        push.from_jax(controls)
        ti.repeat(steps, advance)
        return u[steps, 0]

    controls = jnp.zeros((steps, width))
    compiled = jax.jit(jax.grad(f)).lower(controls).compile()
    assert compiled(controls)[:, 0].tolist() == pytest.approx([1] * steps)
    assert compiled.memory_analysis().temp_size_in_bytes < 10 * controls.nbytes
    loops = compiled.as_text().partition("\nENTRY")[0].splitlines()
    sizes = [f"f32[{shape}]" for rows in (steps, steps + 1) for shape in (f"{rows},{width}", rows * width)]
    assert not [line for line in loops if " copy(" in line and any(size in line for size in sizes)]
