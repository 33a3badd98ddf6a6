"""Runs a launch line by line, and decides where to stop."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from taijax.debugging.breakpoints import Breakpoints
from taijax.debugging.enduring import Listed
from taijax.debugging.interpreting import Arguments, Arrays, Interpreting, as_they_are, restore
from taijax.debugging.prompt import Prompt
from taijax.errors import Span, TaichiAssertionError, TaichiError, TaichiRuntimeError
from taijax.frontend.frames import Frame
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.refinterp.mistakes import Undefined, written
from taijax.refinterp.racing import Race, RaceFinder
from taijax.refinterp.values import Jump


class Rewind(Exception):
    """Starts the launch again."""


class Goal(NamedTuple):
    loop: ir.For | None
    """`None` for the next that starts."""
    point: tuple[int, ...]


class Debugger(Interpreting):
    needs_lines = True

    def __init__(self) -> None:
        self.breakpoints, self.races, self.prompt = Breakpoints(), Listed(), Prompt(self)
        self.is_there: Callable[[Stepper], bool] | None = None
        """Whether the last command has got where it was going, if it was going anywhere."""
        self.goal: Goal | None = None

    def stop_at_next_line(self) -> None:
        self.is_there = lambda _: True

    def takes(self, kernel: ir.Kernel) -> bool:
        return kernel.annotated is not None

    def run(self, kernel: ir.Kernel, arguments: Arguments, arrays: Arrays) -> list[ir.Scalar]:
        assert kernel.annotated
        before = as_they_are(kernel, arrays)
        while True:
            stepper = Stepper(kernel.annotated, arrays, self)
            try:
                return self.launch(stepper, arguments)
            except Rewind:
                restore(arrays, before)

    def launch(self, stepper: Stepper, arguments: Arguments) -> list[ir.Scalar]:
        try:
            results = stepper.launch(arguments)
        except TaichiAssertionError as error:
            self.goal = None
            print(f"{error}\nThis is a post-mortem: the launch ends when you go on, unless you go back.")
            self.stop(stepper, stepper.frame_of(error.span))
            self.goal = None
            raise
        self.finish(stepper, results)
        return results

    def finish(self, stepper: Stepper, results: list[ir.Scalar]) -> None:
        if self.goal:
            self.miss()
        if self.is_there:
            values = ", ".join(written([x], value.type) for x, value in zip(results, stepper.kernel.results))
            print(f"--{stepper.kernel.name} returns{' ' * bool(values)}{values}--")
            self.stop_at_next_line()

    def miss(self) -> None:
        print("*** there was no such iteration")
        self.goal = None
        self.stop_at_next_line()

    def reach(self, stepper: Stepper, line: ir.Line, is_repeat: bool) -> None:
        """`is_repeat` says that it has just stopped before this statement."""
        if self.goal:
            return
        if (self.breakpoints.stop(line, stepper) or (self.is_there and self.is_there(stepper))) and not is_repeat:
            self.stop(stepper, line.frame)

    def stop(self, stepper: Stepper, frame: Frame) -> None:
        stepper.stopped_at = frame
        self.prompt.talk(stepper, frame)

    def bypassed(self, kernel: ir.Kernel) -> None:
        lines = walk(kernel.annotated.body if kernel.annotated else ())
        if call := next((s for s in lines if isinstance(s, ir.Line) and s.is_breakpoint), None):
            cause = "breakpoint() cannot stop a launch that a ti.functional function hands to JAX; launch it by itself"
            raise TaichiRuntimeError(cause, call.span)


class Stepper(RaceFinder):
    def __init__(self, kernel: ir.Kernel, arrays: Arrays, debugger: Debugger) -> None:
        super().__init__(kernel, arrays)
        self.debugger = debugger
        self.stopped_at: Frame | None = None
        self.frame: Frame
        self.box: list[range] = []
        """That of the outermost loop that is running."""
        self.visited: set[tuple[int, ...]] = set()

    @property
    def call_depth(self) -> int:
        return self.frame.depth + self.depth

    def frame_of(self, span: Span | None) -> Frame:
        """The last line to start may be in a func that has returned since."""
        depth = -1
        while span:
            depth, span = depth + 1, span.caller
        return [frame for frame in self.frame.stack() if frame.depth <= max(depth, 0)][-1]

    def execute(self, s: ir.Statement) -> Jump:
        if type(s) is not ir.Line:
            return super().execute(s)
        is_repeat = s.is_breakpoint and self.stopped_at is s.frame
        self.frame, self.stopped_at = s.frame, None
        self.debugger.reach(self, s, is_repeat)
        return None

    def order(self, loop: ir.For, box: list[range]) -> Iterator[tuple[int, ...]]:
        debugger, is_outermost = self.debugger, len(self.loops) == 1
        if is_outermost:
            self.box, self.visited = box, set()
        for point in super().order(loop, box):
            if is_outermost and debugger.goal in (Goal(loop, point), Goal(None, point)):
                debugger.goal = None
                debugger.stop_at_next_line()
            self.visited.update([point] * is_outermost)
            yield point
        if is_outermost and debugger.goal and debugger.goal.loop in (loop, None):
            debugger.miss()

    def jump_to(self, point: tuple[int, ...]) -> None:
        """Of the outermost loop that is running, or else of the next one."""
        if self.loops and (len(point) != len(self.box) or not all(at in axis for at, axis in zip(point, self.box))):
            raise TaichiError(f"this loop goes over {' x '.join(map(str, self.box))}")
        self.debugger.goal = Goal(self.loops[0] if self.loops else None, point)
        if self.loops and point in self.visited:
            raise Rewind

    def survive(self, undefined: Undefined, s: ir.Statement) -> None:
        """The launch can go on after a race."""
        if not isinstance(undefined, Race):
            super().survive(undefined, s)
        elif not self.debugger.goal and self.debugger.races.is_new_mistake(undefined, s):
            print(self.blamed(undefined, s))
            self.debugger.stop(self, self.frame_of(s.span))


debugger = Debugger()
"""There is one terminal, and breakpoints outlast `ti.init`."""
