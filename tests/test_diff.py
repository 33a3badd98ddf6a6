"""`taijax diff` tells a fault from the program's own, and from what the spec leaves open."""

import textwrap
from pathlib import Path

import pytest

from taijax.cli import main
from taijax.oracle import CouldNotRun, diff

PRELUDE = """import numpy as np
import taichi as ti
ti.init(arch=ti.gpu)
x = ti.field(float, 50, needs_grad=True)
y = ti.Vector.field(2, int, 50, offset=-5)
total = ti.field(float, (), needs_grad=True)
x.from_numpy(np.sin(np.arange(50)) * 1e3)
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")

    def write(body, then="run()"):
        kernel = "@ti.kernel\ndef run():\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ")
        (file := tmp_path / "prögram.py").write_text(f"{PRELUDE}{kernel}\n{then}\n", encoding="utf-8")
        return str(file)

    return write


def test_the_first_launch_that_differs_is_named(script, capsys):
    file = script(
        """
        for i in y:
            y[i].y = ti.max(y[i].x, y[i].y)
        """,
        then="run()\ny[7] = [3, 2]\nrun()\nraise SystemExit('not reached')",
    )
    assert main(["diff", file, "--against", "faulty:MinForMax"]) == 1
    assert capsys.readouterr().out.splitlines()[:3] == [
        "difference, in launch 2 of run",
        f"{file}:11: in run: y[7][1] is 2, where the interpreter gives 3",
        "    y[i].y = ti.max(y[i].x, y[i].y)",
    ]


LEGAL = {
    "a float sum": ("for i in x:\n    total[None] += x[i] / 7", None),
    "slots": ("for i in x:\n    y[ti.atomic_add(total[None], 1.0).cast(int) - 5].x = i", "atomics whose order shows"),
    "a branch on a sum": (
        "for i in x:\n    total[None] += x[i] / 7\nfor i in x:\n    total[None] -= x[i] / 7\n"
        "if total[None] > 0:\n    y[0] = 1",
        None,
    ),
    "an exchange": ("for i in x:\n    ti.atomic_exchange(y[0].x, i)", "atomics whose order shows"),
    "one value from all": ("for i in x:\n    y[0].x = 4", None),
}


@pytest.mark.parametrize("name", LEGAL)
def test_another_order_is_no_finding(script, name):
    body, reason = LEGAL[name]
    report = diff(script(body), "faulty:Backwards")
    assert not report.findings, report
    assert reason is None or f"unchecked: {reason} (prögram.py:11)" in str(report)


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("for i in range(1, 50):\n    x[i] = x[i - 1]", "par.race"),
        ("for i in x:\n    total[None] = total[None] + x[i]", "par.race"),
        ("for i in x:\n    y[0].x = i", "par.race"),
        ("for i in x:\n    y[i].x = 1", "mem.bounds"),
        ("for i in y:\n    y[i].x = 1 // i", "op.zero-divisor"),
    ],
)
@pytest.mark.parametrize("against", ["faulty:Backwards", "numpy"])
def test_undefined_behaviour_is_the_programs_fault(script, body, rule, against):
    report = diff(script(body, then="run()\nrun()"), against)
    assert [(x.kind, x.span.line, x.cause.endswith(f"[{rule}]")) for x in report.findings] == [("undefined", 11, True)]
    assert report.fault is None


def test_an_early_end_after_undefined_behaviour_is_not_hidden(script):
    report = diff(script("for i in x:\n    y[0].x = i", then="run()\n1 / 0"), "numpy")
    assert "[par.race]" in str(report) and "ZeroDivisionError" in str(report)


@pytest.mark.parametrize(("against", "cause"), [("Crashes", "killed by SIGABRT"), ("Raises", "KeyError: 'register'")])
def test_a_crash_or_an_error_is_a_finding(script, against, cause):
    fault = diff(script("x[0] = 1"), f"faulty:{against}").fault
    assert (fault.kernel, cause in fault.cause) == ("run", True)


@pytest.mark.parametrize("then", ["with ti.ad.Tape(total):\n    run()", "total.grad[None] = 1\nrun.grad()"])
def test_gradients_are_checked(script, then):
    file = script("for i in x:\n    total[None] += ti.sin(x[i] / 1000) * x[i]", then)
    assert diff(file, "faulty:WrongSlopes").fault.kernel == "run.grad"
    report = diff(file, "jax")
    assert (report.findings, report.kernels["run.grad"].checked) == ([], 51)


def test_a_large_program_is_sampled_and_says_so(script):
    then = "big = ti.field(int, (700, 900))\nfor _ in range(40):\n    run()"
    file = script("for i, j in big:\n    big[i, j] += i - j", then)
    report = diff(file, "jax", budget=2000)
    tally = report.kernels["run"]
    assert not report.findings and 1 < tally.replayed < tally.launches == 40 and 0 < tally.checked < tally.written
    assert "more trips than the budget allows (prögram.py:10)" in str(report)


def test_the_interpreter_is_aimed_at_what_a_fast_run_finds(script):
    then = "big = ti.field(int, (40, 50), offset=(-3, 0))\nfor k in range(30):\n    y[0].x = k\n    run()"
    body = "for i, j in big:\n    big[i, j] = ti.max(i, j) if i == 20 and j == 32 and y[0].x == 27 else 0"
    fault = diff(script(body, then), "faulty:MinForMax", budget=100).fault
    assert (fault.launch, fault.index, fault.found, fault.allowed) == (28, (23, 32), 20, (32, 32))


def test_the_script_runs_once_with_its_arguments_and_frames(script, tmp_path):
    then = "import sys\ngui = ti.GUI()\nwhile True:\n    run()\n"
    then += "    print(sys.argv[2], file=open(sys.argv[1], 'a'))\n    gui.show()"
    assert main(["diff", script("x[0] += 1", then), "--frames", "2", "--", str(tmp_path / "log"), "--frames"]) == 0
    assert (tmp_path / "log").read_text() == "--frames\n" * 2


@pytest.mark.parametrize(
    ("then", "options", "cause"),
    [
        ("run()\n1 / 0", {}, "ZeroDivisionError"),
        ("", {}, "launched no kernel"),
        ("run()", {"against": "no_such_module"}, "cannot be imported"),
        ("run()", {"against": "json"}, "neither a backend"),
        ("run()", {"against": "faulty:Missing"}, "cannot be loaded"),
        ("while True: pass", {"timeout": 2}, "did not finish"),
    ],
)
def test_what_cannot_run_is_named(script, then, options, cause):
    with pytest.raises(CouldNotRun, match=cause):
        diff(script("x[0] = 1", then), **{"against": "numpy", **options})
