"""Which part of a buffer or a tensor some accesses can touch, and whether two accesses can meet."""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from taijax.ir import nodes as ir
from taijax.ir.editing import Rewriter
from taijax.jax_backend.plain.outline import Outline
from taijax.jax_backend.plain.scalarise import Shapes
from taijax.types.scalar import i32

Terms: TypeAlias = frozenset[tuple[ir.Value, int]]
"""A sum of values, each times a factor."""

_NO_TERMS: Terms = frozenset()
_ON_CONSTANTS: dict[str, Callable[[int, int], int]] = {"floordiv": operator.floordiv, "min": min, "max": max}


class Stretch(NamedTuple):
    """The integers from `sum(terms) + low` to `sum(terms) + high`."""

    terms: Terms
    low: int
    high: int

    @property
    def size(self) -> int:
        return self.high - self.low + 1

    def plus(self, other: Stretch) -> Stretch:
        factors = Counter(dict(self.terms))
        factors.update(dict(other.terms))
        return Stretch(frozenset(x for x in factors.items() if x[1]), self.low + other.low, self.high + other.high)

    def times(self, factor: int) -> Stretch:
        terms = frozenset((value, k * factor) for value, k in self.terms if factor)
        return Stretch(terms, *sorted((self.low * factor, self.high * factor)))

    def start(self, out: Rewriter) -> ir.Value:
        at: ir.Value = ir.Const(i32, i32.wrap(self.low))
        for value, factor in self.terms:
            at = out.apply("add", at, out.apply("mul", out.cast(out.name(value), i32), i32.wrap(factor)))
        return at


def hull_of(stretches: Sequence[Stretch | None]) -> Stretch | None:
    known = [stretch for stretch in stretches if stretch]
    if len(known) < len(stretches) or len({stretch.terms for stretch in known}) > 1:
        return None
    return Stretch(known[0].terms, min(x.low for x in known), max(x.high for x in known))


def _point(value: int) -> Stretch:
    return Stretch(_NO_TERMS, value, value)


def _alone(value: ir.Value) -> Stretch:
    return Stretch(frozenset({(value, 1)}), 0, 0)


class Box(NamedTuple):
    """A block of a buffer's elements, or of a tensor's components. Its size is known, but not always its place."""

    root: ir.Root
    axes: tuple[Stretch, ...]
    limits: tuple[Stretch, ...]
    """All of the root."""

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    def origin(self, out: Rewriter, clamps: bool = True) -> list[ir.Value]:
        """If it `clamps`, a box that hangs over an edge is moved inside."""
        corner = []
        for axis, limit in zip(self.axes, self.limits):
            at = axis.start(out)
            if clamps and axis != limit:
                at = out.apply("max", out.apply("min", at, limit.high + 1 - axis.size), limit.low)
            corner.append(at)
        return corner


class Footprints:
    """Of the accesses in a plain kernel."""

    def __init__(self, outline: Outline, shapes: Shapes) -> None:
        self.outline, self.shapes = outline, shapes
        self.form = functools.cache(self._form)

    def _form(self, value: ir.Value) -> Stretch:
        """An integer as a sum."""
        match value:
            case ir.Const():
                return _point(int(value.value))
            case ir.Apply(op="cast", operands=[source]) if _is_index(source) and _is_index(value):
                return self.form(source)
            case ir.Apply(op="add" | "sub" | "neg" | "mul") if _is_index(value):
                x, y = self.form(value.operands[0]), self.form(value.operands[-1])
                if value.op != "mul":
                    return {"add": x.plus(y), "sub": x.plus(y.times(-1)), "neg": x.times(-1)}[value.op]
                if not (x.terms and y.terms):
                    return x.times(y.low) if x.terms else y.times(x.low)
            case ir.Apply(op="floordiv" | "min" | "max") if _is_index(value):
                x, y = map(self.form, value.operands)
                if not (x.terms or y.terms) and (y.low or value.op != "floordiv") and _is_exact(x, y):
                    return _point(_ON_CONSTANTS[value.op](x.low, y.low))
        return _alone(value)

    def reach(self, value: ir.Value, scope: ir.Statement, fixed: Container[ir.Value] = ()) -> Stretch | None:
        """What an integer can be within a statement, in terms of values from before it and of the `fixed` ones."""
        form = self.form(value)
        total = _point(form.low)
        for term, factor in form.terms:
            varies = self.outline.is_defined_in(term, scope) and term not in fixed
            if (part := self._range_of(term, scope, fixed) if varies else _alone(term)) is None:
                return None
            total = total.plus(part.times(factor))
        return total

    def _range_of(self, value: ir.Value, scope: ir.Statement, fixed: Container[ir.Value]) -> Stretch | None:
        match self.outline.definitions[value]:
            case ir.For() as loop:
                begin, end = (self.reach(bound, scope, fixed) for bound in loop.bounds[loop.indices.index(value)])
                if begin and end and begin.terms == end.terms:
                    return begin._replace(high=max(begin.low, end.high - 1))
            case ir.Apply(op="mod", operands=[_, divisor]) if not (form := self.form(divisor)).terms and form.low > 0:
                return Stretch(_NO_TERMS, 0, form.low - 1)
        return None

    def extents(self, loop: ir.For) -> tuple[int | None, ...]:
        """With `None` where only the run knows."""
        spans = (self.form(end).plus(self.form(begin).times(-1)) for begin, end in loop.bounds)
        return tuple(None if span.terms else max(0, span.low) for span in spans)

    def most_trips(self, loop: ir.For) -> int:
        ((begin, end),), stage = loop.bounds, self.outline.stage(loop)
        first, last = self.reach(begin, stage), self.reach(end, stage)
        differences = [self.form(end).plus(self.form(begin).times(-1)), first and last and last.plus(first.times(-1))]
        return min((max(1, x.high) for x in differences if x and not x.terms), default=i32.highest)

    def box(self, accesses: Sequence[ir.Access], scope: ir.Statement) -> Box:
        """One that holds all the accesses, which are to one root, during one run of `scope`."""
        return self._enclosing(accesses[0].place.root, [self._axes(s.place, scope) for s in accesses])

    def boxes(self, accesses: Iterable[ir.Access], scope: ir.Statement) -> list[tuple[Box, list[ir.Access]]]:
        """Small ones, each with the accesses that it holds."""
        groups: dict[object, list[ir.Access]] = {}
        for s in accesses:
            key = s.place.root, *(axis and axis.terms for axis in self._axes(s.place, scope))
            groups.setdefault(key, []).append(s)
        return [(self.box(group, scope), group) for group in groups.values()]

    def by_stage(self, accesses: Iterable[ir.Access]) -> list[Box]:
        groups: dict[ir.Statement, list[ir.Access]] = {}
        for s in accesses:
            groups.setdefault(self.outline.stage(s), []).append(s)
        return list(dict.fromkeys(box for stage, group in groups.items() for box, _ in self.boxes(group, stage)))

    def _axes(self, place: ir.Place, scope: ir.Statement) -> list[Stretch | None]:
        if isinstance(place.root, ir.Var) and not place.component:
            return [None] * len(place.root.type.shape)
        return [self.reach(at, scope) for at in (place.index if isinstance(place.root, ir.Buffer) else place.component)]

    def limits(self, root: ir.Root) -> tuple[Stretch, ...]:
        axes = zip(root.offset, self.shapes[root]) if isinstance(root, ir.Buffer) else ((0, n) for n in root.type.shape)
        return tuple(Stretch(_NO_TERMS, start, start + extent - 1) for start, extent in axes)

    def _enclosing(self, root: ir.Root, reaches: list[list[Stretch | None]]) -> Box:
        limits, axes = self.limits(root), []
        for limit, column in zip(limits, zip(*reaches)):
            hull = hull_of(column)
            axes.append(hull if hull and hull.size < limit.size else limit)
        return Box(root, tuple(axes), limits)

    # Dependence

    def are_apart(self, accesses: Sequence[ir.Access], loop: ir.For) -> bool:
        """Whether the loop's iterations keep to boxes of their own."""
        told_apart = set()
        for column in zip(*(s.place.coordinates for s in accesses)):
            if spread := hull_of([self.reach(at, loop, loop.indices) for at in column]):
                strides = {term: abs(factor) for term, factor in spread.terms if term in loop.indices}
                told_apart |= {
                    index for index, stride in strides.items() if len(strides) == 1 and stride >= spread.size
                }
        return len(told_apart) == len(loop.indices)

    def may_precede(self, first: ir.Access, second: ir.Access, in_any_iteration: bool = False) -> bool:
        """Whether `second` can touch a scalar that `first` has touched.

        In a parallel loop that is a race, unless they are in one iteration. So only that is looked at, by default.
        """
        outline = self.outline
        pairs = zip(first.place.coordinates, second.place.coordinates)
        forms = [(a, b) for a, b in ((self.form(x), self.form(y)) for x, y in pairs) if a.terms == b.terms]
        if outline.order[first] < outline.order[second] and all(a == b for a, b in forms):
            return True
        return any(
            (in_any_iteration or not (isinstance(loop, ir.For) and loop.parallel))
            and all(self._may_meet_later(a, b, loop) for a, b in forms)
            for loop in outline.loops(first)
            if loop in outline.around[second]
        )

    def _may_meet_later(self, first: Stretch, second: Stretch, loop: ir.For | ir.While) -> bool:
        """Whether `second` can be, in a later trip, what `first` was."""
        moving = [(term, factor) for term, factor in first.terms if self.outline.is_defined_in(term, loop)]
        if not moving:
            return first == second
        if not (isinstance(loop, ir.For) and len(moving) == 1 and loop.indices == (moving[0][0],)):
            return True
        trips, remainder = divmod(first.low - second.low, moving[0][1])
        return not remainder and (trips != 0 if loop.parallel else trips > 0)


def _is_exact(*constants: Stretch) -> bool:
    """A sum is right only modulo 2 ** 32."""
    return all(i32.lowest < x.low <= i32.highest for x in constants)


def _is_index(value: ir.Value) -> bool:
    dtype = value.type.dtype
    return dtype.bits >= 32 and dtype.is_signed and not dtype.is_float
