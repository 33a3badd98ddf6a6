"""Random expressions of a given type. None has a side effect, and each is defined for all values of its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple, TypeVar

from taijax.types.compound import Type, shaped
from taijax.types.scalar import ScalarType, f32, i32, promote, u1

T = TypeVar("T")

# In a template, `e` is an expression of the wanted type, `x` one that promotes to it, and `c` a condition.
# Each belongs to a feature, which a program has or lacks.
_COMMON = {
    "": ["({e} + {x})", "({x} - {e})", "({e} * {x})", "(-{e})"],
    "extremes": ["ti.min({e}, {x})", "ti.max({x}, {e})", "abs({e})"],
    "selects": ["({e} if {c} else {e})", "ti.select({c}, {e}, {e})"],
}
_INTEGER = {
    "bits": ["({e} & {x})", "({e} | {x})", "({x} ^ {e})", "(~{e})"],
    "shifts": ["({e} << {count})", "({e} >> {count})", "ti.bit_shr({e}, {count})"],
    "division": ["({e} // {divisor})", "({e} % {divisor})"],
    "truncation": ["ti.raw_div({e}, {divisor})", "ti.raw_mod({e}, {divisor})"],
    "powers": ["({e} ** {small})"],
}
_FLOAT = {
    "division": ["({e} / (abs({e}) + 1))", "({e} / 4)"],
    "rounding": ["ti.floor({e})", "ti.ceil({e})", "({e} // 2)", "({e} % 4)"],
    "halves": ["ti.round({e})"],
    "functions": ["ti.sin({e})", "ti.cos({e})", "ti.tanh({e})", "ti.exp(ti.sin({e}))", "ti.sqrt(abs({e}) + 1)"],
    "inverses": ["ti.log(abs({e}) + 1)", "ti.atan2({e}, abs({e}) + 1)", "ti.asin(ti.sin({e}) / 2)"],
    "powers": ["({e} ** {small})"],
}
_BIT = {"": ["({e} & {e})", "({e} | {e})", "({e} ^ {e})"], "bool arithmetic": ["({e} + {e})", "({e} * {e})"]}

FEATURES = tuple(dict.fromkeys([*_COMMON, *_INTEGER, *_FLOAT, *_BIT, "casts", "constants", "logic", "indices"]))[1:]


class Place(NamedTuple):
    text: str
    type: Type
    is_writable: bool = False


class Storage(NamedTuple):
    """A field, a member of one, or an array."""

    pattern: str
    """With braces for the index."""
    type: Type
    offsets: tuple[int, ...]


class Function(NamedTuple):
    pattern: str
    parameters: Sequence[Type]
    result: Type


@dataclass
class Scope:
    places: list[Place] = field(default_factory=list)
    readable: list[Storage] = field(default_factory=list)
    """At any index."""
    coordinates: list[list[str]] = field(default_factory=list)
    """For each axis, expressions that are inside it."""


def spelled(kind: Type) -> str:
    if not kind.shape:
        return f"ti.{kind}"
    return f"ti.types.{'matrix' if kind.shape[1:] else 'vector'}({', '.join(map(str, kind.shape))}, ti.{kind.dtype})"


class Expressions:
    def __init__(self, random: Random, features: set[str], dtypes: list[ScalarType], axes: list[str]) -> None:
        self.random, self.features, self.dtypes, self.axes = random, features | {""}, dtypes, axes
        self.shapes: list[tuple[int, ...]] = [(), (), (2,), (3,), (2, 2)] if "tensors" in features else [()]
        self.scope = Scope()
        self.functions: list[Function] = []

    def pick(self, options: Sequence[T]) -> T:
        return self.random.choice(options)

    def chance(self, probability: float) -> bool:
        return self.random.randrange(100) >= 100 * (1 - probability)  # Shrinking a draw makes it false.

    def any_type(self) -> Type:
        return shaped(self.pick(self.shapes), self.pick(self.dtypes))

    def number(self, dtype: ScalarType) -> Any:
        if dtype.is_float:
            return self.pick([1.0, 0.0, -1.0, 0.5, -2.5, 3.0, 0.75, -1.25, 2.0, 0.1, 1.7, -0.3])
        edges = [dtype.highest, dtype.highest // 2 + 1, dtype.lowest + 1, dtype.highest - 2]
        return dtype.wrap(self.pick([1, 0, 2, 3, 5, -1, -2, -7, 100, *edges]))

    def literal(self, kind: Type) -> str:
        pattern = "ti.cast({}, ti.u1)" if kind.dtype is u1 else f"ti.{kind.dtype}({{}})"
        return self.composed(kind, lambda: pattern.format(self.number(kind.dtype)))

    def composed(self, kind: Type, scalar: Callable[[], str]) -> str:
        def nested(shape: tuple[int, ...]) -> str:
            return f"[{', '.join(nested(shape[1:]) for _ in range(shape[0]))}]" if shape else scalar()

        return ("{}", "ti.Vector({})", "ti.Matrix({})")[len(kind.shape)].format(nested(kind.shape))

    # Leaves

    def inside(self, extent: int | str, depth: int, known: Sequence[str] = ()) -> str:
        """An index from zero up to the extent."""
        if depth > 0 and "indices" in self.features and self.chance(0.4):
            return f"{self.expression(i32, depth - 1)} % {extent}"
        return self.pick(known) if known else str(self.random.randrange(extent if isinstance(extent, int) else 1))

    def element(self, storage: Storage, index: Sequence[str]) -> Place:
        shifted = [f"{at} + {offset}" if offset else at for at, offset in zip(index, storage.offsets)]
        return Place(storage.pattern.format(", ".join(shifted) or None), storage.type, is_writable=True)

    def anywhere(self, storage: Storage, depth: int) -> Place:
        axes = zip(self.axes, self.scope.coordinates or [[] for _ in self.axes], storage.offsets)
        return self.element(storage, [self.inside(extent, depth, known) for extent, known, _ in axes])

    def component(self, place: Place, depth: int) -> Place:
        at = ", ".join(self.inside(extent, depth) for extent in place.type.shape)
        return Place(f"{place.text}[{at}]", place.type.dtype, place.is_writable) if at else place

    def converted(self, text: str, source: ScalarType, target: ScalarType) -> str:
        if source.is_float and not target.is_float:
            text = f"ti.min(ti.max({text}, {-100 * target.is_signed}), 100)"
        return text if source is target else f"({text} != 0)" if target is u1 else f"ti.cast({text}, ti.{target})"

    def leaf(self, kind: Type, depth: int) -> str:
        visible: list[Place | Storage] = [*self.scope.readable, *self.scope.places]
        options = [x for x in visible if x.type.shape == kind.shape or not kind.shape]
        if not options or self.chance(0.4 if "constants" in self.features else 0.1):
            return self.literal(kind)
        exact = [x for x in options if x.type.dtype is kind.dtype]
        chosen = self.pick(exact if exact and self.chance(0.85) else options)
        place = self.anywhere(chosen, depth) if isinstance(chosen, Storage) else chosen
        text = (place if kind.shape else self.component(place, depth)).text
        return self.converted(text, place.type.dtype, kind.dtype)

    # Operations

    def condition(self, depth: int) -> str:
        if depth > 0 and "logic" in self.features and self.chance(0.3):
            template = self.pick(["({} and {})", "({} or {})", "(not {})"])
            return template.format(self.condition(depth - 1), self.condition(depth - 1))
        if self.chance(0.5):
            return f"({self.leaf(i32, 0)} & {self.pick([1, 2, 3])} {self.pick(['==', '!='])} 0)"
        left, right = (self.expression(self.pick(self.dtypes), depth - 1) for _ in range(2))
        return f"({left} {self.pick(['<', '<=', '>', '>=', '=='])} {right})"

    def expression(self, kind: Type, depth: int) -> str:
        if depth <= 0 or not self.chance(0.85):
            return self.leaf(kind, depth)
        dtype, callees = kind.dtype, [function for function in self.functions if function.result == kind]
        if callees and self.chance(0.4):
            callee = self.pick(callees)
            return callee.pattern.format(*(self.expression(parameter, depth - 1) for parameter in callee.parameters))
        if "casts" in self.features and self.chance(0.15):
            source = self.pick(self.dtypes)
            return self.converted(self.expression(shaped(kind.shape, source), depth - 1), source, dtype)
        if "tensors" in self.features and dtype is not u1 and self.chance(0.3):
            return self.of_tensors(kind, depth - 1)
        if dtype is u1 and not kind.shape and self.chance(0.5):
            return self.condition(depth)
        groups = [_BIT] if dtype is u1 else [_COMMON, _FLOAT if dtype.is_float else _INTEGER]
        templates = [x for group in groups for name, some in group.items() if name in self.features for x in some]
        return self.pick(templates).format_map(_Gaps(lambda gap: self.gap(gap, kind, depth - 1)))

    def of_tensors(self, kind: Type, depth: int) -> str:
        vector, matrix = shaped((2,), kind.dtype), shaped((2, 2), kind.dtype)
        if kind.shape and self.chance(0.5):
            return self.composed(kind, lambda: self.expression(kind.dtype, depth))
        templates = {
            (): ["{v}.sum()", "{v}.dot({v})", "{v}.max()", "{m}.trace()", "{m}.determinant()"],
            (2,): ["({m} @ {v})", "{v}.yx", "{w}.zx"],
            (3,): ["{w}.cross({w})", "{v}.xxy"],
            (2, 2): ["({m} @ {m})", "{m}.transpose()", "{v}.outer_product({v})"],
        }
        kinds = {"v": vector, "w": shaped((3,), kind.dtype), "m": matrix}
        return self.pick(templates[kind.shape]).format_map(_Gaps(lambda gap: self.expression(kinds[gap], depth)))

    def gap(self, name: str, kind: Type, depth: int) -> str:
        dtype = kind.dtype
        match name:
            case "e":
                return self.expression(kind, depth)
            case "x":
                if dtype in (i32, f32) and self.chance(0.2):
                    return f"({self.number(dtype)})"
                narrower = [x for x in self.dtypes if promote(x, dtype) is promote(dtype, x) is dtype] or [dtype]
                return self.expression(shaped(self.pick([kind.shape, ()]), self.pick(narrower)), depth)
            case "c":
                return self.condition(depth)
            case "small":
                return self.pick(["2", "3"] + [f"({self.leaf(i32, 0)} & 3)"] * ("gradients" not in self.features))
            case "count":
                mask = dtype.bits - 1
                return self.pick([f"({self.leaf(i32, 0)} & {mask})", str(self.pick([1, 3, mask]))])
        negative = [f"(({{e}} | ti.{dtype}(-16)) & ti.{dtype}(-2))", f"ti.{dtype}(-3)"] * dtype.is_signed
        positive = [
            f"ti.{dtype}({self.pick([2, 3, 4, 7, dtype.highest])})",
            f"({{e}} & ti.{dtype}(15) | ti.{dtype}(1))",
        ]
        return self.pick(positive + negative).format(e=self.leaf(dtype, 0))


class _Gaps(dict[str, str]):
    """Fills each gap of a template anew."""

    def __init__(self, fill: Callable[[str], str]) -> None:
        self.fill = fill

    def __missing__(self, name: str) -> str:
        return self.fill(name)
