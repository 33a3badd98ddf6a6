"""Helpers that several test files share."""

import contextlib
import itertools
import linecache
import re
from unittest import mock

import taijax as ti
from taijax.jax_backend import schedule, xla_backend
from taijax.jax_backend.xla_cpu import splitting
from taijax.runtime import program

ENGINES = ["ref", "numpy", "jax"]
FORMS = ["ref", "numpy", "numpy-tiles", "jax-whole", "jax-tiles", "jax-lane", "jax-accelerator"]

_serial_numbers = itertools.count()


def start(form, **options):
    backend, _, forced = form.partition("-")
    if forced == "accelerator":
        with mock.patch.object(program, "_xla_backend", lambda *args, make=program._xla_backend: make(*args[:2], False)):
            ti.init(backend=backend, **options)
    else:
        ti.init(backend=backend, schedule=forced or None, **options)


def trimming_every_loop():
    return mock.patch.object(schedule, "_WORTH_TRIMMING", 1)


def splitting_every_stage():
    return mock.patch.multiple(splitting, _LONGEST_STAGE=60, _PIECE=40)


def load(source, **names):
    """Run source text as a notebook would, and give the names that it defines."""
    file = f"<cell {next(_serial_numbers)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    scope = {"ti": ti, "__name__": "cell", **names}
    exec(compile(source, file, "exec"), scope)
    return scope


@contextlib.contextmanager
def executables():
    """Collects the XLA programs that are compiled meanwhile."""
    made, original = [], xla_backend.Executable.__init__

    def record(self, *args):
        original(self, *args)
        made.append(self)

    with mock.patch.object(xla_backend.Executable, "__init__", record):
        yield made


def copies(executable, size):
    """How many times the compiled program copies a flat array of this size."""
    return len(re.findall(rf"= \w+\[{size}\]\S* copy\(", executable.compiled.as_text()))
