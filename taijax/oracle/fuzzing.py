"""`taijax fuzz`."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from taijax.oracle.checker import DEFAULT_BUDGET
from taijax.oracle.diffing import WATCHER, report_on
from taijax.oracle.generator import generate
from taijax.oracle.grouping import Failure, Group
from taijax.oracle.report import CouldNotRun, Report
from taijax.oracle.shrinking import shrunk
from taijax.oracle.target import Target
from taijax.oracle.watching import Job
from taijax.oracle.workers import Crew, Died, Worker, show_progress

_SCHEDULES = (None, "tiles", "whole", "lane")


@dataclass
class Outcome:
    programs: int = 0
    written: int = 0
    checked: int = 0
    not_run: list[str] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)


class Fuzzer:
    """Program `k` depends only on the seed and on `k`."""

    def __init__(self, against: str, arch: str, seed: int, without: Collection[str], timeout: float) -> None:
        self.seed, self.timeout = seed, timeout
        names = ["numpy", "jax"] if against == "taijax" else [against]
        self.targets = [Target.named(name, "cpu" if name == "numpy" else arch) for name in names]
        self.without = {*without, *([] if self.targets[0].backend else ["optional gradients"])}

    def sources(self, number: int) -> Iterator[str]:
        """For each target. Those for taijax choose their own backend, and take turns with its schedules."""
        source = generate(Random(f"{self.seed} {number}"), self.without)
        for target in self.targets:
            schedule = _SCHEDULES[number % len(_SCHEDULES)] if target.backend in ("jax", "numpy") else None
            chosen = {"backend": target.backend, "schedule": schedule}
            options = "".join(f"{name}={value!r}, " for name, value in chosen.items() if value)
            yield source.replace("import taichi", f"import {target.module}").replace("ti.init(", f"ti.init({options}")

    def report(self, worker: Worker, source: str, is_strict: bool = False) -> Report:
        def run(journal: Path) -> str:
            try:
                worker.ask(str(journal))
            except Died as death:
                return str(death)
            return ""

        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "program.py")
            script.write_text(source, encoding="utf-8")
            target = next((x for x in self.targets if f"backend={x.backend!r}" in source), self.targets[0])
            return report_on(Job(str(script), [], target, None, DEFAULT_BUDGET, is_strict), run)

    def trial(self, worker: Worker, number: int) -> list[tuple[str, Report | CouldNotRun]]:
        trials: list[tuple[str, Report | CouldNotRun]] = []
        for source in self.sources(number):
            try:
                trials.append((source, report := self.report(worker, source)))
                if report.findings:  # It may have damaged the process.
                    worker.stop()
            except CouldNotRun as error:
                trials.append((source, error))
        return trials

    def shrink(self, worker: Worker, failure: Failure) -> Failure:
        best = [failure]

        def still_fails(source: str) -> bool:
            """A cut may have made the program undefined, or a loop endless."""
            try:
                (finding,) = self.report(worker, source, is_strict=True).findings
            except (CouldNotRun, ValueError):
                return False
            if is_same := (candidate := Failure(failure.number, source, finding)).symptom == failure.symptom:
                best.append(candidate)
            return is_same

        shrunk(failure.source, still_fails)
        return best[-1]

    def run(self, count: int, jobs: int, most_shrunk: int) -> Outcome:
        outcome, failures = Outcome(), list[Failure]()
        environment = Target("taijax", None, "cpu").environment() | {"TI_OFFLINE_CACHE": "0", "QD_OFFLINE_CACHE": "0"}
        with Crew(jobs, lambda: Worker(WATCHER, environment, self.timeout)) as crew:
            for number, trials in enumerate(crew.map(self.trial, range(count))):
                outcome.programs += 1
                for source, report in trials:
                    if isinstance(report, CouldNotRun):
                        outcome.not_run.append(f"program {number}: {report}")
                        continue
                    outcome.written += sum(tally.written for tally in report.kernels.values())
                    outcome.checked += sum(tally.checked for tally in report.kernels.values())
                    failures += [Failure(number, source, finding) for finding in report.findings[:1]]
                if len(outcome.not_run) == len(trials) * outcome.programs and outcome.programs == min(count, 10):
                    raise CouldNotRun(outcome.not_run[0])
                show_progress(f"programs, {len(failures)} failed", number + 1, count)
            outcome.groups = self.grouped(crew, failures, most_shrunk)
        return outcome

    def grouped(self, crew: Crew, failures: list[Failure], most_shrunk: int) -> list[Group]:
        """The shortest go first, in batches of a fixed size, so that the number of jobs changes nothing."""
        groups: list[Group] = []
        waiting, total = sorted(failures, key=lambda failure: len(failure.source)), len(failures)

        def place(failure: Failure, is_shrunk: bool) -> bool:
            return any(group.takes(failure, is_shrunk) for group in groups)

        while waiting:
            batch, waiting = waiting[:2], waiting[2:]
            for failure in crew.map(self.shrink, batch) if most_shrunk > 0 else batch:
                if not place(failure, is_shrunk=most_shrunk > 0):
                    groups.append(Group(failure))
            most_shrunk -= len(batch)
            waiting = [failure for failure in waiting if not place(failure, is_shrunk=False)]
            show_progress(f"failures sorted into {len(groups)} groups", total - len(waiting), total)
        return groups
