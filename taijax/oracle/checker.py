"""Replays an implementation's launches from their own inputs, as far as a budget goes, and reports on them."""

from __future__ import annotations

import contextlib
import functools
import io
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from taijax.errors import NotBuiltError, TaichiAssertionError
from taijax.ir import nodes as ir
from taijax.ir.analysis import cooperates, effects
from taijax.oracle import sparse
from taijax.oracle.case_runner import gist
from taijax.oracle.comparing import (
    Arrays,
    Difference,
    allowed_derivatives,
    difference_in,
    differences,
    has_finite_slopes,
    is_close,
)
from taijax.oracle.ranges import Range
from taijax.oracle.replay import TOO_LONG, Replay, replayed
from taijax.oracle.report import Finding, Report, Tally
from taijax.oracle.sampling import Start
from taijax.oracle.screening import Screen
from taijax.refinterp.derivatives import Graph, graph_of
from taijax.refinterp.interpreter import run
from taijax.runtime import program
from taijax.runtime.backend import Derivatives, Launch, Memories, Observer

T = TypeVar("T")

DEFAULT_BUDGET = 200_000
_ONE_WHOLE_LAUNCH = 50  # budgets, for a kernel of which a sample shows nothing
_SCALARS_FOR_A_STEP = 100
_MOST_SUSPICIONS = 10  # for one kernel


class Parted(BaseException):
    """Ends the program at the first fault. Like `SystemExit`, it passes through `except Exception`."""


class Attempt(NamedTuple):
    """A launch that has been replayed."""

    name: str
    replay: Replay
    arguments: Sequence[Any]
    inputs: Arrays


Journaling = Callable[[Finding | None, Attempt | None], None]
"""Is told before each launch what to report if the process ends during it."""


def _why_no_replay(kernel: ir.Kernel) -> str | None:
    if any(map(cooperates, kernel.body)):
        return "its threads work together through ti.simt"
    if effects(kernel.body).calls_out:
        return "it calls an external function"
    return sparse.PAGED if sparse.is_paged(kernel) else None


def contents(memory: Memories) -> list[NDArray[Any]]:
    return [x.copy() if isinstance(x, np.ndarray) else x.to_numpy() for x in memory]


class Checker(Observer):
    def __init__(self, report: Report, budget: float, journal: Journaling, can_screen: bool) -> None:
        self.report, self.budget, self.journal = report, budget, journal
        self.steps, self.suspicions, self.tried_whole = Counter[str](), Counter[str](), set[object]()
        self.screen_for = functools.cache(Screen) if can_screen else None

    def around_launch(self, kernel: ir.Kernel, launch: Launch) -> Launch:
        return lambda arguments, memory: self.launch(
            kernel, arguments, memory, lambda: (launch(arguments, memory), None)
        )[0]

    def around_derivatives(
        self, kernel: ir.Kernel, active: Sequence[ir.Buffer], derivatives: Derivatives
    ) -> Derivatives:
        return _CheckedDerivatives(self, kernel, active, derivatives)

    def tally(self, name: str) -> Tally:
        return self.report.kernels.setdefault(name, Tally())

    def find(self, kind: Any, name: str, *details: Any) -> None:
        self.report.findings.append(Finding(kind, name, self.tally(name).launches, *details))
        if kind != "undefined":
            raise Parted

    # The interpreter's side

    def attempt(self, name: str, kernel: ir.Kernel, arguments: Sequence[Any], memory: Memories) -> Attempt | None:
        """A kernel's budget grows with the logarithm of its launches, so a costly one is replayed ever more rarely."""
        tally = self.tally(name)
        tally.launches += 1
        if self.steps[name] > self.budget * (1 + math.log2(tally.launches)):
            tally.leave("more launches than the budget allows")
            return None
        if reason := _why_no_replay(kernel):
            tally.leave(reason)
            return None
        tally.replayed += 1
        sparse.list_active_cells(kernel, inputs := contents(memory))
        return self.replay(name, kernel, arguments, inputs, tally.replayed - 1)

    def replay(self, name: str, kernel: ir.Kernel, arguments: Sequence[Any], inputs: Arrays, start: Start) -> Attempt:
        tally, replay = self.tally(name), replayed(kernel, arguments, inputs, self.budget, start)
        whole, occasion = replay.steps + replay.skipped_steps, (name, type(start))
        if replay.skipped_steps and whole < _ONE_WHOLE_LAUNCH * self.budget and occasion not in self.tried_whole:
            if any(x.writers.keys() - {None} and not x.is_tight().any() for x in replay.bounds.values()):
                self.tried_whole.add(occasion)
                replay = replayed(kernel, arguments, inputs, 4 * whole * len(kernel.body))
        self.steps[name] += replay.steps + sum(array.size for array in inputs) // _SCALARS_FOR_A_STEP
        for span, undefined in replay.undefined.items():
            tally.leave("undefined behaviour", span)
            if all(finding.span and finding.span[:2] != span[:2] for finding in self.report.findings):
                self.find("undefined", name, undefined.cause, span)
        return Attempt(name, replay, arguments, inputs)

    def graph(self, attempt: Attempt | None, active: Sequence[ir.Buffer], has_run: bool) -> Graph | None:
        """Of a launch whose derivatives the spec fixes."""
        if not attempt or not attempt.replay.is_smooth or Range in map(type, attempt.arguments):
            return None
        if has_run and any(bounds.overwrites for bounds in attempt.replay.bounds.values()):
            return None
        graph = graph_of(attempt.replay.kernel, attempt.arguments, attempt.inputs, active, has_run)
        return graph if has_finite_slopes(graph) else None  # [grad.singular]

    # The implementation's side

    def carry_out(self, name: str, attempt: Attempt | None, action: Callable[[], T]) -> T:
        replay = attempt and attempt.replay
        is_excused = bool(replay and replay.undefined)
        span = replay.kernel.body[0].span if replay and replay.kernel.body else None
        self.journal(None if is_excused else Finding("crash", name, self.tally(name).launches, "", span), attempt)
        try:
            result = action()
            if replay:
                program.sync()
        except NotBuiltError:
            raise
        except Exception as error:  # Whatever another implementation raises is a finding.
            if not replay or is_excused or (isinstance(error, AssertionError) and (replay.may_fail or replay.doubts)):
                raise
            cause = f"the interpreter runs this kernel, but {self.report.against} raises {type(error).__name__}"
            self.find("error", name, f"{cause}: {gist(error)}", span)
        return result

    def launch(
        self,
        kernel: ir.Kernel,
        arguments: Sequence[Any],
        memory: Memories,
        action: Callable[[], tuple[list[ir.Scalar], T]],
    ) -> tuple[list[ir.Scalar], T, Attempt | None]:
        """The action gives the launch's results, and something else to pass on."""
        attempt = self.attempt(kernel.name, kernel, arguments, memory)
        screen = self.screen(kernel, arguments) if not attempt or attempt.replay.is_sample else None
        inputs = attempt.inputs if attempt else contents(memory) if screen else []
        results, passed_on = self.carry_out(kernel.name, attempt, action)
        outputs = contents(memory) if attempt or screen else []
        if attempt:
            self.count(attempt, outputs)
            self.judge(attempt, outputs, results)
        if screen and (suspect := screen.suspect(arguments, inputs, outputs)) is None:
            self.tally(kernel.name).screened += 1
        elif screen and self.suspicions[kernel.name] < _MOST_SUSPICIONS:
            self.suspicions[kernel.name] += 1
            self.judge(self.replay(kernel.name, kernel, arguments, inputs, suspect or ()), outputs, results)
        return results, passed_on, attempt

    def screen(self, kernel: ir.Kernel, arguments: Sequence[Any]) -> Screen | None:
        screen = (
            self.screen_for(kernel)
            if self.screen_for and not kernel.original and Range not in map(type, arguments)
            else None
        )
        return screen if screen and not screen.effects.talks else None

    def judge(self, attempt: Attempt, outputs: Arrays, results: Sequence[ir.Scalar]) -> None:
        if not attempt.replay.is_void:
            self.report_first(attempt.name, differences(attempt.replay, outputs, results))

    def sweep(
        self,
        sweep: str,
        kernel: ir.Kernel,
        attempt: Attempt | None,
        graph: Graph | None,
        companions: dict[ir.Buffer, Any],
        action: Callable[[], object],
    ) -> None:
        """Check a `push` or a `pull`."""
        name, suffix = derivative_name(kernel, sweep), _SUFFIXES[sweep]
        tally, before = self.tally(name), contents(list(companions.values())) if graph else []
        self.carry_out(name, attempt, action)
        if not graph:
            tally.leave("its launch was not replayed whole, overwrites what it reads, or has slopes that may vary")
            return
        allowed = list(allowed_derivatives(kernel, graph, sweep, dict(zip(companions, before))))
        tally.written += sum(array.size for array in before)
        tally.checked += sum(array.size for array in before)
        after = contents(list(companions.values()))
        self.report_first(name, (difference_in(kernel, x, found, suffix) for x, found in zip(allowed, after)))

    def report_first(self, name: str, found: Iterable[Difference | None]) -> None:
        for difference in filter(None, found):
            self.find("difference", name, *difference)

    def count(self, attempt: Attempt, outputs: Arrays) -> None:
        """A scalar with wide bounds is still checked if it is close to what the plain interpreter gives."""
        replay, tally = attempt.replay, self.tally(attempt.name)
        if replay.is_void:
            return
        plain, unchecked = functools.cache(lambda: _plain_outputs(attempt)), 0
        for k, (bounds, found) in enumerate(zip(replay.bounds.values(), outputs)):
            is_written = bounds.written_by != 0
            is_open = is_written & ~bounds.is_tight() if is_written.any() else is_written
            if is_open.any() and (exact := plain()):
                is_open &= ~is_close(found, exact[k]).reshape(is_open.shape)
            tally.written += int(is_written.sum())
            tally.checked += int((is_written & ~is_open).sum())
            unchecked += int(is_open.sum())
        open_results = sum(type(x) is Range and not x.high - x.low < 0.01 * abs(x.high) for x in replay.results)
        tally.written += len(replay.results)
        tally.checked += len(replay.results) - open_results
        if unchecked or open_results:
            if Range in map(type, attempt.arguments):
                tally.leave("random numbers")
            for cause, span in sorted(replay.doubts, key=lambda doubt: doubt[0] != TOO_LONG):
                tally.leave(cause, span)
            if not tally.reasons:
                tally.leave("rounding errors may be large, or the spec leaves the result free")


def _plain_outputs(attempt: Attempt) -> Arrays | None:
    replay, arrays = attempt.replay, [array.copy() for array in attempt.inputs]
    if Range in map(type, attempt.arguments) or replay.is_sample:
        return None
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            run(replay.kernel, attempt.arguments, arrays)
    except TaichiAssertionError:
        return None
    return arrays


_SUFFIXES = {"pull": ".grad", "push": ".dual"}


def derivative_name(kernel: ir.Kernel, sweep: str) -> str:
    return kernel.name + _SUFFIXES[sweep]


class _Record(NamedTuple):
    own: Any
    attempt: Attempt | None
    graph: Graph | None


class _CheckedDerivatives:
    def __init__(self, checker: Checker, kernel: ir.Kernel, active: Sequence[ir.Buffer], own: Derivatives) -> None:
        self.checker, self.kernel, self.active, self.own, self.rereads = checker, kernel, active, own, own.rereads

    def launch(self, arguments: Sequence[ir.Scalar], memory: Memories) -> tuple[list[ir.Scalar], _Record]:
        action = functools.partial(self.own.launch, arguments, memory)
        results, record, attempt = self.checker.launch(self.kernel, arguments, memory, action)
        return results, _Record(record, attempt, self.checker.graph(attempt, self.active, has_run=False))

    def _sweep(
        self, sweep: str, record: Any, arguments: Sequence[ir.Scalar], memory: Memories, others: Memories
    ) -> None:
        checker, name = self.checker, derivative_name(self.kernel, sweep)
        if record:
            checker.tally(name).launches += 1
            checker.tally(name).replayed += bool(record.graph)
        else:
            attempt = checker.attempt(name, self.kernel, arguments, memory)
            record = _Record(None, attempt, checker.graph(attempt, self.active, has_run=True))
        action = functools.partial(getattr(self.own, sweep), record.own, arguments, memory, others)
        checker.sweep(sweep, self.kernel, record.attempt, record.graph, dict(zip(self.active, others)), action)

    def push(self, record: Any, arguments: Sequence[ir.Scalar], memory: Memories, tangents: Memories) -> None:
        self._sweep("push", record, arguments, memory, tangents)

    def pull(self, record: Any, arguments: Sequence[ir.Scalar], memory: Memories, adjoints: Memories) -> None:
        self._sweep("pull", record, arguments, memory, adjoints)
