"""`ti.profiler`."""

import re
from types import SimpleNamespace

import pytest
from support import ENGINES, start

import taijax as ti
from taijax import profiler
from taijax.runtime import timing


@pytest.fixture(params=ENGINES)
def profiled(request):
    start(request.param, kernel_profiler=True)


def squaring():
    x = ti.field(float, 4, name="x", needs_grad=True, needs_dual=True)
    loss = ti.field(float, (), needs_grad=True, needs_dual=True)
    x.fill(3)

    @ti.kernel
    def square():
        for i in x:
            loss[None] += x[i] ** 2

    return x, loss, square


def count(name):
    return profiler.query_kernel_profiler_info(name).counter


def test_launches_are_counted_by_name_until_cleared(profiled):
    _, loss, square = squaring()

    @ti.kernel
    def square_of(a: int) -> int:
        return a * a

    for _ in range(3):
        square()
    assert (square_of(5), loss[None]) == (25, 108)
    first, second = map(profiler.query_kernel_profiler_info, ["square", "square_of"])
    assert (first.counter, second.counter, count("other")) == (3, 1, 0)
    assert 0 < first.min <= first.avg <= first.max
    assert profiler.get_kernel_profiler_total_time() == pytest.approx((3 * first.avg + second.avg) / 1000)
    profiler.clear_kernel_profiler_info()
    assert count("square") == profiler.get_kernel_profiler_total_time() == 0


def test_gradients_have_names_of_their_own(profiled):
    x, loss, square = squaring()
    with ti.ad.Tape(loss):
        square()
    square.grad()
    with ti.ad.FwdMode(loss, x, seed=[1, 0, 0, 0]):
        square()
    assert (x.grad[0], loss.dual[None]) == (12, 6)
    assert [count(f"square{suffix}") for suffix in ("", "_reverse_grad", "_forward_grad")] == [2, 2, 1]


def test_a_tape_that_validates_and_keeps_values_records_only_the_programs_launches():
    start("numpy", kernel_profiler=True, debug=True)
    x, loss, square = squaring()
    with ti.ad.Tape(loss, validation=True):
        square()
        x.fill(1)
    assert [name for name, _ in ti.runtime.program.current().timer.records] == ["square", "square_reverse_grad"]


def test_compiling_and_earlier_work_are_not_counted(monkeypatch):
    backend = SimpleNamespace(now=0.0, pending=7.0, compile_seconds=0.0)

    def sync():
        backend.now, backend.pending = backend.now + backend.pending, 0.0

    def launch():
        backend.now, backend.compile_seconds, backend.pending = backend.now + 5, 5.0, 2.0

    backend.sync = sync
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: backend.now))
    timer = timing.Timer(backend)
    timer.timed("k", launch)
    assert timer.records == [("k", 2000)]


def test_tables(capsys):
    start("ref", kernel_profiler=True)
    profiler.print_kernel_profiler_info("trace")
    profiler.print_kernel_profiler_info()
    assert "number of results: 0" in capsys.readouterr().out
    *_, square = squaring()
    square()
    square()
    profiler.print_kernel_profiler_info()
    assert re.search(r"^\[100\.00% .* 2x \|.* ms\] square$", capsys.readouterr().out, re.MULTILINE)
    profiler.print_kernel_profiler_info("trace")
    assert capsys.readouterr().out.count("] square\n") == 2
    profiler.print_memory_profiler_info()
    assert re.search(r"(?s) 16 \] x \(f32, of shape \(4,\)\).*Total: 60 bytes", capsys.readouterr().out)
    with pytest.raises(ValueError, match="'count' or 'trace'"):
        profiler.print_kernel_profiler_info("all")


def test_a_profiler_that_is_off_says_so(capsys):
    start("ref")
    squaring()[2]()
    assert profiler.query_kernel_profiler_info("square") is None
    assert profiler.get_kernel_profiler_total_time() == 0
    assert not profiler.set_kernel_profiler_toolkit()
    profiler.print_kernel_profiler_info()
    out, err = capsys.readouterr()
    assert (out, err.count("kernel_profiler=True")) == ("", 4)


def test_programs_that_ask_for_cupti_run(capsys):
    start("ref", kernel_profiler=True)
    *_, square = squaring()
    assert profiler.set_kernel_profiler_toolkit("default")
    assert not profiler.set_kernel_profiler_toolkit("cupti")
    assert profiler.get_predefined_cupti_metrics("other") is None
    square()
    metrics = [*profiler.get_predefined_cupti_metrics("global_access"), profiler.CuptiMetric("dram__bytes.sum")]
    with profiler.collect_kernel_profiler_metrics(metrics):
        square()
        assert count("square") == 1
    assert count("square") == 0
    profiler.clear_scoped_profiler_info()
    profiler.print_scoped_profiler_info()
    assert capsys.readouterr().out == ""
