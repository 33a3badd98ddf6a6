"""`taijax conform`."""

from __future__ import annotations

import json
import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from taijax.oracle import case_runner
from taijax.oracle.report import CouldNotRun
from taijax.oracle.target import Target
from taijax.oracle.workers import Crew, Died, Worker, show_progress

_IN_A_WHEEL = Path(__file__).with_name("conformance")
SUITE = _IN_A_WHEEL if _IN_A_WHEEL.is_dir() else Path(__file__).parents[2] / "conformance"

_OUTCOMES = ("passed", "failed", "crashed", "hung")
_LEAST_START_UP = 60  # seconds


@dataclass(frozen=True)
class Result:
    name: str
    rules: list[str]
    source: str
    outcome: str
    detail: str
    seconds: float
    is_expected_to_fail: bool

    @property
    def is_surprise(self) -> bool:
        return (self.outcome == "passed") == self.is_expected_to_fail


def _matches(pattern: str, case: dict[str, Any]) -> bool:
    """A case's name, with or without its parameters, or one of its rules. Only `*` is special."""
    regex = re.compile(".*".join(map(re.escape, pattern.split("*"))))
    return any(map(regex.fullmatch, [case["name"], case["name"].partition("[")[0], *case["rules"]]))


def expected_failures(file: Path) -> list[str]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise CouldNotRun(f"{file} cannot be read: {error}") from None
    return [pattern for line in lines if (pattern := line.partition("#")[0].strip())]


def conform(
    target: Target,
    python: str,
    *,
    only: Sequence[str] = (),
    expected: Sequence[str] = (),
    jobs: int = 1,
    timeout: float = 60,
    stops_early: bool = False,
    folder: Path = SUITE / "cases",
) -> list[Result]:
    command = [python, case_runner.__file__, target.module, target.arch]
    listing = {"list": sorted(map(str, folder.glob("*.py")))}

    def started(worker: Worker) -> Any:
        """Start-up does not count against a case's time."""
        worker.timeout = max(timeout, _LEAST_START_UP)
        try:
            return worker.ask(listing)
        except Died as death:
            raise CouldNotRun(f"{target} did not start: {death.last_words or death}") from None
        except OSError as error:
            raise CouldNotRun(f"{python} cannot be run: {error.strerror}") from None
        finally:
            worker.timeout = timeout

    def result(worker: Worker, case: dict[str, Any]) -> Result:
        if not worker.process:
            started(worker)
        start = time.perf_counter()
        try:
            detail = "\n".join(worker.ask(case))
            outcome = "failed" if detail else "passed"
        except Died as death:
            outcome, detail = "hung" if death.has_hung else "crashed", str(death)
        is_expected = any(_matches(pattern, case) for pattern in expected)
        seconds = round(time.perf_counter() - start, 3)
        return Result(case["name"], case["rules"], case["source"], outcome, detail, seconds, is_expected)

    with Crew(jobs, lambda: Worker(command, target.environment(), timeout)) as crew:
        cases = started(crew.workers[0])
        for pattern in *only, *expected:
            if not any(_matches(pattern, case) for case in cases):
                raise CouldNotRun(f"no case or rule matches {pattern!r}")
        cases = [case for case in cases if not only or any(_matches(pattern, case) for pattern in only)]
        results, surprises = [], 0
        for outcome in crew.map(result, cases):
            results.append(outcome)
            surprises += outcome.is_surprise
            show_progress(f"cases, {surprises} not as expected", len(results), len(cases))
            if surprises and stops_early:
                break
    return results


def _row(title: str, cells: Iterable[object]) -> str:
    return f"{title:<12}" + "".join(f"{cell:>10}" for cell in cells)


def table(target: Target, results: Sequence[Result]) -> str:
    lines = []
    for result in results:
        if result.is_surprise:
            outcome = "passed, but is listed as failing" if result.is_expected_to_fail else result.outcome
            lines.append(f"{result.name} {outcome} [{', '.join(result.rules)}]")
            lines += [f"    {line}" for line in result.detail.splitlines()[:4]]
    lines += [""] * bool(lines) + [_row("", ["cases", *_OUTCOMES, "expected"])]
    for group in [*dict.fromkeys(result.name.partition(".")[0] for result in results), "all"]:
        some = [result for result in results if group in ("all", result.name.partition(".")[0])]
        counts = Counter(result.outcome for result in some)
        known = sum(result.is_expected_to_fail and not result.is_surprise for result in some)
        lines.append(_row(group, [len(some), *(counts[outcome] for outcome in _OUTCOMES), known]))
    passed = sum(result.outcome == "passed" for result in results)
    return "\n".join([*lines, f"{target} passes {passed} of {len(results)} cases"])


def as_json(target: Target, results: Sequence[Result]) -> str:
    return json.dumps({**asdict(target), "cases": list(map(asdict, results))}, indent=1) + "\n"


def as_junit(target: Target, results: Sequence[Result]) -> str:
    """A failure that is expected counts as skipped, as pytest has it."""
    suite, counts = ElementTree.Element("testsuite", name=f"conformance of {target}"), Counter[str]()
    for result in results:
        group, _, name = result.name.partition(".")
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=name, time=str(result.seconds))
        if result.outcome != "passed" or result.is_surprise:
            tag = "skipped" if not result.is_surprise else "error" if result.outcome in _OUTCOMES[2:] else "failure"
            message = "passed, but is listed as failing" if result.outcome == "passed" else result.outcome
            printable = "".join(x for x in result.detail if x.isprintable() or x == "\n")  # XML has no others.
            ElementTree.SubElement(case, tag, message=message).text = printable
            counts[tag] += 1
    totals = {
        "tests": len(results),
        "failures": counts["failure"],
        "errors": counts["error"],
        "skipped": counts["skipped"],
    }
    suite.attrib.update({name: str(total) for name, total in totals.items()})
    return ElementTree.tostring(suite, encoding="unicode") + "\n"
