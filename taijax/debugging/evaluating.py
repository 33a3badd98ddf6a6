"""Runs what is typed at the prompt as the kernel would: it is translated in the names of a frame, and interpreted."""

from __future__ import annotations

import ast
import copy
from dataclasses import replace
from typing import Any

import numpy as np

from taijax.errors import TaichiError, TaichiRuntimeError
from taijax.frontend.arrays import ArrayParameter
from taijax.frontend.builder import Builder
from taijax.frontend.expr import Expr
from taijax.frontend.frames import Frame
from taijax.frontend.iteration import Box
from taijax.frontend.statements import Translator
from taijax.frontend.struct import Struct, type_of
from taijax.frontend.text import Text
from taijax.ir import nodes as ir
from taijax.ir import simt
from taijax.ir.analysis import cooperates, effects
from taijax.jax_backend.sparse import lowered
from taijax.refinterp.interpreter import Interpreter
from taijax.refinterp.mistakes import written
from taijax.runtime import program

_NOT_HERE = "that needs an array, a member or random numbers which this kernel does not use"


class Snippet:
    """An expression or a statement, ready to run whenever a launch stands in its frame."""

    def __init__(self, text: str, frame: Frame, may_assign: bool = False) -> None:
        source = copy.copy(frame.source)
        source.file, source.lines, source.name = "<prompt>", [text], "the prompt"
        statements: list[ast.stmt]
        try:
            statements = ast.parse(text).body if may_assign else [ast.Expr(ast.parse(text, mode="eval").body)]
        except SyntaxError as error:
            raise TaichiError(f"SyntaxError: {error.msg}") from None
        self.builder = builder = Builder(frame.span, program.current().config)
        builder.follow, builder.outermost_block = frame.follow, []
        builder.parallel_loop = loop = frame.parallel_loop and replace(frame.parallel_loop, body=[])
        translator = Translator(builder, source)
        translator.names.update(frame.names)
        self.value: Any = None
        with builder.activated():
            if len(statements) == 1 and isinstance(statements[0], ast.Expr):
                self.value = translator.value(statements[0].value)
            else:
                translator.block(statements)
        if new := {target.id for s in statements for target in _assigned(s)} - frame.names.keys():
            raise TaichiError(f"there is no local {new.pop()!r} to assign to")
        if any(map(cooperates, [*builder.body, *(loop.body if loop else ())])):
            raise TaichiError("that needs the other threads, which are not here; step over it and print its result")
        shown = _buffers_of(self.value).values() if isinstance(self.value, Box) else ()
        self.kernel = lowered(ir.Kernel("", (), (*builder.buffers, *shown), builder.body, ())).kernel

    def run(self, launch: Interpreter) -> Result:
        """It may read any field, but change only what the launch is known to."""
        kernel, running = self.kernel, program.current()
        others = [buffer for buffer in kernel.buffers if buffer not in launch.arrays]
        is_known = all(buffer in running.fields or buffer in running.sparse_memories for buffer in others)
        if self.builder.arguments or self.builder.seed or not is_known:
            raise TaichiRuntimeError(_NOT_HERE)
        changed = {root for root in effects(self.builder.body).writes if isinstance(root, ir.Buffer)}
        if changed and (others or changed.difference(effects(launch.kernel.body).writes)):
            raise TaichiRuntimeError("only a local, or a field that this kernel writes, can be changed here")
        arrays = [running.memory_of(x).contents() if x in others else launch.arrays[x] for x in kernel.buffers]
        reader = Interpreter(kernel, arrays)
        reader.values = launch.values
        reader.arrays.update({x: array for x, array in launch.arrays.items() if isinstance(x, simt.SharedArray)})
        reader.launch(())
        return Result(self.value, reader)


def _assigned(statement: ast.stmt) -> list[ast.Name]:
    return [x for x in statement.targets if isinstance(x, ast.Name)] if isinstance(statement, ast.Assign) else []


def _buffers_of(box: Box) -> dict[str, ir.Buffer]:
    return {"": box.buffer} if isinstance(box, ArrayParameter) else box._buffers()


class Result:
    def __init__(self, value: Any, reader: Interpreter) -> None:
        self.value, self.reader = value, reader

    def __bool__(self) -> bool:
        return all(self.reader.values[self.value.value]) if isinstance(self.value, Expr) else bool(self.value)

    def __str__(self) -> str:
        return self.shown(self.value)

    @property
    def type(self) -> str:
        if isinstance(self.value, Box) and (buffer := _buffers_of(self.value).get("")):
            return f"{buffer.type} of shape {self.reader.arrays[buffer].shape[: len(buffer.offset)]}"
        return str(type_of(self.value) or type(self.value).__name__)

    def shown(self, value: Any) -> str:
        reader = self.reader
        match value:
            case Expr():
                return written(reader.values[value.value], value.type)
            case Text():
                return repr(value.message().text(reader.scalars(value.values)))
            case Struct():
                return self.shown(value._values())
            case dict():
                return "{" + ", ".join(f"{key!r}: {self.shown(x)}" for key, x in value.items()) + "}"
            case list():
                return f"[{', '.join(map(self.shown, value))}]"
            case tuple():
                return f"({', '.join(map(self.shown, value))}{',' * (len(value) == 1)})"
            case Box() if value is self.value and (buffers := _buffers_of(value)):
                arrays = {member: _printed(reader.arrays[x]) for member, x in buffers.items()}
                return "\n".join(f"{member}: " * bool(member) + text for member, text in arrays.items())
        return repr(value)


def _printed(array: Any) -> str:
    return np.array2string(array, threshold=64) if isinstance(array, np.ndarray) else "a large sparse field; index it"
