"""Random statements. Every loop ends, and no iteration of a parallel one touches what another may change."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from taijax.oracle.generator.expressions import Expressions, Place, Scope, Storage
from taijax.types.compound import Type
from taijax.types.scalar import i32, u1

FEATURES = ("branches", "loops", "while", "jumps", "static", "atomics", "swaps", "neighbours")


@dataclass
class Rights(Scope):
    writable: list[Storage] = field(default_factory=list)
    """At any index, which takes serial code."""
    sums: list[tuple[Storage | Place, str]] = field(default_factory=list)
    """What iterations share, each with the one atomic op that they may use on it."""
    jumps: list[str] = field(default_factory=list)

    def copy(self) -> Rights:
        other = Rights(*map(list, vars(self).values()))
        other.coordinates = list(map(list, self.coordinates))
        return other


class Statements(Expressions):
    scope: Rights

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.scope, self.indent, self.names = Rights(), 0, 0
        self.lines: list[str] = []
        self.struct: dict[str, Type] = {}
        """The members of the program's struct type, if it has one."""
        self.mutators: list[tuple[str, Type]] = []

    def line(self, text: str) -> None:
        self.lines.append("    " * self.indent + text)

    def fresh(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    @contextmanager
    def block(self, header: str, *visible: Place) -> Iterator[Rights]:
        self.line(f"{header}:")
        outer, self.scope, self.indent = self.scope, self.scope.copy(), self.indent + 1
        self.scope.places += visible
        yield self.scope
        self.scope, self.indent = outer, self.indent - 1

    def statements(self, most: int, depth: int) -> None:
        nested: dict[str, Callable[[int], None]] = {
            "branches": self.branch,
            "loops": self.counted_loop,
            "while": self.while_loop,
            "static": self.unrolled_loop,
            "neighbours": self.near_the_edge,
        }
        flat = {"jumps": self.jump, "atomics": self.atomic, "swaps": self.swap, "funcs": self.mutation}
        options: list[Callable[[int], None]] = [self.declaration, self.assignment, self.assignment, self.accumulation]
        options += [write for name, write in (flat | nested if depth else flat).items() if name in self.features]
        for _ in range(self.random.randint(1, most)):
            self.pick(options)(depth)

    # Assignments

    def declaration(self, depth: int = 0) -> None:
        name, kind = self.fresh("v"), self.any_type()
        if self.struct and self.chance(0.3):
            others = [place.text[:-2] for place in self.scope.places if place.text.endswith(".p")]
            built = f"Pair({', '.join(self.expression(member, 1) for member in self.struct.values())})"
            self.line(f"{name} = {self.pick([built, *others])}")
            self.scope.places += [Place(f"{name}.{key}", member, True) for key, member in self.struct.items()]
        else:
            self.line(f"{name} = {self.expression(kind, self.pick([0, 1, 2]))}")
            self.scope.places.append(Place(name, kind, True))

    def target(self) -> Place | None:
        options: list[Place | Storage]
        options = [*(place for place in self.scope.places if place.is_writable), *self.scope.writable]
        return self.part_of(self.pick(options)) if options else None

    def part_of(self, whole: Place | Storage) -> Place:
        place = self.anywhere(whole, 1) if isinstance(whole, Storage) else whole
        return self.component(place, 1) if self.chance(0.5) else place

    def assignment(self, depth: int) -> None:
        if not (target := self.target()):
            return self.declaration()
        dtype, operators = target.type.dtype, ["=", "=", "+=", "-=", "*="]
        operator = self.pick(["="] if dtype is u1 else operators if dtype.is_float else [*operators, "^=", "|="])
        return self.line(f"{target.text} {operator} {self.expression(target.type, self.pick([0, 1, 2]))}")

    def swap(self, depth: int) -> None:
        places = [place for place in self.scope.places if place.is_writable]
        if not (pairs := [(a, b) for a in places for b in places if a.type == b.type and a is not b]):
            return self.declaration()
        a, b = self.pick(pairs)
        return self.line(f"{a.text}, {b.text} = {b.text}, {self.pick([a.text, self.expression(a.type, 1)])}")

    def atomic_op(self, kind: Type) -> str:
        ops = ["add", "add", "sub", "min", "max"] if "atomics" in self.features else ["add"]
        return "or" if kind.dtype is u1 else self.pick(ops if kind.dtype.is_float else [*ops, "and", "or", "xor"])

    def atomic(self, depth: int) -> None:
        """On something that no other iteration has, so that its result is defined."""
        if not (target := self.target()) or target.type.dtype is u1:
            return self.declaration()
        name, operand = self.fresh("v"), self.expression(target.type, 1)
        self.line(f"{name} = ti.atomic_{self.atomic_op(target.type)}({target.text}, {operand})")
        return self.scope.places.append(Place(name, target.type, True))

    def accumulation(self, depth: int) -> None:
        if not self.scope.sums:
            return self.assignment(depth)
        whole, op = self.pick(self.scope.sums)
        target = self.part_of(whole)
        operand = self.expression(target.type, 2)
        return self.line(f"{target.text} += {operand}" if op == "add" else f"ti.atomic_{op}({target.text}, {operand})")

    def mutation(self, depth: int) -> None:
        places = [place for place in self.scope.places if place.is_writable]
        if not (calls := [(name, place) for name, kind in self.mutators for place in places if place.type == kind]):
            return self.declaration()
        name, place = self.pick(calls)
        return self.line(f"{name}({place.text}, {self.expression(place.type, 1)})")

    # Control flow

    def branch(self, depth: int) -> None:
        for keyword in self.pick([["if"], ["if", "else"], ["if", "elif", "else"]]):
            with self.block(keyword if keyword == "else" else f"{keyword} {self.condition(1)}"):
                self.statements(2, depth - 1)

    def near_the_edge(self, depth: int) -> None:
        if not self.scope.coordinates:
            return self.branch(depth)
        axis = self.random.randrange(len(self.axes))
        at = f"{self.scope.coordinates[axis][0]} {self.pick(['+ 1', '- 1', '+ 3', '* 2', '- n'])}"
        with self.block(f"if 0 <= {at} < {self.axes[axis]}") as scope:
            scope.coordinates[axis] += [at] * 6
            return self.statements(2, depth - 1)

    def jump(self, depth: int) -> None:
        if not self.scope.jumps:
            return self.assignment(depth)
        with self.block(f"if {self.condition(1)}") as scope:
            return self.line(self.pick(scope.jumps))

    def few(self) -> str:
        return self.pick(["2", "3", f"{self.leaf(i32, 0)} & 3"])

    @contextmanager
    def serial(self, header: str, *names: str) -> Iterator[None]:
        with self.block(header, *(Place(name, i32) for name in names)) as scope:
            scope.jumps = ["break", "continue"]
            for known, extent in zip(scope.coordinates, self.axes):
                known += [f"{name} % {extent}" for name in names]
            yield

    def counted_loop(self, depth: int) -> None:
        names = [self.fresh("k") for _ in range(self.pick([1, 1, 1, 2]))]
        ranges = (
            f"ti.ndrange({self.few()}, (-1, {self.few()}))"
            if names[1:]
            else f"range({self.pick(['', '-1, ', '1, '])}{self.few()})"
        )
        if self.indent == 1:
            self.line("ti.loop_config(serialize=True)")
        with self.serial(f"for {', '.join(names)} in {ranges}", *names):
            self.statements(3, depth - 1)

    def while_loop(self, depth: int) -> None:
        fuel = self.fresh("k")
        self.line(f"{fuel} = {self.few()}")
        with self.serial(f"while {fuel} > 0" + f" and {self.condition(0)}" * self.chance(0.3), fuel):
            self.line(f"{fuel} -= 1")
            self.statements(3, depth - 1)

    def unrolled_loop(self, depth: int) -> None:
        name = self.fresh("k")
        with self.block(f"for {name} in ti.static(range(2))", Place(f"ti.i32({name})", i32)) as scope:
            scope.jumps = []
            self.statements(2, 0)
