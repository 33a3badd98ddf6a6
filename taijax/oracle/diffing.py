"""`taijax diff`."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from taijax.oracle.checker import DEFAULT_BUDGET
from taijax.oracle.report import CouldNotRun, Report
from taijax.oracle.target import Target
from taijax.oracle.watching import Job, Journal
from taijax.oracle.workers import ending

WATCHER = (sys.executable, "-c", "from taijax.oracle.watching import main; main()")


def diff(
    script: str | os.PathLike[str],
    against: str = "taijax",
    *,
    arguments: Sequence[str] = (),
    frames: int | None = None,
    arch: str = "cpu",
    budget: float = DEFAULT_BUDGET,
    timeout: float | None = None,
) -> Report:
    """Run a script once, in a process of its own, and replay its launches on the interpreter.

        report = diff("simulation.py", against="taichi", frames=2)
        assert not report.findings, report

    `against` is a backend of taijax, or Taichi or a fork of it. `budget` is the statements to replay of one launch.
    It raises `CouldNotRun` if the script fails for another reason than a finding, or launches no kernel.
    """
    if not Path(script).is_file():
        raise CouldNotRun(f"there is no file {os.fspath(script)!r}")
    job = Job(os.fspath(script), list(arguments), Target.named(against, arch), frames, budget)

    def run(journal: Path) -> str:
        try:
            return ending(subprocess.run([*WATCHER, journal], env=job.target.environment(), timeout=timeout).returncode)
        except subprocess.TimeoutExpired:
            raise CouldNotRun(f"the script did not finish in {timeout} s") from None

    return report_on(job, run)


def report_on(job: Job, run: Callable[[Path], str]) -> Report:
    """`run` has a process do the job in a file, and says how that ended."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "journal")
        Journal(job, Report(str(job.target))).save(file)
        end = run(file)
        journal = Journal.load(file)
    report = journal.report
    if not journal.is_finished and journal.crash:
        report.findings.append(replace(journal.crash, cause=f"in or after this launch, {end}"))
    if not report.fault:
        report.early_end = journal.failure if journal.is_finished else end
    if report.findings:
        return report
    if report.early_end:
        raise CouldNotRun(report.early_end)
    if not any(tally.replayed for tally in report.kernels.values()):
        reasons = [f"{name}: {reason}" for name, tally in report.kernels.items() for reason in tally.reasons]
        raise CouldNotRun("\n".join(reasons) or "the script launched no kernel")
    return report
