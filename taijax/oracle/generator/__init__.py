"""Writes random Taichi programs that are well typed and free of undefined behaviour.

Each has a random subset of the features, so that a common fault does not hide the others.
"""

from __future__ import annotations

import importlib
from collections.abc import Collection
from random import Random
from typing import Any

from taijax.oracle.generator import expressions, statements
from taijax.oracle.generator.expressions import Function, Place, Storage, spelled
from taijax.oracle.generator.statements import Rights, Statements
from taijax.oracle.pruning import pruned
from taijax.types.compound import Type
from taijax.types.scalar import SCALAR_TYPES, f32, f64, i32, i64, u1

_CHANCES = {
    **dict.fromkeys([*expressions.FEATURES, *statements.FEATURES], 0.5),
    **{"tensors": 0.4, "structs": 0.2, "funcs": 0.3, "real funcs": 0.05, "arrays": 0.5, "offsets": 0.2},
    **{"two axes": 0.3, "serial code": 0.4, "gradients": 0.12, "optional gradients": 0.5},
}
FEATURES = tuple(_CHANCES)

_NOT_IN_GRADIENTS = {"real funcs", "arrays", "serial code", "atomics", "rounding", "bool arithmetic"}
_OPTIONAL_IN_GRADIENTS = {"while", "jumps", "halves"}  # [grad.optional]


def programs(without: Collection[str] = ()) -> Any:
    """A Hypothesis strategy for the source of such programs, less some of the `FEATURES`."""
    randoms = importlib.import_module("hypothesis.strategies").randoms(use_true_random=False)
    return randoms.map(lambda random: generate(random, without))


def generate(random: Random, without: Collection[str] = ()) -> str:
    features = {name for name, chance in _CHANCES.items() if random.randrange(100) >= 100 * (1 - chance)} - set(without)
    dtypes = [i32, *(random.choice([*SCALAR_TYPES, f32, f32]) for _ in range(random.randint(0, 3)))]
    if "gradients" in features:
        features -= _NOT_IN_GRADIENTS | (set() if "optional gradients" in features else _OPTIONAL_IN_GRADIENTS)
        dtypes = [i32, *[random.choice([f32, f32, f64])] * 3]
    return pruned(_Program(random, features, dtypes, ["M", "N"] if "two axes" in features else ["N"]).written())


def _tuple(items: list[Any]) -> str:
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"


class _Program(Statements):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.storages: list[Storage] = []
        self.arrays: dict[str, str] = {}
        """The kernel's array parameters, with their annotations."""
        self.loading: list[str] = []
        self.has_gradients = "gradients" in self.features

    def written(self) -> str:
        self.lines += ["import numpy as np", "import taichi as ti", "ti.init(fast_math=False)"]
        for axis, extents in zip(self.axes, [[3, 5, 9], [4, 7, 35]] if self.axes[1:] else [[5, 8, 37, 67, 270]]):
            self.line(f"{axis} = {self.pick(extents)}")
        if "structs" in self.features:
            self.struct = {"p": self.any_type(), "q": self.any_type()}
            self.line(f"Pair = ti.types.struct({', '.join(f'{k}={spelled(x)}' for k, x in self.struct.items())})")
        self.declare_storage()
        for _ in range(self.pick([1, 2]) * ("funcs" in self.features)):
            self.pick([self.func, self.func, self.mutator])()
        if "real funcs" in self.features:
            self.real_func()
        self.kernel()
        launch = f"kernel({', '.join(['3', *self.arrays])})"
        if self.has_gradients:
            launch = f"with ti.ad.Tape(loss):\n    {launch}"
        return "\n".join([*self.lines, *self.loading, launch])

    # Storage

    def values(self, kind: Type, axes: list[str]) -> str:
        numbers = [self.number(kind.dtype) for _ in range(self.pick([3, 7]))]
        return f"np.resize(np.array({numbers}, '{kind.dtype.numpy}'), {_tuple([*axes, *kind.shape])})"

    def declare_storage(self) -> None:
        for name in "abc":
            kind, axes = self.any_type(), self.axes if name == "a" or self.chance(0.8) else []
            offsets = tuple(self.pick([-3, 2]) * ("offsets" in self.features and name != "a") for _ in axes)
            if "arrays" in self.features and axes and kind.dtype is not u1 and self.chance(0.7):
                self.array(name, kind, self.values(kind, axes))
                self.storages.append(Storage(f"{name}[{{}}]", kind, (0,) * len(axes)))
                continue
            members = {f".{key}": x for key, x in self.struct.items()} if name == "c" and self.struct else {"": kind}
            options = f"shape={_tuple(axes)}" + f", offset={offsets}" * any(offsets)
            options += ", needs_grad=True" * (self.has_gradients and all(x.dtype.is_float for x in members.values()))
            self.line(
                f"{name} = ti.field({spelled(kind)}, {options})" if "" in members else f"c = Pair.field({options})"
            )
            for key, member in members.items():
                self.loading.append(f"{name}{key}.from_numpy({self.values(member, axes)})")
                self.storages.append(Storage(f"{name}[{{}}]{key}", member, offsets))
        if self.has_gradients:
            self.line(f"loss = ti.field(ti.{self.dtypes[-1]}, (), needs_grad=True)")
        else:
            self.array("ints", i64, f"np.zeros({_tuple(self.axes)}, 'int64')")
            self.array("reals", f64, f"np.zeros({_tuple(self.axes)}, 'float64')")

    def array(self, name: str, kind: Type, contents: str) -> None:
        self.line(f"{name} = {contents}")
        self.arrays[name] = f"ti.types.ndarray({spelled(kind)}, {len(self.axes)})"

    # Functions, which see only their arguments

    def func(self) -> None:
        name, result = self.fresh("f"), self.any_type()
        parameters = [Place(self.fresh("p"), kind, True) for kind in (result, self.any_type())]
        self.line("@ti.func")
        with self.block(f"def {name}({', '.join(x.text for x in parameters)})", *parameters):
            self.statements(3, 1)
            self.line(f"return {self.expression(result, 2)}")
        self.functions.append(Function(f"{name}({{}}, {{}})", [x.type for x in parameters], result))

    def mutator(self) -> None:
        name, kind = self.fresh("f"), self.any_type()
        self.line("@ti.func")
        with self.block(f"def {name}(target: ti.template(), by)", Place("target", kind, True), Place("by", kind, True)):
            self.statements(2, 1)
            self.line(f"target = {self.expression(kind, 1)}")
        self.mutators.append((name, kind))

    def real_func(self) -> None:
        name, dtype = self.fresh("f"), self.pick([dtype for dtype in self.dtypes if dtype is not u1])
        self.line("@ti.real_func")
        with self.block(
            f"def {name}(p: ti.{dtype}, depth: ti.i32) -> ti.{dtype}", Place("p", dtype), Place("depth", i32)
        ):
            self.declaration()
            with self.block(f"if depth <= 0 or {self.condition(0)}"):
                self.line(f"return {self.expression(dtype, 1)}")
            calls = [f"{name}({self.expression(dtype, 1)}, depth - 1)" for _ in range(self.pick([1, 2]))]
            self.line(f"return {' - '.join([*calls, self.expression(dtype, 1)])}")
        self.functions.append(Function(f"{name}({{}}, 2)", [dtype], dtype))

    # The kernel

    def kernel(self) -> None:
        parameters = ", ".join(["n: ti.i32", *(f"{name}: {annotation}" for name, annotation in self.arrays.items())])
        result = self.pick([i32, *self.dtypes]) if "serial code" in self.features else None
        self.line("@ti.kernel")
        with self.block(f"def kernel({parameters})" + f" -> ti.{result}" * bool(result), Place("n", i32)) as scope:
            scope.readable = scope.writable = self.storages
            for _ in range(self.pick([1, 1, 2])):
                if result:
                    self.declaration()
                    self.statements(2, 1)
                self.outer_loop()
            if result:
                self.line(f"return {self.expression(result, 1)}")

    def outer_loop(self) -> None:
        names, axes, is_serial = ["i", "j"][: len(self.axes)], ", ".join(self.axes), self.chance(0.15)
        index, box = ", ".join(names), f"ti.ndrange({axes})" if self.axes[1:] else "range(N)"
        headers = [(f"for {index} in {box}", ""), (f"for at in ti.grouped(ti.ndrange({axes}))", f"{index}, = at")]
        if self.axes[1:]:
            headers += [("for flat in range(M * N)", "i, j = flat // N, flat % N")]
            headers += [("for i, j in ti.ndrange((1, M), (n - 2, N))", "")]
        else:
            headers[1] = ("for i in range(n - 2, N)", "")
        header, unpacking = self.pick(headers if is_serial else [*headers, (f"for {index} in a", "")])
        if is_serial:
            self.line("ti.loop_config(serialize=True)")
        with self.block(header) as scope:
            if unpacking:
                self.line(unpacking)
            scope.jumps = ["continue", "break"] if is_serial else ["continue"]
            scope.coordinates = [self.coordinates(name, extent) for name, extent in zip(names, self.axes)]
            if self.has_gradients:
                scope.writable, scope.sums = [], [(Place("loss[None]", self.dtypes[-1]), "add")]
            elif not is_serial:
                self.share_out(scope, names)
            scope.places += [Place(name, i32) for name in names]
            outer = len(scope.places)
            self.declaration()
            self.statements(4, 2)
            for place in scope.places[outer:]:
                self.observe(place, index)

    def coordinates(self, name: str, extent: str) -> list[str]:
        moved = [f"{extent} - 1 - {name}", f"({name} + 1) % {extent}", f"ti.max({name} - 2, 0)", "0"]
        return [name, name, *moved, f"ti.min({name} + 1, {extent} - 1)", f"{name} // 2"]

    def share_out(self, scope: Rights, names: list[str]) -> None:
        """All iterations read a thing, or all update it with one op, or each has an element of its own."""
        variables, scope.places, scope.readable, scope.writable = scope.places, [], [], []
        for variable in variables:
            if variable.is_writable and "." not in variable.text and variable.type.dtype is not u1 and self.chance(0.5):
                scope.sums.append((variable, self.atomic_op(variable.type)))
            else:
                scope.places.append(variable._replace(is_writable=False))
        roles = {name: self.pick(["read", "own", "sum"]) for name in "abc"}
        for storage in self.storages:
            role = roles[storage.pattern[0]]
            if role == "own" and storage.offsets:
                scope.places.append(self.element(storage, names))
            elif role == "sum" and storage.type.dtype is not u1:
                scope.sums.append((storage, self.atomic_op(storage.type)))
            else:
                scope.readable.append(storage)

    def observe(self, place: Place, index: str) -> None:
        dtype = place.type.dtype
        wide = self.dtypes[-1] if self.has_gradients else f64 if dtype.is_float else i64
        value = self.converted(place.text, dtype, wide) + ".sum()" * bool(place.type.shape)
        if not self.has_gradients:
            self.line(f"{'reals' if dtype.is_float else 'ints'}[{index}] += {value}")
        elif dtype.is_float:
            self.line(f"loss[None] += {value}")
