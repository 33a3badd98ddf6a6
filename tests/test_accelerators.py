"""What an accelerator is given: programs that lower for it, and that seldom make it wait for its host."""

import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import jax
import lowering
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import executables, load, start

import taijax as ti
from taijax.jax_backend.device.program import DeviceProgram
from taijax.jax_backend.device.rounds import Repeat, folded
from taijax.runtime import program

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
with mock.patch.object(sys, "path", [str(BENCHMARKS), *sys.path]):
    WORKLOADS = {
        name: workload
        for suite in ("workloads", "gradients")
        for name, workload in runpy.run_path(BENCHMARKS / f"{suite}.py")["WORKLOADS"].items()
    }


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_workload_lowers_for_a_gpu_and_a_tpu(name):
    """At full size, so nothing is run."""
    build, sizes = WORKLOADS[name]
    ti.init(backend="lowering:quick")
    idle = mock.patch.object(lowering.NumpyBackend, "compile", lambda _, kernel: lambda *_: [0] * len(kernel.results))
    with idle, mock.patch.object(jax.export, "export", wraps=jax.export.export) as export:
        build(ti, sizes["large"])[0]()
    assert {tuple(call.kwargs["platforms"]) for call in export.call_args_list} == {("cuda", "tpu")}


def jaxpr_of(body):
    start("jax-accelerator")
    x = ti.field(float, 5000)
    with executables() as made:
        load(f"@ti.kernel\ndef kernel(n: int):\n{body}", x=x)["kernel"](3)
    jitted, arguments = made[0].program.jitted()
    with jax.enable_x64(True):
        return str(jitted.trace(*arguments).jaxpr)


@pytest.mark.parametrize(
    ("inner", "tests", "trips"),
    [
        ("for k in range(100)", 0, 100),
        ("for k, m in ti.ndrange(5, (2, 9))", 0, 35),
        ("for k in range(i % 4)", 0, 3),
        ("for k in range(n)", 1, 8),
        ("while x[i] < i", 1, 8),
    ],
)
def test_a_loop_is_tested_once_for_several_trips_or_never(inner, tests, trips):
    text = jaxpr_of(f"    for i in x:\n        {inner}:\n            x[i] += 1\n")
    assert (text.count("while["), re.findall(r"length=(\d+)", text)) == (tests, [str(trips)])


def test_a_loop_over_all_integers_goes_on_until_it_breaks(form):
    @ti.kernel
    def trips() -> int:
        count = 0
        ti.loop_config(serialize=True)
        for _ in range(-(2**31), 2**31 - 1):
            count += 1
            if count == 21:
                break
        return count

    assert trips() == 21


def test_a_range_that_only_the_run_knows_is_as_wide_as_its_field():
    assert "f32[5000] = add" in jaxpr_of("    for i in range(n):\n        x[i] += 1\n")


def test_the_atomics_on_a_field_are_one_scatter():
    body = "    for i in range(99):\n        for k in ti.static(range(9)):\n            x[i * n + k] += 1\n"
    assert jaxpr_of(body).count("scatter-add[") == 1


def written_out(rounds):
    return [k for item in rounds for k in (written_out(item.body) * item.times if isinstance(item, Repeat) else [item])]


@given(
    st.recursive(
        st.lists(st.integers(0, 2), max_size=4),
        lambda some: st.builds(lambda a, b, n: a + b * n, some, some, st.integers(1, 9)),
    )
)
def test_folding_keeps_a_sequence(members):
    assert written_out(folded(members)) == members


def test_a_sequence_that_recurs_is_run_by_loops_of_known_lengths():
    start("jax-accelerator")
    x = ti.field(ti.i32, 4)

    @ti.kernel
    def scale(k: int):
        for i in x:
            x[i] = x[i] * k % 1009

    @ti.kernel
    def shift(k: int, m: int):
        for i in x:
            x[i] += k * i + m

    expected = np.zeros(4, int)
    with mock.patch.object(DeviceProgram, "compile", autospec=True, side_effect=DeviceProgram.compile) as compile:
        for frame, extra in enumerate([0, 0, 0, 0, 5, 0]):
            for step in range(20):
                for action in [shift, scale] if step == 19 and extra else [scale, shift]:
                    action(*(step + 2, frame)[: 1 + (action is shift)])
                    expected = (
                        expected + (step + 2) * np.arange(4) + frame
                        if action is shift
                        else expected * (step + 2) % 1009
                    )
            assert x.to_numpy().tolist() == expected.tolist()
    assert [call.args[1:] for call in compile.call_args_list] == [(), ((Repeat(20, (0, 1)),),)]


def test_a_tpu_refuses_f64_by_name():
    start("jax-accelerator")
    program.current().backend.platform = "tpu"
    x = ti.field(ti.f32, 4)

    @ti.kernel
    def widen():
        x[0] = ti.sqrt(ti.cast(x[1], ti.f64))

    @ti.kernel
    def count(n: ti.i64) -> ti.i64:
        return n + 1

    @ti.functional
    def function(values):
        x.from_jax(values)
        widen()
        return x.to_jax()

    with pytest.raises(ti.TaichiTypeError, match=r"(?s)a TPU has no f64.*ti\.cast\(x\[1\]"):
        widen()
    with pytest.raises(ti.TaichiTypeError, match="a TPU has no f64"):
        ti.field(ti.f64, 4)[0] = 1
    assert count(1 << 40) == (1 << 40) + 1
    values = np.ones(4, np.float32)
    assert jax.export.export(jax.jit(function), platforms=["cuda"])(values).platforms == ("cuda",)
    with pytest.raises(ti.TaichiTypeError, match="a TPU has no f64"):
        jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(values)
