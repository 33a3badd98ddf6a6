import os
import sys
import textwrap
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from support import ENGINES, FORMS, patches, start

import taijax as ti
from taijax import cli
from taijax.debugging import commands, debugger
from taijax.runtime import pools, program

os.environ.pop("TAIJAX_BACKEND", None)
os.environ.pop("TAIJAX_DEVICES", None)
os.environ["TI_OFFLINE_CACHE"] = "0"

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=12, derandomize=True, **_common)
settings.register_profile("sweep", max_examples=300, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def _fresh_program():
    yield
    with patches:
        ti.reset()


@pytest.fixture(autouse=True)
def _fresh_debugger(monkeypatch):
    fresh = debugger.Debugger()
    for module in debugger, commands:
        monkeypatch.setattr(module, "debugger", fresh)


@pytest.fixture(autouse=True)
def _tight_pools(monkeypatch):
    """So that small launches are undone and run again, as large ones are."""
    monkeypatch.setattr(pools, "MOST_SET_ASIDE", 0)


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `taijax check`, `debug` or `ir` in this process, and gives the exit status and all that was printed."""

    def run(*words):
        with mock.patch.dict(os.environ), mock.patch.object(program, "observers", []):
            status = cli.main(list(map(str, words)))
        ti.reset()
        return status, "".join(capsys.readouterr())

    monkeypatch.setitem(sys.modules, "taichi", ti)
    monkeypatch.setattr(commands, "alias", lambda: None)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return run


@pytest.fixture
def script(tmp_path):
    """Writes a script after its imports, so that its own first line is line 3."""

    def write(text):
        file = tmp_path / "script.py"
        file.write_text("import taichi as ti\n" + textwrap.dedent(text), encoding="utf-8")
        return file

    return write


@pytest.fixture(params=ENGINES)
def engine(request):
    """Runs a test on the interpreter and on both engines of the vectoriser."""
    start(request.param)
    return request.param


@pytest.fixture(params=FORMS)
def form(request):
    """Runs a test on each engine, and on JAX under each schedule and as it would on an accelerator."""
    start(request.param)
    return request.param
