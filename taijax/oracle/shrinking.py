"""Makes a failing program shorter by edits of its syntax tree. The caller's test rejects those that make it invalid."""

from __future__ import annotations

import ast
import builtins
import copy
from collections.abc import Callable, Iterator
from typing import Any

_BODIES = ("body", "orelse")


def _names(node: ast.AST, context: type = ast.expr_context) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, context)}


def _defined(s: ast.stmt) -> str | None:
    """The name that a statement at the top level creates or fills."""
    match s:
        case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
            return name
        case ast.Import(names=[ast.alias(asname=alias)]):
            return alias
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="from_numpy") as method)):
            return ast.unparse(method).partition(".")[0]
    return None


def _drop_unused_parameters(tree: ast.Module) -> None:
    for function in (s for s in tree.body if isinstance(s, ast.FunctionDef)):
        used = set().union(*map(_names, function.body))
        kept = [parameter.arg in used for parameter in function.args.args]
        function.args.args = [x for x, is_kept in zip(function.args.args, kept) if is_kept]
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id == function.name:
                call.args = [x for x, is_kept in zip(call.args, kept) if is_kept]


def pruned(source: str) -> str:
    """Without the parameters, functions and fields that the launch does not use."""
    tree = ast.parse(source)
    _drop_unused_parameters(tree)
    needed: set[str | None] = {None}
    while missing := {name for s in tree.body if _defined(s) in needed for name in _names(s)} - needed:
        needed |= missing
    tree.body = [s for s in tree.body if _defined(s) in needed]
    return "".join(f"{line}\n" for line in ast.unparse(tree).splitlines() if line)


def _is_closed(source: str) -> bool:
    tree = ast.parse(source)
    bound = {x.arg for x in ast.walk(tree) if isinstance(x, ast.arg)} | set(map(_defined, tree.body))
    targets = (
        x.targets if isinstance(x, ast.Assign) else [x.target]
        for x in ast.walk(tree)
        if isinstance(x, ast.Assign | ast.For)
    )
    declared = {name for some in targets for target in some for name in _names(target, ast.Store)}
    return _names(tree) <= bound | declared | vars(builtins).keys()


def _is_name_of_a_type(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and ast.unparse(node).startswith("ti.")


def _parts(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return [*node.args, *([node.func.value] if isinstance(node.func, ast.Attribute) else [])]
    return [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]


def _simpler(node: ast.expr) -> Iterator[ast.expr]:
    is_value = not isinstance(getattr(node, "ctx", None), ast.Store)
    if isinstance(node, ast.Name | ast.Constant | ast.Tuple | ast.List) or _is_name_of_a_type(node):
        return
    if is_value and not (
        isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("range", "static", "grouped"))
    ):
        yield ast.Constant(1)
        yield from (
            x
            for x in _parts(node)
            if not isinstance(x, ast.List | ast.Tuple) and ast.unparse(x) != "ti" and not _is_name_of_a_type(x)
        )
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
        yield ast.Constant(0)


def _slots(node: ast.AST) -> Iterator[tuple[Any, Any]]:
    """Each expression under a node as its container and its key, outermost first."""
    for name, child in ast.iter_fields(node):
        pairs: list[tuple[Any, Any]]
        pairs = [(child, k) for k in range(len(child))] if isinstance(child, list) else [(vars(node), name)]
        for container, key in pairs:
            if isinstance(container[key], ast.AST) and name not in ("func", "annotation", "returns", "decorator_list"):
                if isinstance(container[key], ast.expr) and not isinstance(node, ast.Expr):
                    yield container, key
                yield from _slots(container[key])
            elif name == "func" and isinstance(child, ast.Attribute):
                yield from _slots(child)


Edit = tuple[Any, Any, Any]
"""`container[key] = value`."""


def _edits(tree: ast.Module) -> Iterator[Edit]:
    """The larger cuts come first."""
    functions = [s for s in tree.body if isinstance(s, ast.FunctionDef)][::-1]
    for s in tree.body:
        if isinstance(s, ast.Assign) and isinstance(s.value, ast.Constant):
            yield from ((vars(s), "value", ast.Constant(n)) for n in (1, 2, 5) if n != s.value.value)
    for node in (x for function in functions for x in ast.walk(function) if isinstance(x, ast.stmt)):
        for block in (getattr(node, name, []) for name in _BODIES):
            for k, s in reversed(list(enumerate(block))):
                if isinstance(node, ast.FunctionDef) and isinstance(s, ast.Return) and node.name == "kernel":
                    yield vars(node), slice(None), {"body": block[:k] or [ast.Pass()], "returns": None}
                elif len(block) > 1 or block is getattr(node, "orelse", None):
                    yield block, slice(k, k + 1), []
                for inner in filter(None, (getattr(s, name, None) for name in _BODIES)):
                    yield block, slice(k, k + 1), inner
                    if isinstance(s, ast.For) and isinstance(s.target, ast.Name):
                        yield block, slice(k, k + 1), ast.parse(f"{s.target.id} = 0").body + inner
    for function in functions:
        for container, key in _slots(function):
            yield from ((container, key, simpler) for simpler in _simpler(container[key]))
    for k, s in enumerate(tree.body):
        if isinstance(s, ast.Expr) and _defined(s):
            yield tree.body, slice(k, k + 1), []
        for data in () if isinstance(s, ast.FunctionDef) else (x for x in ast.walk(s) if isinstance(x, ast.List)):
            half = len(data.elts) // 2
            yield from ((vars(data), "elts", part) for part in (data.elts[:half], data.elts[half:]) if half)


def _candidates(source: str) -> Iterator[str]:
    tree = ast.parse(source)
    for container, key, value in list(_edits(tree)):
        before = copy.copy(container)
        if isinstance(container, dict) and isinstance(key, slice):
            container.update(value)
        else:
            container[key] = value
        text = ast.unparse(tree)
        if isinstance(container, dict):
            container.update(before)
        else:
            container[:] = before
        yield text


def shrunk(source: str, still_fails: Callable[[str], bool]) -> str:
    """After a cut that works it goes on from the same place, and it ends when a whole round has made none."""
    tried, position, has_shrunk = {source}, 0, False
    while True:
        for k, text in enumerate(_candidates(source)):
            if k >= position and (candidate := pruned(text)) not in tried and _size(candidate) < _size(source):
                tried.add(candidate)
                if _is_closed(candidate) and still_fails(candidate):
                    source, position, has_shrunk = candidate, k, True
                    break
        else:
            if not has_shrunk:
                return source
            position, has_shrunk = 0, False


def _size(source: str) -> tuple[int, int, str]:
    return source.count("\n"), len(source), source


def features(source: str) -> frozenset[str]:
    """The operators, calls, statements and types that a program's kernel and funcs use."""
    tree, found = ast.parse(source), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in ("Tape", "u1", "f16"):
            found.add(node.attr)
    for function in (s for s in tree.body if isinstance(s, ast.FunctionDef)):
        found |= {ast.unparse(x) for x in function.decorator_list} - {"ti.kernel", "ti.func"}
        for node in (x for s in function.body for x in ast.walk(s)):
            if isinstance(node, ast.operator | ast.While | ast.Break | ast.Continue | ast.If | ast.IfExp | ast.Invert):
                found.add(type(node).__name__)
            elif isinstance(node, ast.Call):
                found.add(ast.unparse(node.func).rpartition(".")[2])
    return frozenset(
        name for name in found if not (name[1:].isdigit() and name not in ("u1", "f16")) and name not in _EVERYWHERE
    )


_EVERYWHERE = frozenset({"Add", "Sub", "range", "ndrange", "grouped", "cast", "sum"})
