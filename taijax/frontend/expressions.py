"""Evaluates the expressions of a kernel or a func, left to right."""

from __future__ import annotations

import ast
import operator
import string
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from taijax.errors import Span, TaichiCompilationError, TaichiError, TaichiNameError, TaichiSyntaxError, TaichiTypeError
from taijax.frontend import intrinsics, text, typed
from taijax.frontend.builder import Builder, Step
from taijax.frontend.expr import Expr, lower
from taijax.frontend.iteration import Box
from taijax.frontend.matrix import is_run_time
from taijax.frontend.operand import HOST_OPS, Operand, apply
from taijax.frontend.source import Source
from taijax.frontend.struct import Struct
from taijax.frontend.variables import assign, choose, copy_to_variables, read, unpack

OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv"},
    **{ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "shl", ast.RShift: "shr"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.USub: "neg", ast.Invert: "invert"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
_PYTHON_COMPARISONS: dict[type[ast.AST], Callable[[Any, Any], bool]] = {
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}


class Evaluator:
    def __init__(self, builder: Builder, source: Source, caller: Span | None) -> None:
        self.builder, self.source, self.caller = builder, source, caller
        self.outer_names = source.outer_names()
        self.names: ChainMap[str, Any] = ChainMap()

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.names = self.names.new_child()
        try:
            yield
        finally:
            self.names = self.names.parents

    @contextmanager
    def at(self, node: ast.stmt | ast.expr | ast.arg) -> Iterator[None]:
        """Blame this node for what is emitted, and for what goes wrong, meanwhile."""
        outer, span = self.builder.span, self.source.span(node, self.caller)
        self.builder.span = span
        try:
            yield
        except TaichiError as error:
            raise error.at(span) from None
        except RecursionError:
            raise
        except Exception as error:  # Compile-time code is arbitrary Python.
            kind = TaichiTypeError if isinstance(error, TypeError) else TaichiCompilationError
            raise kind(f"{type(error).__name__}: {error}", span) from None
        finally:
            self.builder.span = outer

    def value(self, node: ast.expr) -> Any:
        with self.at(node):
            return read(self.spelled(node, self._evaluate(node)))

    def place(self, node: ast.expr) -> Any:
        """Like `value`, but a variable or an element is not read yet, and so can be assigned to."""
        with self.at(node):
            return self.spelled(node, self._evaluate(node))

    def places(self, node: ast.expr) -> Any:
        """The same for each item, if it is a list that is written out."""
        return list(map(self.place, node.elts)) if isinstance(node, ast.List | ast.Tuple) else self.place(node)

    def spelled(self, node: ast.expr, value: Any) -> Any:
        """Note what the source calls a field, so that messages can do the same."""
        if isinstance(value, Box) and not self.source.is_library:
            for member, buffer in value._buffers().items():
                if buffer not in self.builder.spellings:
                    self.builder.spellings[buffer] = self.spelling(node) + member
        return value

    def spelling(self, node: ast.expr) -> str:
        match node:
            case ast.Subscript(slice=ast.Name(id=name)) if isinstance(key := self.names.get(name), int | str):
                return f"{self.spelling(node.value)}[{key!r}]"
        return ast.unparse(node)

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.look_up(node.id)
            case ast.Attribute():
                return self.builder.follow(self.place(node.value), Step(node.attr, is_attribute=True))
            case ast.Subscript():
                return self.subscript(self.place(node.value), self.value(node.slice))
            case ast.Slice():
                return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))
            case ast.Tuple():
                return tuple(self.items(node.elts))
            case ast.List():
                return self.items(node.elts)
            case ast.Dict():
                return self.dictionary(node)
            case ast.ListComp() | ast.GeneratorExp():
                return self.comprehension(node.generators, lambda: self.value(node.elt))
            case ast.DictComp():
                return dict(self.comprehension(node.generators, lambda: self.items([node.key, node.value])))
            case ast.UnaryOp():
                return self.unary(node.op, self.value(node.operand))
            case ast.BinOp():
                return self.binary(node.op, self.value(node.left), self.value(node.right))
            case ast.BoolOp():
                return self.boolean(node.op, node.values)
            case ast.Compare():
                return self.comparison(self.value(node.left), list(zip(node.ops, node.comparators)))
            case ast.IfExp():
                return self.conditional(node)
            case ast.NamedExpr():
                self.assign(node.target, self.value(node.value))
                return self.look_up(node.target.id)
            case ast.Call():
                return self.call(node)
            case ast.JoinedStr():
                pieces = self.items(node.values)
                return "".join(pieces) if self.builder.is_static else sum(pieces, text.Text())
            case ast.FormattedValue():
                return self.formatted(node)
        raise TaichiSyntaxError(f"{type(node).__name__} expressions are not part of the kernel language")

    # Names

    def look_up(self, name: str) -> Any:
        for names in self.names, self.outer_names:
            if name in names:
                return names[name]
        raise TaichiNameError(f"name {name!r} is not defined")

    def targets(self, target: ast.expr, value: Any) -> Iterator[tuple[ast.expr, Any]]:
        """Pair each single target in `a, (b, c)` with its part of the value."""
        if isinstance(target, ast.Tuple | ast.List):
            for inner, part in zip(target.elts, unpack(value, len(target.elts))):
                yield from self.targets(inner, part)
        else:
            yield target, value

    def define(self, target: ast.expr, value: Any, may_shadow: bool = False) -> None:
        """Let new names stand for the value itself, with no variable in between."""
        for name, part in self.targets(target, value):
            if not isinstance(name, ast.Name):
                raise TaichiSyntaxError("a plain name is needed here")
            if name.id in self.names and name.id != "_" and not may_shadow:
                raise TaichiSyntaxError(f"{name.id!r} is already defined, and cannot be defined again [var.scope]")
            self.names[name.id] = part

    def assign(self, target: ast.expr, value: Any) -> None:
        """The first assignment to a name declares a variable; later ones store into it."""
        for single, part in self.targets(target, value):
            with self.at(single):
                if isinstance(single, ast.Name) and (single.id not in self.names or self.is_spent(single.id)):
                    if isinstance(part, np.ndarray) and part.shape:
                        raise TaichiTypeError("a variable cannot hold a NumPy array; use ti.Vector() or ti.static()")
                    self.names[single.id] = copy_to_variables(single.id, part)
                else:
                    assign(self._evaluate(single), part)

    def is_spent(self, name: str) -> bool:
        """`_` may be reused for a throwaway value inside `for _ in ...`."""
        return name == "_" and type(self.names[name]) in (Expr, int)

    # Collections

    def subscript(self, container: Any, key: Any) -> Any:
        if isinstance(container, np.ndarray) and is_run_time(key):
            raise TaichiTypeError("a NumPy array takes a run-time index only as an argument: see ti.types.ndarray()")
        return self.builder.follow(container, Step(key, is_attribute=False))

    def items(self, nodes: list[ast.expr]) -> list[Any]:
        parts = (self.value(n.value) if isinstance(n, ast.Starred) else [self.value(n)] for n in nodes)
        return [item for part in parts for item in part]

    def dictionary(self, node: ast.Dict) -> dict[Any, Any]:
        entries: dict[Any, Any] = {}
        written: set[Any] = set()
        for key_node, value_node in zip(node.keys, node.values):
            if key_node is None:
                entries |= self.value(value_node)
                continue
            if (key := self.value(key_node)) in written:
                raise TaichiSyntaxError(f"member {key!r} is given twice")
            written.add(key)
            entries[key] = self.value(value_node)
        return entries

    def comprehension(self, clauses: list[ast.comprehension], item: Callable[[], Any]) -> list[Any]:
        if not clauses:
            return [item()]
        clause, items = clauses[0], []
        with self.builder.unrolling(self.value(clause.iter)) as elements:
            for element in elements:
                with self.scope():
                    self.define(clause.target, element, may_shadow=True)
                    with self.builder.setting(is_static=True):
                        is_wanted = all(self.value(test) for test in clause.ifs)
                    items += self.comprehension(clauses[1:], item) if is_wanted else []
        return items

    # Operators

    def unary(self, op: ast.unaryop, operand: Any) -> Any:
        if isinstance(op, ast.Not):
            return _truth(operand) == 0 if isinstance(operand, Operand) else not operand
        return +operand if isinstance(op, ast.UAdd) else HOST_OPS[OPERATORS[type(op)]](operand)

    def binary(self, op: ast.operator | ast.cmpop, left: Any, right: Any) -> Any:
        if type(op) in _PYTHON_COMPARISONS:
            if not (self.builder.is_static or self.source.is_library):
                raise TaichiSyntaxError("`is` and `in` are decided at compile time, so they need ti.static(...)")
            if isinstance(op, ast.Is | ast.IsNot) and {type(left), type(right)} <= {int, float}:
                raise TaichiSyntaxError("numbers are compared with `==`, not with `is`")
            return _PYTHON_COMPARISONS[type(op)](left, right)
        if isinstance(left, Struct) or isinstance(right, Struct):
            raise TaichiTypeError("structs have no arithmetic and no comparisons; use their members")
        if isinstance(op, ast.Mod) and isinstance(left, str) and is_run_time(right):
            return text.percent_format(left, right)
        return HOST_OPS[OPERATORS[type(op)]](left, right)  # Run-time values overload Python's operators.

    def boolean(self, op: ast.boolop, operands: list[ast.expr]) -> Any:
        first = self.value(operands[0])
        if len(operands) == 1:
            return first
        return _short_circuit(isinstance(op, ast.And), first, lambda: self.boolean(op, operands[1:]))

    def comparison(self, left: Any, chain: list[tuple[ast.cmpop, ast.expr]]) -> Any:
        (op, node), *rest = chain
        right = self.value(node)
        holds = self.binary(op, left, right)
        return _short_circuit(True, holds, lambda: self.comparison(right, rest)) if rest else holds

    def conditional(self, node: ast.IfExp) -> Any:
        test = self.value(node.test)
        if not isinstance(test, Operand):
            return self.value(node.body if test else node.orelse)
        if test.ndim:
            raise TaichiSyntaxError("the condition must be a scalar; ti.select() chooses component by component")
        return choose(typed.condition(lower(test)), lambda: self.value(node.body), lambda: self.value(node.orelse))

    # Calls

    def is_call_to(self, function: Any, node: ast.expr) -> bool:
        if not isinstance(node, ast.Call):
            return False
        name = node.func
        while isinstance(name, ast.Attribute):
            name = name.value
        # Only dotted names that start outside the kernel are sure to emit nothing when evaluated twice.
        return isinstance(name, ast.Name) and name.id not in self.names and self.place(node.func) is function

    def call(self, node: ast.Call) -> Any:
        callee = self.place(node.func)
        if callee is intrinsics.static and any(self.is_call_to(intrinsics.static, arg) for arg in node.args):
            raise TaichiSyntaxError("ti.static() cannot be nested")
        if callee is super and not node.args:
            return super(self.look_up("__class__"), self.look_up(self.source.function.__code__.co_varnames[0]))
        is_static = self.builder.is_static or any(callee is f for f in intrinsics.COMPILE_TIME)
        place = self.places if hasattr(type(callee), "takes_lists_of_references") else self.place
        with self.builder.setting(is_static=is_static):
            args: list[Any] = []
            for arg in node.args:
                by_reference = not isinstance(arg, ast.Starred) and _takes_reference(callee, len(args))
                args += [place(arg)] if by_reference else self.items([arg])
            kwargs: dict[str, Any] = {}
            for keyword in node.keywords:
                evaluate = place if _takes_reference(callee, keyword.arg) else self.value
                kwargs |= {keyword.arg: evaluate(keyword.value)} if keyword.arg else self.value(keyword.value)
            if _is_str_format(callee) and not is_static:
                return text.format_string(callee.__self__, *args, **kwargs)
            for builtin, replacement in intrinsics.BUILTINS.items():
                if callee is builtin:
                    return replacement(*args, **kwargs)
            return callee(*args, **kwargs)

    def formatted(self, node: ast.FormattedValue) -> Any:
        value = self.value(node.value)
        if node.conversion != -1 and not is_run_time(value):
            value = string.Formatter().convert_field(value, chr(node.conversion))
        with self.builder.setting(is_static=True):
            spec = self.value(node.format_spec) if node.format_spec else ""
        return format(value, spec) if self.builder.is_static else text.interpolate(value, spec)


def _is_str_format(callee: Any) -> bool:
    return isinstance(callee, BuiltinMethodType) and isinstance(callee.__self__, str) and callee.__name__ == "format"


def _takes_reference(callee: Any, parameter: int | str | None) -> bool:
    if isinstance(callee, MethodType):
        return _takes_reference(callee.__func__, parameter + 1 if isinstance(parameter, int) else parameter)
    if hasattr(type(callee), "takes_reference"):
        return bool(callee.takes_reference(parameter))
    return parameter in (0, "x") and any(callee is f for f in intrinsics.TAKE_REFERENCE)


def _truth(value: Any) -> Any:
    return Expr(typed.truth(lower(value))) if is_run_time(value) else value != 0


def _short_circuit(is_and: bool, first: Any, rest: Callable[[], Any]) -> Any:
    """`first and rest()`, or `first or rest()`. Tensors are combined component by component."""
    if not isinstance(first, Operand):
        return rest() if bool(first) == is_and else first
    if first.ndim:
        return apply("and" if is_and else "or", _truth(first), _truth(rest()))

    def checked_rest() -> Any:
        value = rest()
        truth = _truth(value)  # Refuses a float.
        return truth if isinstance(value, Operand) and value.ndim else value

    condition = typed.truth(lower(first))
    return choose(condition, *((checked_rest, lambda: first) if is_and else (lambda: first, checked_rest)))
