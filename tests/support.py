"""Helpers that several test files share."""

import contextlib
import itertools
import linecache
import re
from unittest import mock

import taijax as ti
from taijax.jax_backend import host, schedule, sharing, xla_backend
from taijax.jax_backend.host import team
from taijax.jax_backend.xla_cpu import splitting
from taijax.sparse import housing

ENGINES = ["ref", "numpy", "jax"]
FORMS = ["ref", "numpy", "numpy-tiles", "jax-whole", "jax-tiles", "jax-lane", "jax-team", "jax-accelerator"]

_serial_numbers = itertools.count()
patches = contextlib.ExitStack()
"""Those of the current form."""


def start(form, **options):
    backend, _, forced = form.partition("-")
    patches.close()
    if forced == "team":  # Three threads share every loop that they can, however small.
        patches.enter_context(mock.patch.multiple(sharing, _WORTH_A_TEAM=0, _WORTH_SHARING=0, _MERGING=1e-15))
        patches.enter_context(mock.patch.multiple(schedule, _STRAIGHT_LANES=4, _SHORTEST_ROW=4, _LIGHT_LANES=4))
        patches.enter_context(mock.patch.object(team.Pace, "wants_team", lambda _: True))
        patches.enter_context(mock.patch.object(host, "WORTH_BORROWING", 1))
        ti.init(backend=backend, **{"cpu_max_num_threads": 3, **options})
    elif forced == "accelerator":
        ti.init(backend=backend, **{"devices": 1, **options})
    else:
        ti.init(backend=backend, **{"schedule": forced or None, **options})


def trimming_every_loop():
    return mock.patch.object(schedule, "_WORTH_TRIMMING", 1)


def splitting_every_stage():
    return mock.patch.multiple(splitting, _LONGEST_STAGE=60, _PIECE=40)


def paging_everything():
    """Every sparse array that can be is cut into pages, and pools start with one."""
    return mock.patch.multiple(
        housing, MOST_WHOLE_CELLS=4, MOST_WHOLE_FLAGS=4, FIRST_POOL_SCALARS=1, _FEWEST_PAGES=2, _HALVINGS=2
    )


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


def hlo(program):
    return program.compiled.loaded.get_hlo_text()


def copies(program):
    """How many times a compiled program copies a plane that it writes."""
    lengths = "|".join(str(program.layouts[k].length) for k in program.written)
    return len(re.findall(rf"= \w+\[(?:{lengths})\]\S* copy\(", hlo(program)))
