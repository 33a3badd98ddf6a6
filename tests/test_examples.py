"""The examples that optimise through a simulation, run as a user runs them but for fewer iterations."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path):
    """Runs an example, checks that it drew its picture, and gives what it printed."""

    def run(name, iterations):
        output = tmp_path / "plot.png"
        command = [sys.executable, EXAMPLES / f"{name}.py", "--iterations", str(iterations), "--output", output]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        with Image.open(output) as picture:
            assert picture.format == "PNG"
            assert picture.convert("L").getextrema() == (0, 255)
        return done.stdout

    return run


def losses(printed, method=""):
    return [float(loss) for loss in re.findall(rf"^{method} ?iteration +\d+ +loss (\S+)", printed, re.MULTILINE)]


def test_the_ball_lands_nearer_its_target(run):
    first, *_, last = losses(run("reach_target", 6))
    assert last < first / 10


def test_the_creature_starts_to_walk(run):
    first, *_, last = losses(run("neural_controller", 40))
    assert last < 0.9 * first


def test_newton_finds_the_parameters_sooner_than_gradient_descent(run):
    printed = run("newton_fit", 8)
    newton, descent = losses(printed, "Newton"), losses(printed, "gradient descent")
    assert newton[-1] < descent[-1] < descent[0]
    assert newton[-1] < newton[0] / 100
    estimates = re.findall(r"(\S+) \+- (\S+) \(truly (\S+)\)", printed)
    assert len(estimates) == 3
    for value, error, truth in estimates:
        assert abs(float(value) - float(truth)) < 3 * float(error) < 0.1 * float(truth)
