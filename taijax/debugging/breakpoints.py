"""The places at which the debugger stops."""

from __future__ import annotations

import ast
import linecache
import os
from dataclasses import dataclass, field

from taijax.debugging.evaluating import Snippet
from taijax.errors import TaichiError
from taijax.frontend.frames import Frame
from taijax.ir import nodes as ir
from taijax.refinterp.interpreter import Interpreter


@dataclass
class Breakpoint:
    place: tuple[str, int] | str
    """A file and a line, or the name of a function."""
    condition: str = ""
    is_temporary: bool = False
    is_in_source: bool = False
    """It is a call of `breakpoint()`."""
    is_enabled: bool = True
    hits: int = 0
    _tests: dict[tuple[str, Frame], Snippet] = field(default_factory=dict)

    def __str__(self) -> str:
        where = self.place if isinstance(self.place, str) else "{}:{}".format(*self.place)
        return where + f" if {self.condition}" * bool(self.condition) + ", disabled" * (not self.is_enabled)

    def is_at(self, line: ir.Line) -> bool:
        if isinstance(self.place, str):
            source = line.frame.source
            return (
                source.name == self.place and line.span.line == source.statements[0].lineno and not line.is_breakpoint
            )
        return self.is_in_source == line.is_breakpoint and self.place == place_of(line.span.file, line.span.line)

    def holds(self, frame: Frame, launch: Interpreter) -> bool:
        if not self.condition:
            return True
        try:
            if (key := (self.condition, frame)) not in self._tests:
                self._tests[key] = Snippet(*key)
            return bool(self._tests[key].run(launch))
        except TaichiError as error:  # As in pdb, a condition that fails stops.
            print(f"*** in the condition {self.condition!r}: {error.cause}")
            return True


def place_of(file: str, line: int) -> tuple[str, int]:
    return os.path.abspath(file) if not file.startswith("<") else file, line


def named(text: str, current_file: str) -> tuple[str, int] | str:
    """The place that `LINE`, `FILE:LINE` or `FUNCTION` means."""
    file, _, line = text.rpartition(":")
    if not line.strip().isdecimal():
        if not all(part.isidentifier() for part in text.split(".")):
            raise TaichiError(f"{text!r} is not a line, FILE:LINE or the name of a function")
        return text.rpartition(".")[2]
    beside = os.path.join(os.path.dirname(current_file), file)
    file = current_file if not file else file if os.path.exists(file) else beside
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        raise TaichiError(f"{file} is not Python") from None
    bodies = (node.body for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    if not any(isinstance(s, ast.stmt) and s.lineno == int(line) for body in bodies for x in body for s in ast.walk(x)):
        raise TaichiError(f"no statement of a kernel or a func starts at {file}:{line}")
    return place_of(file, int(line))


class Breakpoints(dict[int, Breakpoint]):
    """By their numbers."""

    def __init__(self) -> None:
        self._last_number, self._met = 0, set[tuple[str, int]]()

    def add(self, point: Breakpoint) -> int:
        self._last_number += 1
        self[self._last_number] = point
        return self._last_number

    def stop(self, line: ir.Line, launch: Interpreter) -> bool:
        """A call of `breakpoint()` gets its number when it is first met, and can then be cleared like any other."""
        if line.is_breakpoint and (place := place_of(line.span.file, line.span.line)) not in self._met:
            self._met.add(place)
            self.add(Breakpoint(place, is_in_source=True))
        hit = [n for n, x in self.items() if x.is_enabled and x.is_at(line) and x.holds(line.frame, launch)]
        for number in hit:
            self[number].hits += 1
            if self[number].is_temporary:
                del self[number]
        return bool(hit)
