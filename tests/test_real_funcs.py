"""Early returns, recursion and references."""

import random
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import FORMS, load, start

import taijax as ti


def test_recursion_diverges_between_iterations(form):
    out = ti.field(int, 70)

    @ti.real_func
    def fibonacci(n: int) -> int:
        if n < 2:
            return n
        return fibonacci(n - 1) + fibonacci(n - 2)

    @ti.kernel
    def k() -> int:
        for i in out:
            out[i] = fibonacci(i % 7)
        return fibonacci(9)

    assert k() == 34
    assert out.to_numpy().tolist() == [0, 1, 1, 2, 3, 5, 8] * 10


def test_tensors_and_structs_outlive_a_call(form):
    Hit = ti.types.struct(colour=ti.math.vec3, bounces=ti.i8, frame=ti.types.matrix(2, 3, ti.f64))
    hits = Hit.field(shape=5)

    @ti.real_func
    def trace(colour: ti.math.vec3, depth: int) -> tuple[Hit, bool]:
        frame = ti.Matrix([[1, 2, 3], [4, 5, depth]], ti.f64)
        if depth == 0:
            return Hit(colour), True
        hit, flag = trace(colour * 0.5, depth - 1)
        return Hit(hit.colour + colour, hit.bounces + 1, hit.frame + frame), not flag

    @ti.kernel
    def k():
        for i in hits:
            hit, flag = trace([8, 16, 32], i)
            if flag:
                hits[i] = hit

    k()
    assert hits[2].to_dict() == {"colour": [14, 28, 56], "bounces": 2, "frame": [[2, 4, 6], [8, 10, 3]]}
    assert hits.bounces.to_numpy().tolist() == [0, 0, 2, 0, 4]


def test_references(form):
    counts = ti.field(int, 8)

    @ti.real_func
    def count_nodes(depth: int, total: ti.ref(int)):
        total += 1
        if depth > 0:
            below = 0
            count_nodes(depth - 1, below)  # A local of this very call.
            count_nodes(depth - 1, total)
            total += below

    @ti.real_func
    def climb(at: int, cell: ti.ref(int)):
        cell += 1
        if at > 0:
            climb(at // 2, counts[at // 2])

    @ti.kernel
    def k() -> int:
        shared = 0
        for i in range(8):
            count_nodes(i % 4, shared)
            climb(i, counts[i])
        return shared

    assert k() == 2 * (1 + 3 + 7 + 15)
    assert counts.to_numpy().tolist() == [8, 7, 3, 3, 1, 1, 1, 1]


def test_template_arguments_may_change_along_a_recursion(engine):
    a, b = ti.field(int, ()), ti.field(int, ())

    @ti.real_func
    def alternate(first: ti.template(), second: ti.template(), n: int):
        if n > 0:
            first[None] += n
            alternate(second, first, n - 1)

    @ti.kernel
    def k():
        alternate(a, b, 5)

    k()
    assert (a[None], b[None]) == (5 + 3 + 1, 4 + 2)


def test_views_and_methods_pass_through_a_recursion(engine):
    @ti.data_oriented
    class Fold:
        @ti.func
        def square(self, x):
            return x * x

        @ti.real_func
        def total(self, view: ti.BufferView[int], term: ti.template()) -> int:
            if view.size == 0:
                return 0
            return self.total(view[1:], self.square) + term(view[0])

        @ti.kernel
        def run(self, view: ti.BufferView) -> int:
            return self.total(view, self.square)

    data = ti.ndarray(int, 5)
    data.from_numpy(np.arange(5))
    assert Fold().run(data[1:4]) == 14


def test_prints_and_draws_keep_their_order(engine, capsys):
    @ti.real_func
    def hanoi(n: int, source: int, target: int):
        if n == 0:
            return
        hanoi(n - 1, source, 3 - source - target)
        print(source, target, end=";")
        hanoi(n - 1, 3 - source - target, target)

    @ti.real_func
    def draws_repeat(n: int) -> bool:
        draw = ti.random(ti.u32)
        if n == 0:
            return False
        return draws_repeat(n - 1) or draw == ti.random(ti.u32)

    @ti.kernel
    def k() -> bool:
        for i in range(2):
            hanoi(i + 1, 0, 2)
        return draws_repeat(5)

    assert not k()
    assert capsys.readouterr().out == "0 2;" + "0 1;0 2;1 2;"


DEPTH = """
reached = ti.field(int, 3)
@ti.real_func
def depth(n: int) -> int:
    if n == 0:
        return 0
    return depth(n - 1) + 1
@ti.kernel
def k(n: int):
    for i in reached:
        reached[i] = depth(n - i)
"""


@pytest.mark.parametrize(
    ("backend", "limit"), [("ref", None), ("ref", 5000), ("numpy", 3), ("jax", None), ("jax", 5000)]
)
def test_the_recursion_limit_is_exact(backend, limit):
    start(backend, recursion_limit=limit)
    names, limit = load(DEPTH), limit or 1000
    names["k"](limit)
    assert names["reached"].to_numpy().tolist() == [limit, limit - 1, limit - 2]
    with pytest.raises(ti.UndefinedBehaviour, match=rf":7: in depth: .* more than {limit} deep.*recursion_limit"):
        names["k"](limit + 1)
        ti.sync()


@pytest.mark.parametrize(
    ("definition", "call", "cause"),
    [
        ("def f(n): pass", "f(1)", "'n' needs a Taichi type"),
        ("def f(n: int): return n", "f(1)", "if and only if the function is annotated"),
        ("def f(n: int) -> int: pass", "f(1)", "returns none"),
        ("def f(n: ti.ref(int)): pass", "f(1)", "parameter 'n' of f: a variable or an element"),
        ("def f(n: ti.ref(float)): pass", "v = 1; f(v)", "of type f32 is needed"),
        ("def f(v: ti.math.vec2): pass", "f([1, 2, 3])", "parameter 'v' of f: .* does not fit"),
        ("def f(a: ti.ref(int), b: ti.ref(int)): t = 0; f(t, t)", "v = 1; f(v, v)", "two ti.ref"),
    ],
)
def test_refusals(definition, call, cause):
    start("ref")
    with pytest.raises(ti.TaichiCompilationError, match=cause):
        load(f"@ti.real_func\n{definition}\n@ti.kernel\ndef k():\n    {call}\n")["k"]()


class Generator:
    """Two functions that call each other from anywhere. They mean the same as plain Python."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def expression(self, names, calls=True):
        a, b = self.random.choices([*names, "1", "5"], k=2)
        plain = [a, f"({a} + {b}) % 11", f"({a} * 3 + {b}) % 7", f"({a} if {b} % 2 else 3)"]
        call = f"({a} + {self.random.choice('fg')}(fuel - 1, {b})) % 13"
        return call if calls and self.random.random() < 0.3 else self.random.choice(plain)

    def block(self, names, depth, in_loop):
        names, lines = list(names), []
        for _ in range(self.random.randint(1, 3)):
            self.count += 1
            new, value = f"v{self.count}", self.expression(names)
            kind = self.random.choice(["new", "store", "log", *["if", "if", "for", "box", "while"] * (depth > 0)])
            if kind == "new":
                lines.append(f"{new} = {value}")
                names.append(new)
            elif kind == "store":
                lines.append(f"x = {value}")
            elif kind == "log":
                lines += [f"{new} = {value}", f"note({new})"]
            elif kind == "if":
                lines += [f"if {value} % 3 > 0:", self.block(names, depth - 1, in_loop)]
                lines += ["else:", self.block(names, depth - 1, in_loop)] * self.random.randint(0, 1)
            elif kind == "while":
                lines += [f"{new} = 0", f"while {new} < {value} % 3:", f"    {new} += 1"]
                lines.append(self.block([*names, new], depth - 1, True))
            else:
                head = (
                    f"{new} in range({value} % 3)" if kind == "for" else f"{new}, {new}b in ti.ndrange(2, (1, x % 4))"
                )
                lines += [f"for {head}:", self.block([*names, new], depth - 1, True)]
        jumps = [f"return {self.expression(names)}", *["break", "continue"] * in_loop]
        lines += [self.random.choice(jumps)] * (depth < 2 and self.random.random() < 0.4)
        return textwrap.indent("\n".join(lines), "    ")

    def function(self, name):
        return f"""
@real_func
def {name}(fuel: int, x: int) -> int:
    if fuel == 0:
        return x
{self.block(["x", "fuel"], 2, False)}
    return {self.expression(["x"])}
"""


def check_generated(seed, forms):
    generator = Generator(seed)
    functions = generator.function("f") + generator.function("g")
    notes = []
    plain = load(functions, real_func=lambda f: f, note=notes.append)["f"]
    expected = [plain(1 + i % 3, i % 11) for i in range(66)], sum(note * note for note in notes)
    rest = """
out, total = ti.field(int, 66), ti.field(int, ())
@ti.func
def note(value):
    total[None] += value * value
@ti.kernel
def k():
    for i in out:
        out[i] = f(1 + i % 3, i % 11)
"""
    for form in forms:
        start(form)
        names = load(functions + rest, real_func=ti.real_func)
        names["k"]()
        assert (names["out"].to_numpy().tolist(), names["total"][None]) == expected, form + functions


@pytest.mark.parametrize("seed", range(4))
def test_generated_functions_on_every_form(seed):
    check_generated(seed, FORMS)


@given(st.integers(0, np.iinfo(np.int32).max))
def test_generated_functions_agree_with_python(seed):
    check_generated(seed, ["ref", "numpy"])
