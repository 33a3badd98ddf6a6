"""`taijax fuzz`."""

from __future__ import annotations

import math
import re
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import NamedTuple

from taijax.oracle.checker import DEFAULT_BUDGET
from taijax.oracle.diffing import WATCHER, report_on
from taijax.oracle.generator import generate
from taijax.oracle.report import CouldNotRun, Finding, Report
from taijax.oracle.shrinking import features, shrunk
from taijax.oracle.target import Target
from taijax.oracle.watching import Job
from taijax.oracle.workers import Crew, Died, Worker, show_progress

_SCHEDULES = (None, "tiles", "whole", "lane")
_ENOUGH_ALIKE = 2  # Once so many have shrunk to one group, a program with all of its features counts as another.


class Failure(NamedTuple):
    number: int
    source: str
    finding: Finding

    @property
    def symptom(self) -> str:
        """What must stay the same while it shrinks."""
        return "" if self.finding.kind == "difference" else re.sub(r"\d+", "", self.finding.cause)


@dataclass
class Group:
    """Failures that are probably one fault."""

    shortest: Failure
    numbers: list[int] = field(default_factory=list)

    def takes(self, failure: Failure, is_shrunk: bool) -> bool:
        if failure.symptom != self.shortest.symptom:
            return False
        own, other = features(self.shortest.source), features(failure.source)
        if self.shortest.finding.kind == "error":
            return True
        return own == other if is_shrunk else bool(own) and own <= other and len(self.numbers) >= _ENOUGH_ALIKE

    def script(self) -> str:
        """It fails by itself, on the implementation that is at fault."""
        source, finding = self.shortest.source, self.shortest.finding
        cause = f"# {finding.cause}\n"
        if finding.kind != "difference":
            return source + cause
        low, high = finding.allowed
        if finding.place:
            is_array = re.search(rf"^{finding.place} = np\.", source, re.MULTILINE)
            found = f"{finding.place}{'' if is_array else '.to_numpy()'}[{', '.join(map(str, finding.index)) or '()'}]"
        else:
            source, found = source.replace("\nkernel(", "\nresult = kernel("), "result"
        test = f"{found} == {low}" if low == high else f"{low:.9g} <= {found} <= {high:.9g}"
        return source + (f"assert {test}  # It is {finding.found:.20g}.\n" if math.isfinite(low + high) else cause)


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
            schedule = target.backend in ("jax", "numpy") and _SCHEDULES[number % len(_SCHEDULES)]
            options = f"backend={target.backend!r}, " * bool(target.backend) + f"schedule={schedule!r}, " * bool(
                schedule
            )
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
                trials.append((source, self.report(worker, source)))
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
            if group := next((group for group in groups if group.takes(failure, is_shrunk)), None):
                group.numbers.append(failure.number)
                if len(failure.source) < len(group.shortest.source):
                    group.shortest = failure
            return group is not None

        while waiting:
            batch, waiting = waiting[:2], waiting[2:]
            for failure in crew.map(self.shrink, batch) if most_shrunk > 0 else batch:
                if not place(failure, is_shrunk=most_shrunk > 0):
                    groups.append(Group(failure, [failure.number]))
            most_shrunk -= len(batch)
            waiting = [failure for failure in waiting if not place(failure, is_shrunk=False)]
            show_progress(f"failures sorted into {len(groups)} groups", total - len(waiting), total)
        return groups
