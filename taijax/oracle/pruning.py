"""Takes from a generated program what its launch does not use."""

from __future__ import annotations

import ast
import builtins


def functions(tree: ast.Module) -> list[ast.FunctionDef]:
    return [s for s in tree.body if isinstance(s, ast.FunctionDef)]


def _names(node: ast.AST, context: type = ast.expr_context) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, context)}


def subject(s: ast.stmt) -> str | None:
    """The name that a statement at the top level creates or fills."""
    match s:
        case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
            return name
        case ast.Import(names=[ast.alias(asname=alias)]):
            return alias
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="from_numpy") as method)):
            return ast.unparse(method).partition(".")[0]
    return None


def _trim_signature(function: ast.FunctionDef, tree: ast.Module) -> None:
    used = set().union(*map(_names, function.body))
    kept = [k for k, parameter in enumerate(function.args.args) if parameter.arg in used]
    function.args.args = [function.args.args[k] for k in kept]
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id == function.name:
            call.args = [call.args[k] for k in kept]
    if not any(isinstance(s, ast.Return) for s in ast.walk(function)):
        function.returns = None


def pruned(source: str) -> str:
    tree = ast.parse(source)
    for function in functions(tree):
        _trim_signature(function, tree)
    needed: set[str | None] = {None}
    while missing := {name for s in tree.body if subject(s) in needed for name in _names(s)} - needed:
        needed |= missing
    tree.body = [s for s in tree.body if subject(s) in needed]
    return "".join(f"{line}\n" for line in ast.unparse(tree).splitlines() if line)


def is_closed(source: str) -> bool:
    """Whether each name is at least bound somewhere."""
    tree = ast.parse(source)
    parameters = {x.arg for x in ast.walk(tree) if isinstance(x, ast.arg)}
    return _names(tree) <= {*parameters, *map(subject, tree.body), *_names(tree, ast.Store), *vars(builtins)}
