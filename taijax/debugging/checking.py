"""`taijax check`: runs launches on the interpreter, and lists each line at which something goes wrong."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

from taijax.debugging import numerics
from taijax.debugging.enduring import Enduring, Inspector, Listed
from taijax.debugging.interpreting import Arguments, Arrays, Companions, Interpreting
from taijax.errors import Span, TaichiAssertionError
from taijax.ir import nodes as ir
from taijax.refinterp.derivatives import Follower, Graph
from taijax.refinterp.mistakes import Undefined


class Checker(Interpreting):
    """It takes the first `most` launches of each kernel that is `wanted`, or of every kernel if none is."""

    def __init__(self, wanted: Collection[str], most: int | None, seed: int | None) -> None:
        self.wanted, self.most, self.seed = wanted, most, seed
        self.listed, self.mistakes, self.notes = Listed(), 0, 0
        self.checked, self.passed, self.traced = Counter[str](), Counter[str](), set[str]()

    def takes(self, kernel: ir.Kernel) -> bool:
        is_taken = (not self.wanted or kernel.name in self.wanted) and self.checked[kernel.name] != self.most
        (self.checked if is_taken else self.passed)[kernel.name] += 1
        return is_taken

    def bypassed(self, kernel: ir.Kernel) -> None:
        self.traced.add(kernel.name)

    def run(self, kernel: ir.Kernel, arguments: Arguments, arrays: Arrays) -> list[ir.Scalar]:
        return self.launch(_Watcher(kernel, arrays, self), arguments)

    def graph(
        self, kernel: ir.Kernel, arguments: Arguments, arrays: Arrays, active: Sequence[ir.Buffer], has_run: bool
    ) -> Graph:
        self.launch(follower := _EnduringFollower(kernel, arrays, active, has_run), arguments)
        return follower.graph

    def launch(self, interpreter: Enduring, arguments: Arguments) -> list[ir.Scalar]:
        if self.seed is not None:
            interpreter.seed = f"{self.seed} {self.checked.total()}"
        return interpreter.launch(arguments)

    def sweep(self, graph: Graph, companions: Companions, is_reverse: bool) -> None:
        flow = graph.pull(companions) if is_reverse else dict(enumerate(graph.push(companions)))
        for s, kind, cause in numerics.wild_derivatives(graph, flow, is_reverse):
            self.note(kind, cause, s.span)

    # What it says

    def fail(self, error: Exception) -> None:
        self.mistakes += 1
        print(error, end="\n\n", flush=True)

    def note(self, kind: str, cause: str, span: Span) -> None:
        if self.listed.is_new(kind, span):
            self.notes += 1
            print(span.explain(f"note: {kind}: {cause}"), end="\n\n", flush=True)

    def summary(self) -> str:
        found = _counted(self.mistakes, "mistake") + f" and {_counted(self.notes, 'note')}" * bool(self.notes)
        launches = _counted(self.checked.total(), "launch", "launches")
        lines = [f"taijax check: {found} in {launches} of {_counted(len(self.checked), 'kernel')}"]
        if self.passed:
            lines.append(
                f"not checked: {_counted(self.passed.total(), 'launch', 'launches')} of {', '.join(self.passed)}"
            )
        if self.traced:
            lines.append(f"not checked: the launches of {', '.join(sorted(self.traced))} in ti.functional functions")
        return "\n".join(lines)


def _counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{f'{count:,}' if count else 'no'} {plural or noun + 's'}"


class _EnduringFollower(Enduring, Follower):
    """The launch itself has reported its mistakes."""


class _Watcher(Inspector):
    def __init__(self, kernel: ir.Kernel, arrays: Arrays, checker: Checker) -> None:
        super().__init__(kernel, arrays)
        self.checker = checker
        self.operation: Callable[..., Any] = functools.cache(functools.partial(numerics.watched, tell=self.tell))

    def report(self, undefined: Undefined, s: ir.Statement) -> None:
        if self.checker.listed.is_new_mistake(undefined, s):
            self.checker.fail(self.blamed(undefined, s))

    def tell(self, kind: str, cause: str) -> None:
        if not self.follows_a_mistake(self.statement):
            self.checker.note(kind, cause + self.in_iteration(), self.statement.span)

    def say(self, s: ir.Print | ir.Fail) -> None:
        try:
            super().say(s)
        except TaichiAssertionError as failure:
            if self.checker.listed.is_new("assertion", s.span):
                self.checker.fail(TaichiAssertionError(failure.cause + self.in_iteration(), s.span))
