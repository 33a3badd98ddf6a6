"""A graph does what its launches do, and on JAX is one dispatch."""

from unittest import mock

import jax
import numpy as np
import pytest
from support import start

import taijax as ti
from taijax.graph import Arg, ArgKind, GraphBuilder
from taijax.jax_backend.device.program import DeviceProgram
from taijax.jax_backend.host.program import HostProgram
from taijax.runtime.kernel import _Compiled

A, B = (Arg(ArgKind.NDARRAY, name, ti.i32, ndim=1) for name in "ab")
X, Y = (Arg(ArgKind.NDARRAY, name, ti.f32, ndim=1) for name in "xy")
FACTOR, SCALE = Arg(ArgKind.SCALAR, "factor", ti.i32), Arg(ArgKind.SCALAR, "scale", ti.f32)


@ti.kernel
def mix(source: ti.types.ndarray(ndim=1), target: ti.types.ndarray(ti.i32), factor: int):
    for i in target:
        target[i] = target[i] * factor + source[i] + i


@ti.kernel
def stir(target: ti.types.ndarray()):
    for i in target:
        target[i] ^= ti.random(int)


@ti.kernel
def add_squares(x: ti.types.ndarray(), y: ti.types.ndarray(), scale: float):
    for i in x:
        y[0] += scale * x[i] ** 2


def graph_of(*dispatches, repeats=1):
    builder = GraphBuilder()
    sequence = builder.create_sequential()
    for dispatch in dispatches:
        sequence.dispatch(*dispatch)
    for _ in range(repeats):
        builder.append(sequence)
    return builder.compile()


def spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def history(form, repeats, as_graph):
    start(form, random_seed=3)
    a, b = ti.ndarray(int, 20), ti.ndarray(int, 20)
    graph = graph_of((mix, A, B, FACTOR), (stir, A), (mix, B, A, FACTOR), repeats=repeats)
    for factor in 3, -5:
        stir(b)
        if as_graph:
            graph.run({"a": a, "b": b, "factor": factor, "unused": None})
        for _ in range(0 if as_graph else repeats):
            mix(a, b, factor), stir(a), mix(b, a, factor)
        a, b = b, a
    return a.to_numpy(), b.to_numpy()


@pytest.mark.parametrize("form", ["ref", "numpy", "jax", "jax-team", "jax-accelerator"])
def test_a_run_is_its_launches_in_order_with_the_same_draws(form):
    np.testing.assert_equal(history(form, 7, as_graph=True), history("numpy", 7, as_graph=False))


def test_a_run_that_outgrows_every_table_goes_in_parts():
    with mock.patch.multiple("taijax.jax_backend.program", _TABLE_WORDS=9, _LONG_TABLE_WORDS=21):
        found = history("jax", 7, as_graph=True)
    np.testing.assert_equal(found, history("numpy", 7, as_graph=False))


@pytest.mark.parametrize(("form", "kind"), [("jax", HostProgram), ("jax-accelerator", DeviceProgram)])
def test_a_long_run_is_one_dispatch_of_one_program(form, kind):
    start(form)
    a, b = ti.ndarray(int, 5), ti.ndarray(int, 5)
    graph = graph_of((mix, A, B, FACTOR), (mix, B, A, FACTOR), repeats=2000)
    with spy(kind, "run") as runs, spy(kind, "compile") as compilations, spy(_Compiled, "find") as lookups:
        graph.run({"a": a, "b": b, "factor": 0})
        graph.run({"a": b, "b": a, "factor": 0})
    assert (runs.call_count, compilations.call_count, lookups.call_count) == (2, 1, 4)
    assert (a[1], b[1]) == (7998, 7999)


def test_one_array_under_two_names_and_numpy_arrays(engine):
    graph, a, lent = graph_of((mix, A, B, FACTOR), repeats=2), ti.ndarray(int, 3), np.ones(3, np.int32)
    graph.run({"a": a, "b": a, "factor": 2})
    graph.run({"a": a, "b": lent, "factor": 1})
    assert (a.to_numpy().tolist(), lent.tolist()) == ([0, 4, 8], [1, 11, 21])


def test_a_fault_is_raised(engine):
    @ti.kernel
    def put(a: ti.types.ndarray(), at: int):
        a[at] = 1

    with pytest.raises(ti.UndefinedBehaviour, match="outside"):
        graph_of((put, A, FACTOR)).run({"a": ti.ndarray(int, 3), "factor": 3})
        ti.sync()


def test_methods_matrices_textures_and_prints(engine, capsys):
    @ti.data_oriented
    class Painter:
        shade = 0.5

        @ti.kernel
        def paint(self, m: ti.math.mat2, image: ti.types.rw_texture(1, fmt=ti.Format.r32f)):
            for i in image:
                image.store(i, ti.math.vec4(self.shade * m[1, 0]))

    @ti.kernel
    def show(image: ti.types.texture(1)):
        print(image.fetch(1, 0).x)

    matrix, read = Arg(ArgKind.MATRIX, "m", ti.math.mat2), Arg(ArgKind.TEXTURE, "read", ndim=1)
    written = Arg(ArgKind.RWTEXTURE, "written", ndim=1, fmt=ti.Format.r32f)
    graph, image = graph_of((Painter().paint, matrix, written), (show, read)), ti.Texture(ti.Format.r32f, (2,))
    for m in ti.Matrix([[1, 2], [3, 4]]), ti.Vector([1, 2, 5, 4]):
        graph.run({"m": m, "written": image, "read": image})
    assert capsys.readouterr().out.split() == ["1.500000", "2.500000"]


def test_a_tape_and_jax_differentiate_it():
    start("jax")
    x, y = ti.ndarray(float, 2, needs_grad=True), ti.ndarray(float, 1, needs_grad=True)
    graph = graph_of((add_squares, X, Y, SCALE), repeats=3)
    x.from_numpy(np.array([1.0, 2.0]))
    with ti.ad.Tape(y):
        graph.run({"x": x, "y": y, "scale": 2})
    assert x.grad.to_numpy().tolist() == [12, 24]

    @ti.functional
    def total(scale):
        graph.run({"x": x, "y": y, "scale": scale})
        return y[0]

    assert jax.grad(total)(2.0) == 15
    with pytest.raises(ti.TaichiRuntimeError, match=r"ti\.functional"):
        jax.jit(lambda: graph.run({"x": x, "y": y, "scale": 2}))()


def test_the_profiler_sees_each_launch():
    start("jax", kernel_profiler=True)
    graph_of((stir, A), repeats=4).run({"a": ti.ndarray(int, 3)})
    assert ti.profiler.query_kernel_profiler_info("stir").counter == 4


def test_check_finds_a_race_in_a_graph(command, script):
    text = """
    @ti.kernel
    def shift(a: ti.types.ndarray()):
        for i in range(3):
            a[i] = a[i + 1] + 1

    builder = ti.graph.GraphBuilder()
    builder.dispatch(shift, ti.graph.Arg(ti.graph.ArgKind.NDARRAY, "a", ti.i32, ndim=1))
    builder.compile().run({"a": ti.ndarray(int, 4)})
    """
    status, output = command("check", script(text))
    assert status == 1
    assert "par.race" in output


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Arg("x", ArgKind.SCALAR), "starts with an ArgKind"),
        (lambda: Arg(ArgKind.NDARRAY, "x", ti.f32), "takes dtype and ndim, but was given dtype"),
        (lambda: Arg(ArgKind.SCALAR, "x", ti.f32, element_shape=()), "was given dtype, element_shape"),
        (lambda: Arg(ArgKind.SCALAR, "x", ti.math.vec2), r"cannot have type f32\[2\]"),
        (lambda: Arg(ArgKind.RWTEXTURE, "x", ndim=2, fmt=ti.Format.unknown), "cannot have Format.unknown"),
        (lambda: graph_of((print, A)), "a ti.kernel is needed"),
        (lambda: graph_of((stir, 3)), "values go to run"),
        (lambda: graph_of((stir, A, B)), "takes 1 arguments, not 2"),
        (lambda: graph_of((mix, A, B, SCALE)), "'factor' cannot take 'scale'"),
        (lambda: graph_of((mix, A, X, FACTOR)), "an array of i32 is needed here"),
        (lambda: graph_of((stir, A), (stir, Arg(ArgKind.NDARRAY, "a", ti.i32, 2))), "cannot also be"),
        (lambda: graph_of((stir, A)).run({}), "needs 'a'"),
        (lambda: graph_of((stir, A)).run({"a": ti.ndarray(float, 2)}), "'a': an array of i32 with 1 dimensions"),
        (lambda: graph_of((stir, A)).run({"a": np.zeros((2, 2), "i")}), r"not one of int32 and shape \(2, 2\)"),
    ],
)
def test_refusals(attempt, cause):
    start("ref")
    with pytest.raises((ti.TaichiCompilationError, ti.TaichiRuntimeError), match=cause):
        attempt()


def test_nothing_runs_if_a_later_argument_is_wrong(engine):
    a = ti.ndarray(int, 3)
    with pytest.raises(ti.TaichiRuntimeTypeError, match="'factor'"):
        graph_of((stir, A), (mix, A, A, FACTOR)).run({"a": a, "factor": 0.5})
    assert not a.to_numpy().any()
