import bdb
import io
import os
import re
import subprocess
import sys

import pytest
from pexpect.fdpexpect import fdspawn

import taijax as ti

SCRIPT = """
    ti.init(backend="numpy")
    x, other = ti.field(float, 4), ti.field(ti.u8, 2)
    @ti.func
    def scaled(v, k):
        "Its docstring is no statement."
        w = v * k
        return w.x
    @ti.kernel
    def run(k: float) -> float:
        total = 0.0
        for i in x:
            v = ti.Vector([i, 0.1])
            x[i] = scaled(v, k)
            {}
            total += x[i]
        return total
    print("result", run(2), x)
"""


@pytest.fixture
def session(command, script, monkeypatch):
    """Gives the exit status, and what was printed before the first command and after each."""

    def run(typed, line="pass"):
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(typed.split("; ")) + "\n"))
        status, output = command("debug", script(SCRIPT.format(line)))
        return status, [reply.strip() for reply in output.split("(taijax) ")]

    return run


def stops(replies):
    return [
        " ".join(filter(None, x)) for x in re.findall(r"^> .*\((\d+)\)\w+\(\)(?:.* = (\d+))?", "\n".join(replies), re.M)
    ]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("s; s; s; s; s; s; s; s", ["13", "14 0", "15 0", "8 0", "9 0", "16 0", "17 0", "14 1"]),
        ("n; n; n; n; ; ", ["13", "14 0", "15 0", "16 0", "17 0", "14 1"]),
        ("b scaled; c; r; c; clear; c", ["8 0", "16 0", "8 1"]),
        ("b 17, x[i] > 3 and i != 3; c; c", ["17 2"]),
        ("tbreak script.py:14; c; c", ["14 0"]),
        ("b 17; c; disable 1; until", ["17 0", "18"]),
        ("iteration 2; iteration 3; iteration 1; iteration 9", ["14 2", "14 3", "14 1"]),
        ("iteration 9", ["18"]),
    ],
)
def test_where_commands_stop(session, typed, expected):
    status, replies = session(typed)
    assert status == 0 and stops(replies) == ["12", *expected]


def test_looking_around(session):
    _, replies = session("b 9, v.x == 3; c; locals; w; up; p total, x[2], scaled(v, 10); whatis v; p x; l; a; p other")
    _, _, _, names, where, _, values, kind, field, listed, args, other, _ = replies
    assert names == "v: f32[2] = [3.0, 0.1]\nk: f32 = 2.0\nw: f32[2] = [6.0, 0.2]"
    assert re.findall(r"\((\d+)\)", where) == ["19", "15", "9"]
    assert (values, kind, field, args) == ("(6.0, 4.0, 30.0)", "f32[2]", "[0. 2. 4. 0.]", "k: f32 = 2.0")
    assert " 15  ->\t        x[i] = scaled(v, k)" in listed and other == "[0 0]"


def test_expressions_have_the_kernels_types(session):
    _, replies = session("p other[0] + ti.u8(200) + ti.u8(100); whatis 1 / other[0]; k * 2")
    assert replies[1:4] == ["44", "f32", "4.0"]


def test_bad_commands_leave_the_launch_as_it_was(session):
    typed = "p total; p x[9]; p 1 +; p k=1; b 3; b a b; up; clear 7; until x; other[0] = 1; z = 1; p ti.random(); c"
    status, (_, *replies, end) = session(typed)
    assert all(reply.startswith("*** ") for reply in replies), replies
    assert status == 0 and end == "result 12.0 [0. 2. 4. 6.]"


def test_going_back_undoes_stores_and_assignments_last(session):
    _, replies = session("iteration 3; iteration 1; p x; total = 100; c")
    assert replies[3] == "[0. 0. 0. 0.]" and replies[-1] == "result 112.0 [0. 2. 4. 6.]"
    assert session("iteration 3; iteration 1; p x", "x[i] += 1")[1][3] == "[1. 0. 0. 0.]"


def test_post_mortem(session):
    status, replies = session("c; p i, v; c", "total += scaled(v, 1) + x[i + 1] * 0 if i == 3 else 0")
    assert "out-of-bounds" in replies[1] and stops(replies) == ["12", "16 3"]
    assert replies[2] == "(3, [3.0, 0.1])" and status == 1


def test_going_back_from_a_post_mortem(session):
    assert stops(session("c; iteration 1", "x[i + i // 3] = 1")[1]) == ["12", "16 3", "14 1"]


def test_a_race_stops_once(session):
    status, replies = session("c; c", "other[0] = ti.u8(i)")
    assert "race:" in replies[1] and stops(replies) == ["12", "16 1"]
    assert status == 0 and replies[-1].startswith("result 12.0")


def test_a_breakpoint_stops_on_every_backend(engine, monkeypatch, capsys):
    x, loss = ti.field(float, 3, needs_grad=True), ti.field(float, (), needs_grad=True)

    @ti.kernel
    def run():
        for i in x:
            if i > 0:
                breakpoint()
            loss[None] += x[i] ** 2

    x.fill(3)
    monkeypatch.setattr(sys, "stdin", io.StringIO("p loss[None]\nclear\nc\n"))
    with ti.ad.Tape(loss):
        run()
    assert "(taijax) 9.0" in capsys.readouterr().out
    assert loss[None] == 27 and x.grad[2] == 6


def test_a_breakpoint_that_cannot_stop(monkeypatch):
    x = ti.field(float, 3)

    @ti.kernel
    def run():
        breakpoint()
        x[0] = 1

    with pytest.raises(ti.TaichiRuntimeError, match=r"breakpoint.*functional"):
        ti.functional(run)()
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    with pytest.raises(bdb.BdbQuit):
        run()
    assert x[0] == 0


def test_in_a_real_terminal(script):
    file = script(SCRIPT.format("breakpoint()"))
    ours, theirs = os.openpty()
    process = subprocess.Popen([sys.executable, "-m", "taijax", "run", file], stdin=theirs, stdout=theirs)
    terminal = fdspawn(ours, encoding="utf-8", timeout=60)
    for typed, shown in [(None, "iteration i = 0"), ("condition 1 i == 3", "if i == 3"), ("c", "iteration i = 3")]:
        if typed:
            terminal.sendline(typed)
        terminal.expect_exact("(taijax) ")
        assert shown in terminal.before
    terminal.sendline("p x[i]")
    terminal.expect(r"6\.0\s+\(taijax\) ")
    terminal.send("\x1b[A\r")  # The up arrow brings back the last command.
    terminal.expect(r"p x\[i\]\s+6\.0\s+\(taijax\) ")
    terminal.sendline("c")
    terminal.expect_exact("result 12.0")
    assert process.wait() == 0
    os.close(theirs)
    terminal.close()
