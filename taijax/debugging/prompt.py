"""The debugger's commands, which are those of pdb."""

from __future__ import annotations

import bdb
import cmd
import re
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from taijax.debugging.breakpoints import Breakpoint, named
from taijax.debugging.evaluating import Result, Snippet
from taijax.errors import TaichiError, callers_line
from taijax.frontend.frames import Frame

if TYPE_CHECKING:
    from taijax.debugging.debugger import Debugger, Stepper

_SHORT = {
    **{name[0]: name for name in ("args", "break", "continue", "down", "help", "list", "next", "quit", "return")},
    **{"s": "step", "u": "up", "w": "where", "bt": "where", "cl": "clear", "cont": "continue", "unt": "until"},
    **{"ll": "longlist", "pp": "p", "it": "iteration", "exit": "quit", "EOF": "quit"},
}
_AFTER_A_LOCAL = re.compile(r"[.\[]|\s*[-+*/]?=")
"""A local may be named `c` or `n`, as commands are."""


class Prompt(cmd.Cmd):
    prompt = "(taijax) "
    doc_header = "Commands (type help NAME). Any other line is run as the kernel would run it:"

    def __init__(self, debugger: Debugger) -> None:
        super().__init__()
        self.debugger = debugger

    def talk(self, launch: Stepper, frame: Frame) -> None:
        """Until a command goes on."""
        self.stdout, self.launch, self.stack = sys.stdout, launch, list(frame.stack())
        self.select(len(self.stack) - 1)
        while True:
            try:
                return self.cmdloop()
            except KeyboardInterrupt:
                print("\n--KeyboardInterrupt--")

    def parseline(self, line: str) -> tuple[str | None, str | None, str]:
        command, argument, line = super().parseline(line)
        is_expression = _AFTER_A_LOCAL.match(line, len(command or ""))
        return None if is_expression else _SHORT.get(command or "", command), argument, line

    def onecmd(self, line: str) -> bool:
        try:
            return super().onecmd(line)
        except TaichiError as error:
            print(f"*** {error.cause}")
            return False

    def default(self, line: str) -> None:
        if (result := self.evaluated(line.removeprefix("!"), may_assign=True)).value is not None:
            print(result)

    def evaluated(self, text: str, may_assign: bool = False) -> Result:
        return Snippet(text.strip(), self.frame, may_assign).run(self.launch)

    # Going on

    def go(self, is_there: Callable[[Stepper], bool] | None) -> bool:
        self.debugger.is_there = is_there
        return True

    @property
    def call_depth(self) -> int:
        return self.frame.depth + self.launch.depth

    def do_step(self, _: str) -> bool:
        """s(tep): run to the next line, even if that is in a func or another iteration."""
        return self.go(lambda _: True)

    def do_next(self, _: str) -> bool:
        """n(ext): run to the next line of this function or of its caller."""
        depth = self.call_depth
        return self.go(lambda launch: launch.call_depth <= depth)

    def do_return(self, _: str) -> bool:
        """r(eturn): run to the end of this func or kernel."""
        depth = self.call_depth
        return self.go(lambda launch: launch.call_depth < depth)

    def do_until(self, argument: str) -> bool:
        """unt(il) [LINE]: run to a line below this one, which leaves a loop, or to LINE."""
        depth, line = self.call_depth, _numbers(argument)[0] if argument else self.frame.span.line + 1
        return self.go(lambda at: at.call_depth < depth or (at.call_depth == depth and at.frame.span.line >= line))

    def do_continue(self, _: str) -> bool:
        """c(ontinue): run to a breakpoint or a mistake."""
        return self.go(None)

    def do_iteration(self, argument: str) -> bool:
        """it(eration) I [J ...]: go to that iteration of the outermost loop, even back."""
        if not argument:
            print(self.launch.iteration() or "not in a loop")
            return False
        self.launch.jump_to(tuple(_numbers(argument)))
        return self.go(None)

    def do_quit(self, _: str) -> bool:
        """q(uit): end the program."""
        self.go(None)
        raise bdb.BdbQuit

    # Breakpoints

    def do_break(self, argument: str, is_temporary: bool = False) -> None:
        """b(reak) [[FILE:]LINE or FUNCTION [, CONDITION]]: stop there, or list the breakpoints."""
        breakpoints = self.debugger.breakpoints
        if not argument:
            print("\n".join(f"{n}: {x}; hits: {x.hits}" for n, x in breakpoints.items()) or "no breakpoints")
            return
        place, _, condition = argument.partition(",")
        point = Breakpoint(named(place.strip(), self.frame.span.file), condition.strip(), is_temporary)
        print(f"Breakpoint {breakpoints.add(point)} at {point}")

    def do_tbreak(self, argument: str) -> None:
        """tbreak: as break, but it stops only once."""
        self.do_break(argument, is_temporary=True)

    def chosen(self, argument: str) -> list[int]:
        numbers = _numbers(argument) or list(self.debugger.breakpoints)
        if unknown := [number for number in numbers if number not in self.debugger.breakpoints]:
            raise TaichiError(f"there is no breakpoint {unknown[0]}")
        return list(dict.fromkeys(numbers))

    def do_clear(self, argument: str) -> None:
        """cl(ear) [NUMBER ...]: delete these breakpoints, or all."""
        for number in self.chosen(argument):
            print(f"Deleted breakpoint {number} at {self.debugger.breakpoints.pop(number)}")

    def change(self, numbers: str, **attributes: Any) -> None:
        for number in self.chosen(numbers):
            vars(point := self.debugger.breakpoints[number]).update(attributes)
            print(f"Breakpoint {number} at {point}")

    def do_disable(self, argument: str) -> None:
        """disable [NUMBER ...]: pass these breakpoints, or all."""
        self.change(argument, is_enabled=False)

    def do_enable(self, argument: str) -> None:
        """enable [NUMBER ...]: stop at them again."""
        self.change(argument, is_enabled=True)

    def do_condition(self, argument: str) -> None:
        """condition NUMBER [CONDITION]: change or drop the condition of a breakpoint."""
        number, _, condition = argument.partition(" ")
        self.change(number, condition=condition.strip())

    # Looking

    def select(self, level: int) -> None:
        if not 0 <= level < len(self.stack):
            raise TaichiError("there is no frame there")
        self.frame, self.next_listed = self.stack[level], 0
        print(self.described(self.frame))

    def described(self, frame: Frame) -> str:
        span, iteration = frame.span, self.launch.in_iteration() if frame is self.frame else ""
        place = f"{span.file}({span.line}){span.function}(){iteration}"
        return f"{'>' if frame is self.frame else ' '} {place}\n-> {span.text.strip()}"

    def do_where(self, _: str) -> None:
        """w(here): the calls that lead here."""
        if launcher := callers_line("cmd"):
            print("  {}({}) launches".format(*launcher))
        print("\n".join(map(self.described, self.stack)))
        if self.launch.depth:
            print(f"  in a recursion {self.launch.depth} deep")

    def do_up(self, argument: str) -> None:
        """u(p) [COUNT]: look at the caller."""
        self.select(self.frame.depth - _numbers(argument or "1")[0])

    def do_down(self, argument: str) -> None:
        """d(own) [COUNT]: look at the func that is called."""
        self.select(self.frame.depth + _numbers(argument or "1")[0])

    def do_list(self, argument: str) -> None:
        """l(ist) [LINE or FIRST, LAST]: the source around this line, and then what follows."""
        first, *last = _numbers(argument) or [self.next_listed + 5 if self.next_listed else self.frame.span.line]
        self.show(range(first, last[0] + 1) if last else range(first - 5, first + 6))

    def do_longlist(self, _: str) -> None:
        """ll: the source of this function."""
        tree = self.frame.source.tree
        self.show(range(tree.lineno, (tree.end_lineno or 0) + 1))

    def show(self, numbers: range) -> None:
        lines, self.next_listed = self.frame.source.lines, numbers.stop
        for number in range(max(1, numbers.start), min(numbers.stop, len(lines) + 1)):
            print(f"{number:3}  {'->' if number == self.frame.span.line else '  '}\t{lines[number - 1].rstrip()}")

    def do_p(self, argument: str) -> None:
        """p EXPRESSION: its value, computed with the kernel's types."""
        print(self.evaluated(argument))

    def do_whatis(self, argument: str) -> None:
        """whatis EXPRESSION: its type."""
        print(self.evaluated(argument).type)

    def do_locals(self, _: str) -> None:
        """locals: each name of this function, with its type and its value."""
        self.describe(self.frame.names)

    def do_args(self, _: str) -> None:
        """a(rgs): the same for its parameters."""
        self.describe(parameter.arg for parameter in self.frame.source.tree.args.args)

    def describe(self, names: Iterable[str]) -> None:
        for name in names:
            result = self.evaluated(name)
            print(f"{name}: {result.type} = {result}")


def _numbers(text: str) -> list[int]:
    try:
        return [int(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise TaichiError(f"whole numbers are needed here, not {text!r}") from None
