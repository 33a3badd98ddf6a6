"""A Python function's syntax tree, its positions in the file, and the names it can see."""

from __future__ import annotations
import __future__

import ast
import builtins
import contextlib
import functools
import inspect
import linecache
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from taijax.errors import Span, TaichiCompilationError, TaichiSyntaxError

_PACKAGE = Path(__file__).parent.parent


class UnknownAnnotation(TaichiSyntaxError):
    """A string annotation that cannot be evaluated, or not yet."""


class _File:
    """Parsing a file whole keeps every position as the user sees it."""

    def __init__(self, text: str) -> None:
        self.definitions: dict[int, ast.FunctionDef | ast.ClassDef] = {}
        """By each line of their decorators, and by the line of `def` or `class`."""
        self.imports: set[str] = set()
        flags = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        try:
            module = compile(text, "<kernel>", "exec", flags)
        except SyntaxError:  # It is not the text that ran.
            return
        for node in reversed(list(ast.walk(module))):  # Inner classes first, as they have the say on private names.
            if isinstance(node, ast.ClassDef):
                _mangle_private_names(node)
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                first = min([node.lineno, *(line.lineno for line in node.decorator_list)])
                self.definitions.update(dict.fromkeys(range(first, node.lineno + 1), node))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [x.name for x in node.names]
                self.imports.update(name.partition(".")[0] for name in names)


def _mangle_private_names(cls: ast.ClassDef) -> None:
    for node in ast.walk(cls):
        slot = "id" if isinstance(node, ast.Name) else "attr"
        if (name := getattr(node, slot, "")).startswith("__") and not name.endswith("__") and cls.name.strip("_"):
            setattr(node, slot, f"_{cls.name.lstrip('_')}{name}")


_parsed = functools.lru_cache(maxsize=32)(_File)


class Source:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = inspect.unwrap(function)
        if not inspect.isfunction(self.function):
            raise TaichiSyntaxError(f"a kernel or a func is made from a function, not from {function!r}")
        self.name: str = self.function.__code__.co_name
        self.file: str = self.function.__code__.co_filename
        self.is_library = Path(self.file).is_relative_to(_PACKAGE)
        # Read now: the file may be edited or deleted before the first call.
        self.lines = _lines_of(self.file, self.function.__globals__)
        self.postpones_annotations = bool(self.function.__code__.co_flags & __future__.annotations.compiler_flag)
        self._uncaptured = self._names_for_annotations() if self.postpones_annotations else {}

    def _names_for_annotations(self) -> dict[str, Any]:
        """Python does not capture a name that only a postponed annotation in the body uses."""
        if not (around := _names_in(_frames_around(self.function))):
            return {}
        annotations = (node.annotation for node in ast.walk(self.tree) if isinstance(node, ast.AnnAssign))
        used = {name.id for annotation in annotations for name in ast.walk(annotation) if isinstance(name, ast.Name)}
        return {name: around[name] for name in used if name in around}

    @functools.cached_property
    def _file(self) -> _File:
        return _parsed("".join(self.lines))

    @functools.cached_property
    def tree(self) -> ast.FunctionDef:
        tree = self._file.definitions.get(self.function.__code__.co_firstlineno)
        if not isinstance(tree, ast.FunctionDef) or tree.name != self.name:
            raise TaichiCompilationError(
                f"the source of {self.name} cannot be found in {self.file}; "
                "it must be written with `def`, in a file or in a notebook cell that no magic such as %%time runs"
            )
        return tree

    @property
    def statements(self) -> list[ast.stmt]:
        """Those of the body, after its docstring."""
        return self.tree.body[ast.get_docstring(self.tree, clean=False) is not None :]

    @property
    def is_quadrants(self) -> bool:
        """Its file was written for Quadrants, which has a few conventions of its own."""
        return "quadrants" in self._file.imports

    def span(self, node: ast.stmt | ast.expr | ast.arg, caller: Span | None = None) -> Span:
        """Where a node stands. Code from our own library is blamed on the line that called it."""
        if self.is_library and caller:
            return caller
        text, start = self.lines[node.lineno - 1].rstrip(), node.col_offset
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        if not text.isascii():  # The parser counts columns in bytes.
            start, end = (len(text.encode()[:column].decode()) for column in (start, end))
        return Span(self.file, node.lineno, self.name, text, start, end or len(text), caller)

    def outer_names(self) -> Mapping[str, Any]:
        captured = {}
        for name, cell in zip(self.function.__code__.co_freevars, self.function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # Not assigned yet.
                captured[name] = cell.cell_contents
        return ChainMap(captured, self._uncaptured, self.function.__globals__, vars(builtins))


def _lines_of(file: str, module_names: dict[str, Any]) -> list[str]:
    linecache.checkcache(file)
    return [line.removeprefix("\ufeff") for line in linecache.getlines(file, module_names)]  # A zip keeps a BOM.


def _frames_in(module: str) -> Iterator[FrameType]:
    """The running frames of a module, innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") == module:
            yield frame
        frame = frame.f_back


def definition_of(cls: type) -> list[ast.stmt]:
    """The body of the class that is being decorated, or nothing if it has no source."""
    for frame in _frames_in(cls.__module__):
        file = _parsed("".join(_lines_of(frame.f_code.co_filename, frame.f_globals)))
        node = file.definitions.get(frame.f_lineno)
        if isinstance(node, ast.ClassDef) and node.name == cls.__name__:
            return node.body
    return []


def _frames_around(owner: Any) -> list[FrameType]:
    """Of the class and the functions inside which something is being defined."""
    enclosing = owner.__qualname__.replace(".<locals>", "").split(".")[:-1]
    return [frame for frame in _frames_in(owner.__module__) if frame.f_code.co_name in enclosing] if enclosing else []


def _names_in(frames: list[FrameType]) -> dict[str, Any]:
    return dict(ChainMap(*(dict(frame.f_locals) for frame in frames)))


def annotations_of(owner: Any) -> Callable[[], dict[str, Any]]:
    """Gives the annotations of what the user is decorating, with strings evaluated where it is being defined.

    It may be called later, when a name that was still missing has been bound.
    """
    has_strings = any(isinstance(annotation, str) for annotation in inspect.get_annotations(owner).values())
    frames = _frames_around(owner) if has_strings else []

    def evaluate() -> dict[str, Any]:
        try:
            return inspect.get_annotations(owner, locals=_names_in(frames), eval_str=True)
        except (NameError, SyntaxError) as error:
            raise UnknownAnnotation(f"in an annotation of {owner.__name__}: {error}") from None

    return evaluate
