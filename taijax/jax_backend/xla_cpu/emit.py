"""Traces a graph again, with its fences and tags."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from taijax.jax_backend.cpu_engine import STAGE
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.xla_cpu import faster, fences, tags
from taijax.jax_backend.xla_cpu.graph import FENCE, Graph, Slot, Step
from taijax.jax_backend.xla_cpu.splitting import PIECES, cut, split_long_stages


def tuned(closed_jaxpr: Any, is_repeatable: bool, is_compact: bool = False) -> Callable[..., list[Array]]:
    """The same function of flat arguments, in the form that XLA:CPU runs fastest. It runs nowhere else.

    It takes one more argument first: a u32 zero that the compiler cannot see. If it `is_compact`, the code between its
    loops is native too, and so runs on one thread.
    """
    graph = Graph(closed_jaxpr)
    _add_fences(graph)
    (cut if is_compact else split_long_stages)(graph)
    if is_repeatable:
        _round_products(graph)
    return functools.partial(_run, graph)


def tuned_anywhere(closed_jaxpr: Any) -> Callable[..., list[Array]]:
    """The same, for a launch within a larger program, which has no argument to take the zero from."""
    function = tuned(closed_jaxpr, is_repeatable=True)  # Any of them may be differentiated.
    # XLA evaluates a fence of constants, but not a barrier, and does no more of that once it has removed barriers.
    return lambda *arrays: function(*tags.fence(lax.optimization_barrier(np.uint32(0))), *arrays)


def _add_fences(graph: Graph) -> None:
    fences.order_reads_before_writes(graph)
    fences.keep_shared_work(graph)
    for step in graph.steps:
        for body in step.bodies:
            _add_fences(body)


def _round_products(graph: Graph) -> None:
    """LLVM would fuse some into sums and XLA regroup others, and which depends on the code around them."""
    for step in graph.steps:
        step.is_disguised = step.name == "mul" and step.outputs[0].aval.dtype.kind == "f"
        for body in step.bodies:
            _round_products(body)


def _run(graph: Graph, zero: Array, *arguments: Array) -> list[Array]:
    arrays, stored = dict(zip(graph.inputs, arguments)), fences.stored_slots(graph)

    def read(slots: list[Slot]) -> list[Array]:
        return [arrays.get(slot, slot.constant) for slot in slots]

    for step in graph.steps:
        results = _emit(step, zero, read(step.inputs))
        if step.name == "select_n" and step.outputs[0] in stored:
            results = [faster.blended(results[0], zero)]
        elif step.is_disguised:
            results = [faster.disguised(results[0], zero)]
        arrays.update(zip(step.outputs, results))
    return read(graph.outputs)


def _emit(step: Step, zero: Array, inputs: list[Array]) -> Sequence[Array]:
    if step.name == FENCE:
        return tags.fence(*inputs)
    if step.name == STAGE:
        return tags.native(functools.partial(_run, step.bodies[0]), zero, *inputs)
    if step.name == PIECES:
        return _run(step.bodies[0], zero, *inputs)
    primitive, params = step.equation.primitive, step.equation.params
    if step.name == "while":
        test, body = step.bodies
        middle = params["cond_nconsts"]
        end = middle + params["body_nconsts"]
        return lax.while_loop(
            lambda carry: _run(test, zero, *inputs[:middle], *carry)[0],
            lambda carry: _run(body, zero, *inputs[middle:end], *carry),
            inputs[end:],
        )
    if function := faster.replacement(step):
        return [function(*inputs)]
    results = primitive.bind(*inputs, **params)
    return results if primitive.multiple_results else [results]
