"""The benchmark harness, with taijax's own engines for peers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
SUITE = """
import os
import numpy as np

def sized(ti, n):
    assert n in (4, 47, 100)
    return lambda: np.ones(n << 17), lambda: np.array([n])

def differing(ti, n):
    return lambda: None, lambda: np.array([len(os.environ["TAIJAX_BACKEND"])])

def unported(ti, n):
    assert os.environ["TAIJAX_BACKEND"] == "numpy"
    return sized(ti, n)

WORKLOADS = {build.__name__: (build, {"small": 4, "large": 100}) for build in (sized, differing, unported)}
"""


def script(name, *arguments):
    return subprocess.run([sys.executable, BENCHMARKS / name, *arguments], capture_output=True, text=True)


@pytest.fixture
def compare(tmp_path):
    suite, rows = tmp_path / "suite.py", tmp_path / "rows.json"
    suite.write_text(SUITE)

    def run(arguments):
        common = ["--suite", suite, "--json", rows, "--seconds", "0", "--subject", "taijax:numpy"]
        return script("compare.py", *common, "--peer", "taijax:ref", *arguments.split()), json.loads(rows.read_text())

    return run


def test_rows_are_measured_saved_and_drawn(compare, tmp_path):
    done, (row,) = compare("sized --size awkward --warm")
    assert done.returncode == 0, done.stderr
    assert "geometric mean, awkward" in done.stdout
    assert row["speedup"] == row["peers"]["taijax:ref"]["steady"] / row["ours"]["steady"]
    assert row["ours"]["warm"] > 0
    assert row["ours"]["megabytes"] == pytest.approx(47, abs=10)

    script("plot.py", tmp_path / "rows.json", "--out", tmp_path / "speed.svg").check_returncode()
    assert "sized" in (tmp_path / "speed.svg").read_text()


def test_a_wrong_answer_or_no_peer_fails(compare):
    done, rows = compare("differing unported --size small")
    assert done.returncode == 1
    assert [row["failure"] for row in rows] == ["the answer differs from taijax:ref's", "no peer ran"]


def test_a_peer_that_cannot_run_is_reported_and_left_out(compare):
    done, (row,) = compare("unported --size small --peer taijax:numpy")
    assert done.returncode == 0
    assert "taijax:ref: AssertionError" in done.stderr
    assert list(row["peers"]) == ["taijax:numpy"]


def test_a_port_agrees_with_its_workload():
    done = script("compare.py", "jacobi", "--peer", "jax", "--size", "small", "--seconds", "0")
    assert done.returncode == 0, done.stdout + done.stderr
