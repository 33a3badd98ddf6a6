"""Copies between memories, as launches."""

from __future__ import annotations

from taijax.ir.library import copier
from taijax.runtime.launch import Call, Code
from taijax.runtime.memory import Memory
from taijax.runtime.program import Program
from taijax.types.compound import Type


def _copier(running: Program, given: Type, wanted: Type, sizes: tuple[int, ...]) -> Code:
    return Code(copier(given, wanted, sizes), running.backend)


def copy_call(running: Program, source: Memory, target: Memory, sizes: tuple[int, ...], starts: list[int]) -> Call:
    return Call(running.made(_copier, source.element, target.element, sizes), starts, [source, target])


def copy_whole(running: Program, source: Memory, target: Memory) -> None:
    running.session.launch(copy_call(running, source, target, source.shape, [0] * 2 * len(source.shape)))
