"""Fields that are split among devices. JAX fixes its devices when it starts, so most of this is in other processes."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import spread_cases
from support import start

import taijax as ti

HERE = Path(__file__).parent
ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(HERE.parent)}


@contextlib.contextmanager
def running(script, *arguments):
    command, pipes = [sys.executable, HERE / script, *map(str, arguments)], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipes, stderr=pipes, text=True, env=os.environ | ENVIRONMENT) as process:
        try:
            yield process
        finally:
            process.kill()


def test_on_eight_devices():
    """One test, so that the cases share one process however the suite is divided."""
    with running("spread_cases.py") as process:
        printed, errors = process.communicate(timeout=240)
    tracebacks = dict(map(json.loads, printed.splitlines()))
    failures = [f"{name}:\n{traceback}" for name, traceback in tracebacks.items() if traceback]
    assert not failures, "\n".join(failures)
    assert list(tracebacks) == list(spread_cases.CASES), errors


def test_two_processes_each_see_the_whole_answer():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with running("spread_process.py", port, 0) as first, running("spread_process.py", port, 1) as second:
        outputs = [process.communicate(timeout=120) for process in (first, second)]
    assert [first.returncode, second.returncode] == [0, 0], outputs
    for printed, _ in outputs:
        *messages, found = [line for line in printed.splitlines() if line.startswith(("large", "{"))]
        assert messages == ["large 7", "large 9"]
        assert json.loads(found) == {
            "agrees": True,
            "result": 4,
            "out": [109, 108, 170, 106, 105, 104, 103, 102, 101, 100],
            "elements": [0, 70, 9, 108],
            "blocks": 2,
            "after a fault": [1] * 10,
        }


@pytest.mark.parametrize("form", ["ref", "numpy", "jax", "jax-accelerator"])
def test_a_split_changes_nothing_on_one_device(form):
    start(form, split_threshold=0)
    x, y = ti.field(int, (2, 3), split=1), ti.ndarray(int, (2, 3), split=False)
    x.fill(4)
    y.copy_from(x)
    np.testing.assert_array_equal(y.to_numpy(), np.full((2, 3), 4))


@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
@pytest.mark.parametrize(
    ("shape", "split", "cause"),
    [((2, 3), 2, "names no axis"), ((), 0, "names no axis"), (4, True, "an axis, or False"), (4, "i", "or False")],
)
def test_a_bad_split_is_refused(make, shape, split, cause):
    start("ref")
    with pytest.raises(ValueError, match=cause):
        make(int, shape, split=split)


def test_a_bad_threshold_is_refused():
    with pytest.raises(ValueError, match="split_threshold must be an integer from 0"):
        ti.init(split_threshold=-1)
