"""The process in which a program runs under a checker. It keeps a journal, since it may die at any launch."""

from __future__ import annotations

import contextlib
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import taijax as ti
from taijax import scripts
from taijax.oracle.case_runner import serve
from taijax.oracle.checker import Attempt, Checker, Parted
from taijax.oracle.forks import Fork
from taijax.oracle.report import CouldNotRun, Finding, Report
from taijax.oracle.target import Target
from taijax.runtime import program
from taijax.runtime.options import BACKENDS


@dataclass(frozen=True)
class Job:
    script: str
    arguments: list[str]
    target: Target
    frames: int | None
    budget: float
    is_strict: bool = False
    """A launch is made only if it can be replayed whole, and has a meaning."""


@dataclass
class Journal:
    """It starts as a job in a file, which the process that does the job keeps up to date."""

    job: Job
    report: Report
    crash: Finding | None = None
    """What to report if the process dies now."""
    is_finished: bool = False
    failure: str = ""

    def save(self, file: Path) -> None:
        file.write_bytes(pickle.dumps(self))

    @staticmethod
    def load(file: Path) -> Journal:
        journal: Journal = pickle.loads(file.read_bytes())
        return journal


def watch(name: str) -> None:
    file = Path(name)
    journal = Journal.load(file)
    job = journal.job

    def note(crash: Finding | None, attempt: Attempt | None) -> None:
        if job.is_strict and not (attempt and crash and not attempt.replay.is_sample):
            raise CouldNotRun("a launch cannot be replayed whole")
        journal.crash = crash
        journal.save(file)

    checker = Checker(journal.report, job.budget, note, can_screen=job.target.backend not in BACKENDS)
    try:
        with contextlib.ExitStack() as patches:
            if job.target.backend:
                _install_in_taijax(patches, job.target.arch, checker)
            else:
                Fork(job.target.module, job.target.arch, checker).install(patches, is_headless=job.frames is not None)
            scripts.run(job.script, job.arguments, job.frames)
    except Parted:
        pass
    except CouldNotRun as error:
        journal.failure = str(error)
    except SystemExit as exiting:
        journal.failure = f"the script exited with {exiting.code!r}" if exiting.code else ""
    except Exception as error:  # The script's own.
        journal.failure = "the script raised an error\n" + scripts.explained(error, job.script)
    journal.is_finished = True
    journal.save(file)
    with contextlib.suppress(ti.TaichiRuntimeError):  # A fault that is still pending has been seen by the checker.
        ti.reset()


def _install_in_taijax(patches: contextlib.ExitStack, arch: str, checker: Checker) -> None:
    if not isinstance(getattr(ti, arch, None), ti.Arch | list):
        raise CouldNotRun(f"taijax has no arch {arch!r}")

    def init(_: Any = None, /, *args: Any, **options: Any) -> None:
        options.pop("arch", None)
        options.update(enable_fallback=False)
        program.init(getattr(ti, arch), *args, **options)

    ti.alias()
    patches.enter_context(mock.patch.object(ti, "init", init))
    patches.enter_context(mock.patch.object(program, "observers", [checker]))


def main() -> None:
    """Does the job in one file, or in each file that it is sent."""
    if sys.argv[1:]:
        watch(sys.argv[1])
    else:
        serve(watch)
