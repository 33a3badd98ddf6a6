"""Copies between memories, as launches."""

from __future__ import annotations

from taijax.ir import nodes as ir
from taijax.ir.editing import Writer
from taijax.runtime.launch import Call, Code
from taijax.runtime.memory import Memory
from taijax.runtime.program import Program
from taijax.types.compound import Type
from taijax.types.scalar import i32


def _copier(running: Program, given: Type, wanted: Type, sizes: tuple[int, ...]) -> Code:
    """Copies a box. Its arguments are where that starts in the source, and then in the target."""
    source, target = (
        ir.Buffer(name, kind, (0,) * len(sizes)) for name, kind in [("source", given), ("target", wanted)]
    )
    starts = tuple(ir.Argument(i32, "start") for _ in 2 * sizes)
    out = Writer()
    with out.over(*sizes, parallel=True) as point:
        at = [out.apply("add", start, step) for start, step in zip(starts, 2 * point)]
        value = out.emit(ir.Apply, wanted, "cast", (out.load(source, *at[: len(sizes)]),))
        out.store(target, value, *at[len(sizes) :])
    return Code(ir.Kernel("copy", starts, (source, target), out.block, (), is_checked=False), running.backend)


def copy_call(running: Program, source: Memory, target: Memory, sizes: tuple[int, ...], starts: list[int]) -> Call:
    return Call(running.made(_copier, source.element, target.element, sizes), starts, [source, target])


def copy_whole(running: Program, source: Memory, target: Memory) -> None:
    running.session.launch(copy_call(running, source, target, source.shape, [0] * 2 * len(source.shape)))
