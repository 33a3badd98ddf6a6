"""The commands `conform`, `diff` and `fuzz`. Each gives 0 if it finds nothing, and 1 if it does."""

from __future__ import annotations

import sys
import textwrap
from argparse import Namespace
from pathlib import Path

from taijax.oracle import conforming, diffing
from taijax.oracle.fuzzing import Fuzzer
from taijax.oracle.generator import FEATURES
from taijax.oracle.report import CouldNotRun
from taijax.oracle.target import Target


def conform(options: Namespace) -> int:
    if options.backend and options.module != "taijax":
        raise CouldNotRun(f"--backend is for taijax, not for {options.module}")
    target = (
        Target("taijax", options.backend, options.arch)
        if options.backend
        else Target.named(options.module, options.arch)
    )
    files = {
        file: write
        for file, write in [(options.json, conforming.as_json), (options.junit, conforming.as_junit)]
        if file
    }
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
    results = conforming.conform(
        target,
        options.python or sys.executable,
        only=options.only,
        expected=conforming.expected_failures(options.xfail) if options.xfail else (),
        jobs=options.jobs,
        timeout=options.timeout,
        stops_early=options.exitfirst,
    )
    print(conforming.table(target, results))
    for file, write in files.items():
        file.write_text(write(target, results), encoding="utf-8")
    return int(any(result.is_surprise for result in results))


def diff(options: Namespace) -> int:
    chosen = {name: getattr(options, name) for name in ("arguments", "frames", "arch", "timeout")}
    budget = {"budget": options.budget} if options.budget else {}
    report = diffing.diff(options.script, options.against, **chosen, **budget)
    print(report)
    return int(bool(report.findings))


def fuzz(options: Namespace) -> int:
    if unknown := sorted(set(options.without) - set(FEATURES)):
        raise CouldNotRun(f"there is no feature {unknown[0]!r}; there are: {', '.join(FEATURES)}")
    fuzzer = Fuzzer(options.against, options.arch, options.seed, options.without, options.timeout)
    outcome = fuzzer.run(options.count, options.jobs, options.shrink)
    for group in outcome.groups:
        first = group.shortest
        print(f"{first.finding.kind} in {group.size} of the programs; shrunk from number {first.number}:")
        print(textwrap.indent(first.script(), "    "))
    for group in outcome.groups if options.out else ():
        options.out.mkdir(parents=True, exist_ok=True)
        name = f"seed_{options.seed}_program_{group.shortest.number}"
        file = next(x for k in range(1 << 30) if not (x := Path(options.out, f"{name}{f'_{k}' * bool(k)}.py")).exists())
        file.write_text(group.shortest.script(), encoding="utf-8")
    if outcome.not_run:
        print(f"{len(outcome.not_run)} runs could not be checked. The first is {outcome.not_run[0]}")
    subjects = " and ".join(map(str, fuzzer.targets))
    print(f"seed {options.seed}: {outcome.programs} programs on {subjects}, {len(outcome.groups)} findings")
    print(f"{outcome.checked:,} of the {outcome.written:,} scalars that they wrote were checked")
    return int(bool(outcome.groups))
