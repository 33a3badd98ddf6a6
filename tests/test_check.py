import re
from pathlib import Path

import numpy as np
import pytest

import taijax as ti

PROGRAMS = sorted(Path(__file__).with_name("mistakes").glob("*.py"))
FINDING = re.compile(
    r"^.*:(\d+): in \w+: (note: )?([\w -]+): .*\n.*\n.*(?:\n.*called from.*\n.*\n.*)*(?:\n.*:(\d+): in \w+: and )?",
    re.M,
)


def marked(file, mark):
    lines = enumerate(file.read_text().splitlines(), 1)
    return {(n, kind) for n, line in lines if mark in line for kind in line.split(mark)[1].split(", ")}


@pytest.mark.parametrize("order", [[], ["--shuffle", "1"]], ids=["in order", "shuffled"])
@pytest.mark.parametrize("file", PROGRAMS, ids=lambda file: file.stem)
def test_reports_the_marked_lines_and_no_others(command, file, order):
    status, output = command("check", *order, file)
    found = FINDING.findall(output)
    mistakes = {(int(n), kind) for line, note, kind, rival in found if not note for n in (line, rival) if n}
    assert mistakes == marked(file, "# BUG: "), output
    assert {(int(line), kind) for line, note, kind, _ in found if note} == marked(file, "# NOTE: "), output
    assert len(found) == len(set(found))
    assert status == bool(mistakes), output


def test_ref_raises_with_both_accesses_and_their_calls():
    ti.init(backend="ref")
    levels = [ti.Vector.field(2, ti.i32, 4, offset=1)]

    @ti.func
    def put(grid: ti.template(), at, value):
        grid[at].y = value

    @ti.kernel
    def run():
        for i in range(2, 6):
            for level in ti.static(range(1)):
                put(levels[level], i // 2, 10 * i)

    with pytest.raises(ti.UndefinedBehaviour) as caught:
        run()
    text = str(caught.value)
    assert caught.value.kind == "race"
    assert "in put: race: this stores 30 in levels[0][1][1], in iteration i = 3 [par.race]" in text
    assert "in put: and this stores 20 in levels[0][1][1], in iteration i = 2" in text
    assert text.count("called from run") == 2 and "hint: combine the values" in text


@pytest.mark.parametrize("values", [(1, 2, 1, 1), (1, 1, 1, 2), (0, 0, 1, 1)])
def test_any_two_values_of_different_iterations_race(values):
    ti.init(backend="ref")
    x = ti.field(ti.i32, ())

    @ti.kernel
    def run(stored: ti.types.ndarray()):
        for i in range(2):
            for k in range(2):
                x[None] = stored[2 * i + k]

    with pytest.raises(ti.UndefinedBehaviour, match="race"):
        run(np.array(values, np.int32))


TWO_KERNELS = """
    ti.init(backend="numpy")
    x = ti.field(int, 4)
    @ti.kernel
    def count():
        for i in x:
            x[i] += i + x[i + 4]
    @ti.kernel
    def shift(by: int):
        for i in range(by, 4):
            x[i] = x[i - by] + 1
    count()
    shift(0)
    count()
    print(x, ti.cfg.backend)
    shift(1)
"""


def test_some_kernels_are_checked_while_the_rest_run_fast(command, script):
    status, output = command("check", "-k", "shift", script(TWO_KERNELS))
    assert status == 1 and "[1 3 5 7] numpy" in output and "out-of-bounds" not in output
    assert "1 mistake in 2 launches of 1 kernel\nnot checked: 2 launches of count" in output
    status, output = command("check", "--launches", 1, script(TWO_KERNELS))
    assert status == 1 and "out-of-bounds" in output and "race:" not in output


def test_a_gradient_goes_through_checked_and_unchecked_launches(command, script):
    text = """
        x, y, loss = (ti.field(float, (), needs_grad=True) for _ in range(3))
        @ti.kernel
        def square(a: ti.template(), b: ti.template()):
            b[None] = a[None] ** 2
        x[None] = 2
        with ti.ad.Tape(loss):
            square(x, y)
            square(y, loss)
        print("gradient", x.grad[None])
    """
    status, output = command("check", "--launches", 1, script(text))
    assert status == 0 and "gradient 32.0" in output and "not checked: 1 launch of square" in output


def test_an_order_follows_from_its_seed(command, script):
    file = script("\n@ti.kernel\ndef run():\n    for i in range(9):\n        print(i, end='')\nrun()")
    plain, first, again, second = (
        command("check", *seed, file)[1][:9] for seed in ([], ["--shuffle=0"], ["--shuffle=0"], ["--shuffle=1"])
    )
    assert plain == "012345678" == "".join(sorted(first))
    assert first == again and len({plain, first, second}) == 3


KERNEL = "\nx = ti.field(int, 2)\n@ti.kernel\ndef run():\n    for i in x:\n        {}\nrun()\n{}"


@pytest.mark.parametrize(
    ("text", "options", "status", "says"),
    [
        ("\npass", [], 2, "launched no kernel"),
        (KERNEL.format("pass", ""), ["-k", "rum"], 2, "no kernel 'rum', only run"),
        (KERNEL.format("pass", "1 / 0"), [], 2, "ZeroDivisionError"),
        (KERNEL.format("pass", "raise SystemExit(3)"), [], 2, "exited with 3"),
        (KERNEL.format("pass", "raise SystemExit"), [], 0, "no mistakes in 1 launch"),
        (KERNEL.format("x[i] = missing", ""), [], 2, "'missing' is not defined"),
        (KERNEL.format("x[i + 1] = 1", "1 / 0"), [], 1, "ZeroDivisionError"),
        (KERNEL.format("pass", "x[2] = 1"), [], 1, "out-of-bounds"),
        (KERNEL.format("assert i < 1", ""), [], 1, "assertion failed: i < 1, in iteration i = 1"),
        (KERNEL.format("breakpoint()", ""), [], 0, "no mistakes"),
        (KERNEL.format("x[i] = 1", "ti.functional(run)()"), [], 0, "not checked: the launches of run in ti.functional"),
    ],
)
def test_exit_status(command, script, text, options, status, says):
    found, output = command("check", *options, script(text))
    assert found == status and says in output, output


def test_ir_lists_each_kernel_once(command, script):
    status, output = command("ir", "-k", "shift", script(TWO_KERNELS))
    assert status == 0 and "count" not in output
    assert output.count("kernel shift(by%0: i32, x%1: i32 from (0,)):") == output.count("module @jit_shift") == 1
    assert "# shift:12: x[i] = x[i - by] + 1" in output and "stablehlo.add" in output
