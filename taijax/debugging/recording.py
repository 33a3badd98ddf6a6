"""Records what each line of a launch reads, computes and writes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from taijax.debugging.enduring import Inspector, Listed
from taijax.debugging.interpreting import Arrays
from taijax.errors import Span, TaichiRuntimeError, UndefinedBehaviour
from taijax.frontend.expr import PlaceReference
from taijax.frontend.source import Source
from taijax.frontend.struct import Struct
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.limits import MOST_TRACED
from taijax.refinterp.interpreter import Interpreter
from taijax.refinterp.mistakes import Undefined, written
from taijax.refinterp.racing import Race
from taijax.refinterp.values import Components, Jump, Position


@dataclass
class Event:
    verb: str
    """One of "reads", "writes", "updates" (atomically), "sets" (a local) and "tests" (a condition)."""
    name: str
    value: str
    cell: tuple[ir.Buffer, Position] | None = None
    whole: str = ""
    """The cell afterwards."""
    is_racy: bool = False

    def __str__(self) -> str:
        said = f"{self.name} = {self.value}" if self.name else self.value
        return f"{self.verb} {said}" + "  <- race" * self.is_racy


@dataclass
class Step:
    """One line of the source, in one iteration."""

    span: Span
    iteration: str
    events: list[Event] = field(default_factory=list)
    mistakes: list[UndefinedBehaviour] = field(default_factory=list)


class Recorder(Inspector):
    def __init__(self, kernel: ir.Kernel, arrays: Arrays) -> None:
        super().__init__(kernel, arrays)
        lines = [s for s in walk(kernel.body) if isinstance(s, ir.Line)]
        self.sources: dict[Source, None] = dict.fromkeys(line.frame.source for line in lines)
        self.branches = {x.span for x in lines if x.span.text[x.span.start :].startswith(("if", "elif"))}
        scopes = {id(scope): scope for line in lines for scope in line.frame.scopes}.values()
        self.locals = {var: name for scope in scopes for item in scope.items() for var, name in _variables(*item)}

        self.steps: list[Step] = []
        self.listed, self.first_mistakes, self.size = Listed(), list[UndefinedBehaviour](), 0
        self.is_in_header = False
        """An iteration has started, but its first line has not."""
        self.racy: set[tuple[Any, ...]] = set()
        self.accesses: list[tuple[tuple[Any, ...], Event]] = []

    def launch(self, arguments: Any) -> list[ir.Scalar]:
        results = super().launch(arguments)
        for access, event in self.accesses:
            event.is_racy = access in self.racy
        return results

    def spend(self) -> None:
        self.size += 1
        if self.size > MOST_TRACED:
            cause = f"a trace holds at most {MOST_TRACED:,} lines and accesses; give {self.kernel.name} less data"
            raise TaichiRuntimeError(cause)

    def begin(self, span: Span) -> None:
        self.spend()
        self.steps.append(Step(span, self.iteration()))

    def step_at(self, span: Span) -> Step:
        """A line that calls a func has one step before the call, and may have another after it."""
        if not self.steps or self.steps[-1].span[:2] != span[:2]:
            self.begin(span)
        return self.steps[-1]

    def add(self, event: Event) -> Event:
        self.spend()
        self.step_at(self.statement.span).events.append(event)
        return event

    def enter(self, loop: ir.For, point: tuple[int, ...]) -> None:
        super().enter(loop, point)
        self.spend()
        self.is_in_header = bool(self.sources)

    def execute(self, s: ir.Statement) -> Jump:
        match s:
            case ir.Line(is_breakpoint=False):
                self.is_in_header = False
                self.begin(s.span)
            case ir.If() if s.span in self.branches:
                self.add(Event("tests", "", str(bool(self.values[s.condition][0]))))
            case ir.Declare() if s.var in self.locals and not self.is_in_header:
                self.add(Event("sets", self.locals[s.var], written(self.spread(s.value, s.var.type.size), s.var.type)))
        return super().execute(s)

    def load(self, place: ir.Place, position: Position = ()) -> Components:
        found = super().load(place, position)
        if type(self.statement) is ir.Load and (isinstance(place.root, ir.Buffer) or place.root in self.at_risk):
            self.access("reads", place, written(found, place.type))
        return found

    def store(self, place: ir.Place, value: Components, position: Position = ()) -> None:
        old = Interpreter.load(self, place, position)
        super().store(place, value, position)
        if isinstance(place.root, ir.Buffer) or place.root in self.locals:
            text = written(value, place.type)
            if type(self.statement) is ir.Atomic:
                self.access("updates", place, f"{text} (from {written(old, place.type)})")
            else:
                self.access("writes" if isinstance(place.root, ir.Buffer) else "sets", place, text)

    def access(self, verb: str, place: ir.Place, value: str) -> None:
        root, position = place.root, self.located(place)
        number = self.number(place.component, root.type.shape) if place.component else None
        event = Event(verb, self.spelled(root, position, number), value)
        if isinstance(root, ir.Buffer):
            event.cell = root, position
            event.whole = written(self.arrays[root][position].ravel().tolist(), root.type)
        elif root in self.locals:
            event.name = self.locals[root] + event.name.removeprefix(root.name)
        self.accesses.append(((self.statement, self.races.iteration, position), self.add(event)))

    def report(self, undefined: Undefined, s: ir.Statement) -> None:
        error = self.blamed(undefined, s)
        self.step_at(s.span).mistakes.append(error)
        if self.listed.is_new_mistake(undefined, s):
            self.first_mistakes.append(error)
        if isinstance(undefined, Race):
            self.racy.update((x.statement, x.iteration, undefined.position) for x in undefined.accesses)


def _variables(name: str, value: Any) -> Iterator[tuple[ir.Var, str]]:
    """Those that a name was made for. A parameter that stands for its caller's local is not one."""
    if isinstance(value, Struct):
        for key, member in value._members.items():
            yield from _variables(f"{name}.{key}", member)
    elif isinstance(value, list | tuple):
        for k, item in enumerate(value):
            yield from _variables(f"{name}[{k}]", item)
    elif isinstance(value, PlaceReference) and isinstance(var := value.place.root, ir.Var):
        if var.name == "index" or name == var.name or name.startswith((f"{var.name}.", f"{var.name}[")):
            yield var, name
