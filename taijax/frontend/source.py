"""A Python function's syntax tree, its positions in the file, and the names it can see."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from taijax.errors import Span, TaichiCompilationError, TaichiNameError

_PACKAGE = Path(__file__).parent.parent


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[int, ast.FunctionDef]:
    """A file's functions by first line. Parsing it whole keeps every position as the user sees it."""
    functions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    return {min([node.lineno, *(line.lineno for line in node.decorator_list)]): node for node in functions}


class Source:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = inspect.unwrap(function)
        self.name: str = self.function.__name__
        self.file: str = self.function.__code__.co_filename
        self.is_library = Path(self.file).is_relative_to(_PACKAGE)
        # Read now: the file may be edited or deleted before the first call.
        self.lines: list[str] = []
        with contextlib.suppress(OSError):
            self.lines = inspect.findsource(self.function)[0]

    @functools.cached_property
    def tree(self) -> ast.FunctionDef:
        tree = _definitions("".join(self.lines)).get(self.function.__code__.co_firstlineno)
        if tree is None or tree.name != self.name:
            raise TaichiCompilationError(
                f"the source of {self.name} cannot be found in {self.file}; "
                "a kernel must be written with `def`, in a file or a notebook"
            )
        return tree

    def span(self, node: ast.stmt | ast.expr | ast.arg, caller: Span | None = None) -> Span:
        """Where a node stands. Code from our own library is blamed on the line that called it."""
        if self.is_library and caller:
            return caller
        text = self.lines[node.lineno - 1].rstrip()
        encoded = text.encode()  # The parser counts columns in bytes.
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        start, stop = (len(encoded[:column].decode()) for column in (node.col_offset, end))
        return Span(self.file, node.lineno, self.name, text, start, stop, caller)

    def outer_names(self) -> Mapping[str, Any]:
        captured = {}
        for name, cell in zip(self.function.__code__.co_freevars, self.function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # Not assigned yet.
                captured[name] = cell.cell_contents
        return ChainMap(captured, self.function.__globals__, vars(builtins))


def annotations_of(owner: Any) -> dict[str, Any]:
    """The annotations of what the user is decorating, with strings evaluated where it is being defined."""
    annotations = inspect.get_annotations(owner)
    if not any(isinstance(annotation, str) for annotation in annotations.values()):
        return annotations
    frame: FrameType = sys._getframe(1)
    while (
        frame.f_back
        and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE)
        and (frame.f_globals["__name__"] != owner.__module__)
    ):
        frame = frame.f_back
    try:
        return inspect.get_annotations(owner, locals=frame.f_locals, eval_str=True)
    except NameError as error:
        raise TaichiNameError(f"in an annotation of {owner.__name__}: {error}") from None
