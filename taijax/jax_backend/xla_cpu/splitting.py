"""Cuts a very long stage into several, since LLVM's time for one function grows faster than its length.

The loops that are too long for one piece are then run by XLA's runtime, at a microsecond or so for each piece.
"""

from __future__ import annotations

from collections.abc import Iterator

from taijax.jax_backend.cpu_engine import STAGE
from taijax.jax_backend.xla_cpu.graph import FENCE, Graph, Slot, Step

PIECES = "pieces"
"""A step that just runs its body, whose own steps are stages and loops of them."""

_LONGEST_STAGE, _PIECE = 4000, 1200
_VECTOR_LOOP, _VECTOR_OP = 15, 2  # What LLVM gets to compile, where a scalar operation counts one.


def split_long_stages(graph: Graph) -> None:
    for step in graph.steps:
        if step.name != STAGE:
            for body in step.bodies:
                split_long_stages(body)
        elif _length(step) > _LONGEST_STAGE:
            step.name = PIECES
            cut(step.bodies[0])


def _within(step: Step) -> Iterator[Step]:
    yield step
    for body in step.bodies:
        for inner in body.steps:
            yield from _within(inner)


def _needs_runtime(step: Step) -> bool:
    is_call = step.name in ("ffi_call", "sort") or step.name.startswith("scatter")
    return is_call or bool(step.equation and step.equation.effects)


def _length(step: Step) -> int:
    if step.bodies:
        return _VECTOR_LOOP + sum(_length(inner) for body in step.bodies for inner in body.steps)
    made = step.inputs[1:2] if step.name == "dynamic_update_slice" else step.outputs[:1]
    if all(slot.aval.size == 1 for slot in made):
        return 1
    return _VECTOR_LOOP if step.name == FENCE or step.overwrites() else _VECTOR_OP


def cut(graph: Graph) -> None:
    """Into stages of a good length, which take in all the steps that can be in one."""
    last_use = {slot: k for k, step in enumerate(graph.steps) for slot in step.inputs}
    last_use.update(dict.fromkeys(graph.outputs, len(graph.steps)))
    steps: list[Step] = []
    start = filled = 0

    def close(end: int) -> None:
        if run := graph.steps[start:end]:
            made = dict.fromkeys(slot for step in run for slot in step.outputs)
            taken = (slot for step in run for slot in step.inputs if slot not in made and slot.constant is None)
            inputs: list[Slot] = list(dict.fromkeys(taken))
            outputs = [slot for slot in made if last_use.get(slot, 0) >= end]
            for inner in (inner for step in run for inner in _within(step) if inner.name == STAGE):
                inner.name = PIECES
            steps.append(Step(STAGE, inputs, outputs, bodies=[graph.part(run, inputs, outputs)]))

    for k, step in enumerate(graph.steps):
        length, parts = _length(step), list(_within(step))
        longest = _PIECE if any(part.name == STAGE for part in parts[1:]) else _LONGEST_STAGE
        if (step.bodies and length > longest) or any(map(_needs_runtime, parts)):
            close(k)
            step.name = PIECES if step.name == STAGE else step.name
            for body in step.bodies[-1:]:
                cut(body)
            steps.append(step)
            start, filled = k + 1, 0
        elif filled + length > _PIECE:
            close(k)
            start, filled = k, length
        else:
            filled += length
    close(len(graph.steps))
    graph.steps = steps
