"""Makes a failing program shorter by edits of its syntax tree. The caller's test rejects those that make it invalid."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from taijax.oracle.pruning import functions, is_closed, pruned, subject

_BLOCKS = ("body", "orelse")
_ITERABLES = ("range", "static", "grouped")


class Edit(NamedTuple):
    node: ast.AST
    field: str
    value: Any


def _splice(node: ast.AST, field: str, k: int, items: list[Any]) -> Edit:
    whole = getattr(node, field)
    return Edit(node, field, whole[:k] + items + whole[k + 1 :])


def _smaller_extents(tree: ast.Module) -> Iterator[Edit]:
    for s in tree.body:
        if isinstance(s, ast.Assign) and isinstance(s.value, ast.Constant):
            yield from (Edit(s, "value", ast.Constant(extent)) for extent in (1, 2, 5))


def _fewer_statements(node: ast.AST) -> Iterator[Edit]:
    for field in _BLOCKS if isinstance(node, ast.stmt) else ():
        block = getattr(node, field, [])
        for k, s in reversed(list(enumerate(block))):
            if len(block) > 1 or field == "orelse":
                yield _splice(node, field, k, [])
            for inner in filter(None, (getattr(s, name, None) for name in _BLOCKS)):
                yield _splice(node, field, k, inner)
                if isinstance(s, ast.For) and isinstance(s.target, ast.Name):
                    yield _splice(node, field, k, ast.parse(f"{s.target.id} = 0").body + inner)


def _is_value(node: ast.AST) -> bool:
    """Not a target, a list of values, an iterable or a name in `ti`."""
    if not isinstance(node, ast.expr) or isinstance(node, ast.Tuple | ast.List):
        return False
    if isinstance(node, ast.Call):
        return not ast.unparse(node.func).endswith(_ITERABLES)
    return not (re.fullmatch(r"ti(\.\w+)*", ast.unparse(node)) or isinstance(getattr(node, "ctx", None), ast.Store))


def _simpler(node: ast.AST) -> Iterator[ast.AST]:
    if _is_value(node) and not isinstance(node, ast.Name | ast.Constant):
        yield ast.Constant(0 if isinstance(getattr(node, "op", None), ast.Mod) else 1)  # That one may be an index.
        if isinstance(node, ast.Call):
            yield from filter(_is_value, [*node.args, *ast.iter_child_nodes(node.func)])
        else:
            yield from filter(_is_value, ast.iter_child_nodes(node))


def _simpler_operands(node: ast.AST) -> Iterator[Edit]:
    for field, child in () if isinstance(node, ast.Expr) else ast.iter_fields(node):
        if isinstance(child, list):
            yield from (_splice(node, field, k, [x]) for k, item in enumerate(child) for x in _simpler(item))
        elif isinstance(child, ast.AST) and field != "func":
            yield from (Edit(node, field, x) for x in _simpler(child))


def _less_data(tree: ast.Module) -> Iterator[Edit]:
    for k, s in enumerate(tree.body):
        if isinstance(s, ast.Expr) and subject(s):
            yield _splice(tree, "body", k, [])
        for data in () if isinstance(s, ast.FunctionDef) else ast.walk(s):
            if isinstance(data, ast.List) and (half := len(data.elts) // 2):
                yield from (Edit(data, "elts", part) for part in (data.elts[:half], data.elts[half:]))


def _edits(tree: ast.Module) -> list[Edit]:
    """The larger cuts come first."""
    code = functions(tree)[::-1]
    nodes = [node for function in code for s in function.body for node in ast.walk(s)]
    statements = (edit for node in [*code, *nodes] for edit in _fewer_statements(node))
    operands = (edit for node in nodes for edit in _simpler_operands(node))
    return [*_smaller_extents(tree), *statements, *operands, *_less_data(tree)]


def _candidates(source: str, first: int) -> Iterator[tuple[int, str]]:
    tree = ast.parse(source)
    for k, (node, field, value) in list(enumerate(_edits(tree)))[first:]:
        before = getattr(node, field)
        setattr(node, field, value)
        text = ast.unparse(tree)
        setattr(node, field, before)
        yield k, pruned(text)


def _size(source: str) -> tuple[int, int, str]:
    return source.count("\n"), len(source), source


def shrunk(source: str, still_fails: Callable[[str], bool]) -> str:
    """After a cut that works it goes on from the same place, and it ends when a whole round has made none."""
    tried, position = {source}, 0
    while True:
        for k, candidate in _candidates(source, position):
            if candidate not in tried and _size(candidate) < _size(source) and is_closed(candidate):
                tried.add(candidate)
                if still_fails(candidate):
                    source, position = candidate, k
                    break
        else:
            if not position:
                return source
            position = 0
