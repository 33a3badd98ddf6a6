"""`ti.simt` beyond its conformance cases: the examples, the checker's reports, and the other tools."""

import io
import re
import runpy
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from support import start

import taijax as ti

EXAMPLES = Path(__file__).parents[1] / "examples"
BARRIER = "ti.simt.block.sync()"


def test_the_prefix_sum_is_numpys(form):
    given = np.random.default_rng(1).integers(-9, 10, 600, np.int32)
    values = ti.ndarray(ti.i32, given.shape)
    values.from_numpy(given)
    runpy.run_path(EXAMPLES / "block_scan.py")["scan"](values)
    assert values.to_numpy().tolist() == np.cumsum(given).tolist()


def test_the_tiled_product_is_numpys(form):
    generator, product = np.random.default_rng(1), np.zeros((9, 17), np.float32)
    a, b = (generator.integers(-9, 10, shape).astype(np.float32) for shape in ((9, 11), (11, 17)))
    runpy.run_path(EXAMPLES / "tiled_matmul.py")["multiply"](a, b, product)
    assert product.tolist() == (a @ b).tolist()


@pytest.mark.parametrize("order", [[], ["--shuffle", "1"]], ids=["in order", "shuffled"])
@pytest.mark.parametrize(
    ("name", "barrier", "write", "read"),
    [
        ("block_scan", 0, "warp_totals[warp] = ", "+= warp_totals["),
        ("tiled_matmul", 0, "left[y, x] = ", "+= left["),
        ("tiled_matmul", 1, "left[y, x] = ", "+= left["),
    ],
)
def test_check_names_both_lines_when_a_barrier_is_missing(command, tmp_path, name, barrier, write, read, order):
    lines = (EXAMPLES / f"{name}.py").read_text().splitlines()
    assert command("check", *order, EXAMPLES / f"{name}.py")[0] == 0
    del lines[[k for k, line in enumerate(lines) if BARRIER in line][barrier]]
    (tmp_path / "broken.py").write_text("\n".join(lines))
    status, output = command("check", *order, tmp_path / "broken.py")
    races = re.findall(r":(\d+): in \w+: race: .*\n.*\n.*\n.*:(\d+): in \w+: and this", output)
    both = {str(k) for k, line in enumerate(lines, 1) if write in line or read in line}
    assert status == 1 and both in map(set, races), output
    assert "put ti.simt.block.sync() between" in output and "unwritten" not in output


def test_a_divergent_barrier_is_raised_by_each_engine(form):
    @ti.kernel
    def run(first: int, mask: ti.u32):
        ti.loop_config(block_dim=64)
        for i in range(70):
            if i >= first:
                ti.simt.block.sync()
            if i % 2 == 0:
                ti.simt.warp.sync(mask)

    run(64, 0x55555555)
    ti.sync()
    for arguments, rule in ((65, 0x55555555), "barrier"), ((0, 0x75555555), "mask"):
        with pytest.raises(ti.UndefinedBehaviour, match=rf"\[simt.{rule}\]"):
            run(*arguments)
            ti.sync()


def test_a_block_may_wait_for_an_earlier_one(form):
    totals = ti.field(ti.i32, 9)

    @ti.kernel
    def chain():
        ti.loop_config(block_dim=4)
        for i in range(32):
            total, block = ti.simt.subgroup.reduce_add(i + 1), i // 4
            if i % 4 == 0:
                before = 0
                while block > 0 and before == 0:
                    before = ti.atomic_add(totals[block], 0)
                totals[block + 1] += before + total

    chain()
    assert totals.to_numpy().tolist() == [sum(range(4 * k + 1)) for k in range(9)]


def test_threads_work_together_under_jit_and_vmap():
    start("jax")
    x = ti.field(ti.f32, 40)

    @ti.kernel
    def mirror():
        ti.loop_config(block_dim=8)
        for i in x:
            pad = ti.simt.block.SharedArray(8, ti.f32)
            pad[i % 8] = x[i]
            ti.simt.block.sync()
            x[i] = pad[7 - i % 8]

    @ti.functional
    def mirrored(values):
        x.from_jax(values)
        mirror()
        return x.to_jax()

    given = np.arange(120, dtype=np.float32).reshape(3, 40)
    assert np.array_equal(jax.jit(jax.vmap(mirrored))(given), given.reshape(3, 5, 8)[..., ::-1].reshape(3, 40))
    with pytest.raises(ti.TaichiRuntimeError, match=r"simt\.gradient"):
        jax.grad(lambda values: mirrored(values)[0])(given[0])


def test_a_tape_passes_over_threads_that_touch_no_gradient(engine):
    counts, x, loss = ti.field(ti.f32, 4), *(ti.field(ti.f32, shape, needs_grad=True) for shape in (4, ()))

    @ti.kernel
    def count():
        for i in counts:
            pad = ti.simt.block.SharedArray(4, ti.f32)
            pad[i] = counts[i] + i
            ti.simt.block.sync()
            counts[i] = pad[3 - i]

    @ti.kernel
    def weigh():
        for i in x:
            loss[None] += x[i] * counts[i]

    with ti.ad.Tape(loss):
        count()
        weigh()
        count()
    assert x.grad.to_numpy().tolist() == [3, 2, 1, 0]


def test_a_trace_shows_each_thread_up_to_the_barrier(tmp_path):
    start("ref")
    x = ti.field(ti.i32, 2)

    @ti.kernel
    def swap():
        for i in x:
            pad = ti.simt.block.SharedArray(2, ti.i32)
            pad[i] = i + 5
            ti.simt.block.sync()
            x[i] = pad[1 - i]

    trace = ti.trace(swap)
    trace.save(tmp_path / "swap.html")
    events = re.findall(r"(?:writes|reads) pad\[\d\] = \d", str(trace))
    assert events == ["writes pad[0] = 5", "writes pad[1] = 6", "reads pad[1] = 6", "reads pad[0] = 5"]


def test_a_shared_array_goes_with_random_numbers_and_sparse_fields(engine):
    drawn, swapped = ti.field(ti.i32), ti.field(ti.i32, 8)
    ti.root.pointer(ti.i, 4).dense(ti.i, 2).place(drawn)

    @ti.kernel
    def run():
        for i in range(8):
            pad = ti.simt.block.SharedArray(8, ti.i32)
            pad[i] = drawn[i] = ti.random(int)
            ti.simt.block.sync()
            swapped[i] = pad[7 - i]

    run()
    assert swapped.to_numpy().tolist() == drawn.to_numpy()[::-1].tolist() and len(set(swapped.to_numpy())) == 8


def test_the_debugger_sees_a_threads_numbers_and_its_blocks_array(command, script, monkeypatch):
    source = """
        ti.init(backend="numpy")
        @ti.kernel
        def run():
            ti.loop_config(block_dim=2)
            for i in range(4):
                pad = ti.simt.block.SharedArray(2, ti.i32)
                pad[i % 2] = 10 * i
                ti.simt.block.sync()
                if i == 3:
                    breakpoint()
        run()
    """
    typed = ["c", "p pad[0]", "p pad", "p ti.simt.block.thread_idx()", "p ti.simt.subgroup.reduce_add(i)", "c"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(typed) + "\n"))
    replies = [reply.strip() for reply in command("debug", script(source))[1].split("(taijax) ")]
    assert replies[2:5] == ["20", "[20 30]", "1"] and "needs the other threads" in replies[5]


def test_misuse_is_named():
    start("ref")
    sparse = ti.field(ti.i32)
    ti.root.pointer(ti.i, 4).place(sparse)

    @ti.real_func
    def descend(n: int):
        ti.simt.block.sync()
        if n:
            descend(n - 1)

    @ti.kernel
    def in_a_loop(action: ti.template()):
        for i in range(4):
            action(i)

    @ti.kernel
    def outside():
        ti.simt.block.SharedArray(4, ti.f32)

    @ti.kernel
    def over_sparse():
        for i in sparse:
            ti.simt.block.sync()

    for action, cause in [
        (lambda i: ti.simt.block.SharedArray(i, ti.f32), "known only at run time"),
        (lambda i: ti.simt.block.SharedArray((4, 0), ti.f32), "positive integers"),
        (lambda i: ti.simt.block.SharedArray(1 << 21, ti.f32), "at most 1048576"),
        (lambda i: ti.simt.subgroup.reduce_xor(0.5), "takes integers"),
        (lambda i: ti.simt.subgroup.shuffle(i, 0.5), "is an integer, not f32"),
        (descend, "recurses"),
    ]:
        with pytest.raises(ti.TaichiCompilationError, match=cause):
            in_a_loop(action)
    for function, cause in (
        (outside, "inside a parallel loop"),
        (over_sparse, "sparse"),
        (ti.simt.block.sync, "only inside"),
    ):
        with pytest.raises(ti.TaichiSyntaxError, match=cause):
            function()
