"""Copies between memories, as launches."""

from __future__ import annotations

from dataclasses import replace

from taijax.ir.library import copier
from taijax.runtime.launch import Binding, Call, Code
from taijax.runtime.memory import Memory
from taijax.runtime.program import Program
from taijax.types.compound import Type


def _copier(running: Program, given: Type, wanted: Type, sizes: tuple[int, ...], is_new: bool) -> Code:
    kernel = copier(given, wanted, sizes)
    return Code(replace(kernel, fresh=kernel.buffers[1:] if is_new else ()), running.backend)


def copy_call(
    running: Program, source: Memory, target: Memory, sizes: tuple[int, ...], starts: list[int], is_new: bool = False
) -> Call:
    """The target `is_new` if nothing has been stored in it."""
    code = running.made(_copier, source.element, target.element, sizes, is_new)
    return Call(Binding(code, [source, target]), starts)


def copy_whole(running: Program, source: Memory, target: Memory) -> None:
    running.session.launch(copy_call(running, source, target, source.shape, [0] * 2 * len(source.shape)))
