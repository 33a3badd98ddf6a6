"""`taijax fuzz`, and the toy backend of the docs."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from support import load

import taijax as ti
from taijax.cli import main
from taijax.oracle import programs
from taijax.oracle.fuzzing import Fuzzer
from taijax.runtime import options

PAGE = (Path(__file__).parents[1] / "docs" / "backends.md").read_text()


def blocks(language):
    return [block.split("```")[0] for block in PAGE.split(f"```{language}\n")[1:]]


@pytest.fixture
def toy(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(*blocks("python"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


@settings(max_examples=5 * settings().max_examples)
@given(programs())
def test_generated_programs_are_well_typed_and_defined(source):
    load(source.replace("import taichi", "import taijax").replace("ti.init(", "ti.init(backend='ref', "))


def test_the_engines_agree_with_the_interpreter():
    outcome = Fuzzer("taijax", "cpu", seed=1, without=(), timeout=120).run(count=60, jobs=1, most_shrunk=0)
    assert ([group.shortest.script() for group in outcome.groups], outcome.not_run) == ([], [])
    assert outcome.checked > 0.9 * outcome.written


def test_the_suite_finds_the_toys_fault(toy, capsys):
    assert main(shlex.split(blocks("sh")[0].splitlines()[0])[1:]) == 1
    assert "operations.division[floordiv-i32-run-time] failed" in capsys.readouterr().out


def test_the_fuzzer_shrinks_it_to_a_script_that_fails_alone(toy, capsys):
    command = shlex.split(blocks("sh")[0].splitlines()[1])[1:]
    assert main([*command, "--out", str(toy / "found")]) == 1
    first = capsys.readouterr().out
    script = min((toy / "found").iterdir(), key=lambda file: file.stat().st_size)
    assert "//" in (text := script.read_text()) and text.count("\n") <= 15
    for backend, status in ("toy:Toy", 1), ("ref", 0):
        done = subprocess.run(
            [sys.executable, script], env=os.environ | {"TAIJAX_BACKEND": backend}, capture_output=True
        )
        assert (done.returncode, b"AssertionError" in done.stderr) == (status, bool(status))
    assert (main([*command, "--jobs", "1"]), capsys.readouterr().out) == (1, first)


def test_an_entry_point_names_a_backend(toy):
    (info := toy / "toy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[taijax.backends]\ntoy = toy:Toy\n")
    assert options.plugged_in() == {"toy": "toy:Toy"}
    ti.init(backend="toy")

    @ti.kernel
    def half(a: int) -> int:
        return a // 2

    assert half(-7) == -3


def test_an_unknown_feature_is_named(capsys):
    assert (main(["fuzz", "--without", "colour"]), "no feature 'colour'" in capsys.readouterr().err) == (2, True)
