"""The launch as a JAX primitive. Each rule binds it again, on another `Operation`.

Every rule works under `enable_x64`, whatever the caller's setting.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from taijax.jax_backend.device import tpu
from taijax.jax_backend.lane_ops import Array
from taijax.jax_backend.program import compiler_options
from taijax.jax_backend.schedule import XLA_ACCELERATOR
from taijax.jax_backend.xla_cpu import tuned_anywhere
from taijax.tracing.contexts import outside
from taijax.tracing.operation import Form, Operation, Planes
from taijax.tracing.placing import is_partitioned, require_untracked

_launch = core.Primitive("taijax_launch")
_launch.multiple_results = True


def _in_x64(rule: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(rule)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        with jax.enable_x64(True), outside():
            return rule(*args, **kwargs)

    return wrapped


def _bind(operation: Operation, *flat: Array) -> Any:
    return _launch.bind(*flat, operation=operation, claim=operation.form.backend.claim)


@_in_x64
def launch(operation: Operation, planes: Planes) -> tuple[Planes, Array | None]:
    """Gives the outputs, and the fault word if there is one."""
    # A rule may be handed a Python float, or a NumPy array that JAX was taking to be narrower.
    typed = [jnp.asarray(plane, x.type.dtype.numpy) for x in operation.inputs for plane in planes[x]]
    require_untracked(typed)
    flat = _bind(operation, *typed)
    return operation.grouped(operation.outputs, flat), flat[-1] if operation.form.kernel.is_checked else None


def _jitted(form: Form, operation: Operation) -> Any:
    options = compiler_options(form.backend.fast_math)
    return jax.jit(functools.partial(_bind, operation), compiler_options=options)


@_in_x64
def _evaluate(*flat: Array, operation: Operation, claim: object) -> Any:
    with jax.disable_jit(False):
        outputs = operation.form.made(_jitted, operation)(*flat)
    operation.form.backend.pace(outputs)
    return outputs


def _types(*_: Any, operation: Operation, claim: object) -> tuple[list[Any], Any]:
    form = operation.form
    word = [jax.core.ShapedArray((), np.int32)] * form.kernel.is_checked
    effects = operation.jaxpr(form.backend.traced_target).effects if form.effects.talks else core.no_effects
    return [aval for buffer in operation.outputs for aval in operation.avals(buffer)] + word, effects


@_in_x64
def _lower(on_cpu: bool, ctx: Any, *operands: Any, operation: Operation, claim: object) -> Any:
    if "tpu" in (ctx.platforms or ctx.module_context.platforms):
        tpu.require_runnable(operation.form.kernel)
    target = operation.form.backend.traced_target
    if not on_cpu or is_partitioned(ctx):  # Native calls cannot hold collectives.
        target = replace(XLA_ACCELERATOR, forced=target.forced)
    jaxpr = operation.jaxpr(target)
    function = tuned_anywhere(jaxpr) if target.stages else core.jaxpr_as_fun(jaxpr)
    return mlir.lower_fun(function)(ctx, *operands)


def _flattened(operation: Operation, outputs: Planes, word: Any) -> list[Any]:
    return [plane for buffer in operation.outputs for plane in outputs[buffer]] + [word] * (word is not None)


def _nonzero(planes: Planes) -> Planes:
    """A buffer is zero only if all its planes are."""
    live = {buffer: some for buffer, some in planes.items() if any(type(plane) is not ad.Zero for plane in some)}
    return {buffer: list(map(ad.instantiate_zeros, some)) for buffer, some in live.items()}


def _zero_tangent(value: Array) -> ad.Zero:
    return ad.Zero(jax.typeof(value).to_tangent_aval())


@_in_x64
def _jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, operation: Operation, claim: object
) -> tuple[list[Any], list[Any]]:
    """A launch that also fills logs, and then a linear one. Only the logs outlive a step of a loop."""
    given = operation.grouped(operation.inputs, primals)
    seeds = _nonzero(operation.grouped(operation.inputs, tangents))
    pair = operation.linearisation(tuple(seeds))
    saving = replace(operation, form=pair.saving, outputs=operation.outputs + pair.logs, pair=None)
    outputs, word = launch(saving, given)

    logs = {log: outputs[log] for log in pair.logs}
    known = {x: planes for x, planes in (given | logs).items() if x in pair.linear.kernel.buffers}
    sent = {pair.tangents[x]: [operation.spread(x, plane) for plane in planes] for x, planes in seeds.items()}
    wanted = {x: pair.tangents[x] for x in operation.outputs if x in pair.tangents}
    linear = operation.with_buffers((*known, *sent), (*wanted.values(),), {*logs, *sent}, form=pair.linear, pair=pair)
    pushed = launch(linear, known | sent)[0] if wanted else {}
    found = {x: pushed[wanted[x]] if x in wanted else list(map(_zero_tangent, outputs[x])) for x in operation.outputs}
    word_tangent = None if word is None else _zero_tangent(word)
    return _flattened(operation, outputs, word), _flattened(operation, found, word_tangent)


@_in_x64
def _transpose(cotangents: Sequence[Any], *flat: Any, operation: Operation, claim: object) -> list[Any]:
    given, pair = operation.grouped(operation.inputs, flat), operation.pair
    wanted = tuple(x for x, planes in given.items() if any(map(ad.is_undefined_primal, planes)))
    if pair is None or not set(wanted) <= set(pair.tangents.values()):
        raise NotImplementedError(f"the kernel {operation} is not known to be linear; use jax.vjp to transpose it")
    known = {x: planes for x, planes in given.items() if x not in pair.tangents.values()}
    sent = _nonzero(operation.grouped(operation.outputs, cotangents))
    form = pair.adjoint if operation.form is pair.linear else pair.linear
    pulled = launch(operation.with_buffers((*known, *sent), wanted, sent, form=form), known | sent)[0] if sent else {}
    return [
        pulled[x][k] if x in pulled and ad.is_undefined_primal(plane) else None
        for x, planes in given.items()
        for k, plane in enumerate(planes)
    ]


@_in_x64
def _batch(
    flat: Sequence[Array], axes: Sequence[int | None], *, operation: Operation, claim: object
) -> tuple[list[Any], list[Any]]:
    size = next(array.shape[axis] for array, axis in zip(flat, axes) if axis is not None)
    given, positions = operation.grouped(operation.inputs, flat), operation.grouped(operation.inputs, axes)
    tangents = operation.pair.tangents.values() if operation.pair else ()
    mapped = frozenset(x for x in given if x in tangents or any(axis is not None for axis in positions[x]))
    for x in mapped:
        given[x] = [batching.bdim_at_front(plane, axis, size) for plane, axis in zip(given[x], positions[x])]
    outputs, word = launch(replace(operation, batch=((size, mapped), *operation.batch)), given)
    results = _flattened(operation, outputs, word)
    return results, [None if result is word else 0 for result in results]


_launch.def_impl(_evaluate)
_launch.def_effectful_abstract_eval(_types)
mlir.register_lowering(_launch, functools.partial(_lower, True), platform="cpu")
mlir.register_lowering(_launch, functools.partial(_lower, False))
ad.primitive_jvps[_launch] = _jvp
ad.primitive_transposes[_launch] = _transpose
batching.primitive_batchers[_launch] = _batch
