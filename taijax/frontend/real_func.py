"""`ti.real_func`: a func that can return early and call itself.

Each call from outside becomes a `Routine`. Arguments and results pass through *mailboxes*: locals that are
declared just before the routine, and so are shared by all the calls that it makes to itself.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType
from typing import Any

from taijax.errors import TaichiSyntaxError, TaichiTypeError, blaming
from taijax.frontend.arrays import BufferView
from taijax.frontend.builder import Builder
from taijax.frontend.expr import Expr, PlaceReference
from taijax.frontend.functions import Func
from taijax.frontend.statements import Translator
from taijax.frontend.struct import convert
from taijax.frontend.translation import as_result
from taijax.frontend.variables import assign, copy_to_variables, read
from taijax.ir import nodes as ir
from taijax.ir.analysis import cooperates, walk
from taijax.types.annotations import (
    AnyTextureType,
    BufferViewType,
    NdarrayType,
    RefType,
    Result,
    Template,
    result_type,
    spells,
)
from taijax.types.compound import resolve


@dataclass(frozen=True)
class _Passed:
    """How one argument gets to the callee."""

    fixed: Any
    """The part that is compiled in. A call that differs in it needs a routine of its own."""
    sent: Any = ()
    """The part that goes through a mailbox."""
    receive: Callable[[Any], Any] | None = None
    """From the mailbox to what the parameter stands for, unless that is `fixed`."""
    write_back: PlaceReference | None = None
    """The callee works on the mailbox itself, whose contents then go here."""


@dataclass(frozen=True)
class _Activation:
    function: RealFunc
    name: str
    fixed: tuple[Any, ...]
    mailboxes: list[Any]
    result: Any


class _RoutineTranslator(Translator):
    result_type: Result

    def leave(self, node: ast.Return) -> None:
        value = as_result(node.value and self.value(node.value), self.result_type)
        if value is not None:
            assign(self.result, value)
        self.builder.emit(ir.Return)


class RealFunc(Func):
    def check_annotations(self) -> None:
        for name in self.names:
            if not self.is_compiled_in(name):
                self.annotated(name, lambda kind: resolve(kind.dtype if isinstance(kind, RefType) else kind))
        self.annotated("return", result_type)

    def is_compiled_in(self, name: str) -> bool:
        kinds = Template, NdarrayType, BufferViewType, BufferView, AnyTextureType
        return any(spells(self.annotations.get(name), kind) for kind in kinds)

    def inline(self, builder: Builder, arguments: dict[str, Any]) -> Any:
        running = [activation for activation in builder.routines if activation.function is self]
        passed = [self.passed(name, value, running) for name, value in arguments.items()]
        lent = [argument.write_back.place.root for argument in passed if argument.write_back is not None]
        if len(set(lent)) < len(lent):
            raise TaichiSyntaxError("a call to itself cannot pass one of a function's own locals as two ti.ref()s")
        fixed = tuple(argument.fixed for argument in passed)
        if activation := next((other for other in running if _is_same(other.fixed, fixed)), None):
            changed = self.recurse(builder, activation, passed)
        else:
            activation = self.enter(builder, passed, fixed)
            changed = activation.mailboxes
        for argument, value in zip(passed, changed):
            if argument.write_back is not None:
                argument.write_back.store(value)
        return read(activation.result)

    def enter(self, builder: Builder, passed: list[_Passed], fixed: tuple[Any, ...]) -> _Activation:
        kind = self.annotated("return", result_type)
        mailboxes = [copy_to_variables(name, argument.sent) for name, argument in zip(self.names, passed)]
        routine = ir.Routine(f"{self.source.name}.{len(builder.routines)}", [], span=builder.span)
        activation = _Activation(self, routine.name, fixed, mailboxes, copy_to_variables("result", _zero(kind)))
        with builder.setting(block=routine.body, routines=(*builder.routines, activation)):
            translator = _RoutineTranslator(builder, self.source, caller=builder.span)
            translator.result, translator.result_type = activation.result, kind
            for name, argument, mailbox in zip(self.names, passed, mailboxes):
                translator.names[name] = argument.receive(mailbox) if argument.receive else argument.fixed
            translator.run()
        if kind is not None and not any(isinstance(node, ast.Return) for node in ast.walk(self.source.tree)):
            raise self.refusal("this function is annotated with a result, but returns none")
        if cooperates(routine) and any(isinstance(s, ir.Recurse) for s in walk(routine.body)):
            raise self.refusal("threads cannot work together through ti.simt in a function that recurses")
        builder.block.append(routine)
        return activation

    def recurse(self, builder: Builder, activation: _Activation, passed: list[_Passed]) -> list[Any]:
        """Gives what the callee left in the mailboxes that it works on. They get their old contents back."""
        in_use = [box if x.write_back is not None else () for x, box in zip(passed, activation.mailboxes)]
        before = read(in_use)
        assign(activation.mailboxes, [argument.sent for argument in passed])
        builder.emit(ir.Recurse, activation.name, builder.options.recursion_limit)
        after: list[Any] = read(in_use)
        assign(in_use, before)
        return after

    def passed(self, name: str, value: Any, running: list[_Activation]) -> _Passed:
        if isinstance(value, BufferView) and self.is_compiled_in(name):
            return _Passed(value.arr, (value.offset, value.size), lambda box: BufferView._of(value.arr, *read(box)))
        if self.is_compiled_in(name):
            return _Passed(self.receive(name, value))
        annotation = self.annotations[name]
        with blaming(f"parameter {name!r} of {self.source.name}"):
            if isinstance(annotation, RefType):
                return _by_reference(value, annotation, running)
            return _Passed(None, convert(value, resolve(annotation)), lambda box: copy_to_variables(name, box))


def _by_reference(value: Any, annotation: RefType, running: list[_Activation]) -> _Passed:
    if not isinstance(value, PlaceReference) or value.type != resolve(annotation.dtype):
        raise TaichiTypeError(f"a variable or an element of type {resolve(annotation.dtype)} is needed, not {value!r}")
    place = value.place
    is_known = any(place.root is fixed for activation in running for fixed in activation.fixed)
    if running and isinstance(place.root, ir.Var) and not is_known:  # Each call has its own, so it is lent by value.
        return _Passed(RefType, read(value), lambda mailbox: mailbox, write_back=value)

    def receive(mailbox: Any) -> PlaceReference:
        index, component = (tuple(at.value for at in part) for part in mailbox)
        return PlaceReference(ir.Place(place.root, index, component))

    return _Passed(place.root, [list(map(Expr, place.index)), list(map(Expr, place.component))], receive)


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, tuple | list) and type(a) is type(b):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return a is b or (isinstance(a, int | float | str | MethodType) and type(a) is type(b) and a == b)


def _zero(kind: Result) -> Any:
    return tuple(map(_zero, kind)) if isinstance(kind, tuple) else kind and convert(0, kind)
