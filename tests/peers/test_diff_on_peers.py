"""`taijax diff` on real Taichi and Quadrants."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from taijax.oracle import diff

REPORTED = sorted(Path(__file__).with_name("reported").glob("*.py"))
EXAMPLES = Path(importlib.util.find_spec("taichi").origin).with_name("examples")

MANY_KINDS = """
import numpy as np
import taichi as ti
from taichi.math import vec2

ti.init(arch=ti.gpu, default_fp=ti.f64)
GRAVITY = vec2(0, -1)


@ti.dataclass
class Ball:
    at: vec2
    mass: float

    @ti.func
    def fall(self, dt):
        self.at += dt * GRAVITY


def twice(x):
    return ti.cast(2 * x, ti.i32)


@ti.real_func
def gcd(a: int, b: int) -> int:
    if b == 0:
        return a
    return gcd(b, a % b)


@ti.data_oriented
class World:
    def __init__(self):
        self.balls = Ball.field(shape=5)
        self.counts = [ti.field(int, 5, offset=-2), ti.field(int, 5)]

    @ti.func
    def weight(self, i):
        return self.balls[i].mass + twice(i)

    @ti.kernel
    def step(self, dt: float, push: vec2, out: ti.types.ndarray(vec2, 1), host: ti.types.ndarray()) -> vec2:
        for i in self.balls:
            self.balls[i].fall(dt)
            self.counts[0][i - 2] = gcd(i + 4, 6)
            out[i] = self.balls[i].at + push * self.weight(i)
            host[i] = ti.random() < 2
        return out[4]


@ti.kernel
def energy():
    for i in x:
        loss[None] += x[i] * ti.sin(x[i])


World().step(0.1, vec2(1, 2), ti.ndarray(vec2, 5), np.zeros(5, np.int32))
x, loss = ti.field(float, 2, needs_grad=True, needs_dual=True), ti.field(float, (), needs_grad=True, needs_dual=True)
x.fill(0.3)
with ti.ad.Tape(loss):
    energy()
with ti.ad.FwdMode(loss=loss, param=x, seed=[1, 2]):
    energy()
assert abs(x.grad[0] - np.sin(0.3) - 0.3 * np.cos(0.3)) < 1e-9
"""


def fails_on_taichi(file):
    environment = os.environ | {"TI_SKIP_VERSION_CHECK": "ON", "TI_OFFLINE_CACHE": "0"}
    return subprocess.run([sys.executable, file], env=environment, capture_output=True).returncode != 0


@pytest.mark.parametrize("file", REPORTED, ids=lambda file: file.stem)
def test_a_program_is_flagged_just_if_taichi_gets_it_wrong(file):
    is_wrong, report = fails_on_taichi(file), diff(file, "taichi")
    assert (bool(report.fault), len(report.findings)) == (is_wrong, is_wrong), report


@pytest.mark.parametrize("name", ["mpm88", "stable_fluid", "nbody", "pbf2d"])
def test_no_false_alarm_on_a_full_size_example(name):
    report = diff(EXAMPLES / "simulation" / f"{name}.py", "taichi", frames=2)
    assert not report.findings and all(tally.checked for tally in report.kernels.values()), report


@pytest.mark.parametrize("peer", ["taichi", "quadrants"])
def test_every_kind_of_object_has_a_counterpart(peer, tmp_path):
    (tmp_path / "many.py").write_text(MANY_KINDS)
    report = diff(tmp_path / "many.py", peer)
    assert not report.findings and {"step", "energy", "energy.grad", "energy.dual"} <= report.kernels.keys(), report
    assert all(0 < tally.checked == tally.written for tally in report.kernels.values()), report


OVERWRITES = """
import taichi as ti

ti.init()
x, y, loss = (ti.field(float, (), needs_grad=True) for _ in range(3))


@ti.kernel
def run():
    y[None] = 2 * x[None]
    loss[None] = y[None] ** 2
    y[None] = 0


x[None] = 3
with ti.ad.Tape(loss):
    run()
"""


def test_a_gradient_that_the_spec_leaves_open_is_no_finding(tmp_path):
    (tmp_path / "overwrites.py").write_text(OVERWRITES)
    report = diff(tmp_path / "overwrites.py", "taichi")
    assert not report.findings and "overwrites what it reads" in str(report), report


@pytest.mark.parametrize("file", sorted(Path(__file__).with_name("found").glob("*.py")), ids=lambda file: file.stem)
def test_what_the_fuzzer_found_fails_on_taichi_alone(file):
    assert fails_on_taichi(file) and file.read_text().count("\n") <= 25
    assert subprocess.run([sys.executable, "-m", "taijax", "run", file]).returncode == 0
