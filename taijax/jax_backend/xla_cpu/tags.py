"""The two XLA:CPU internals that taijax leans on. Without them results stay the same, but come slowly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func as func_dialect
from jax.interpreters import mlir

from taijax.jax_backend.lane_ops import Array

func: Any = func_dialect  # Its stubs lack the builders that it has at run time.

_tagged_call = core.Primitive("taijax_tagged_call")
_tagged_call.multiple_results = True
_tagged_call.def_abstract_eval(lambda *avals, body, tags: body.out_avals if body else avals)


def _lower(ctx: Any, *operands: Any, body: Any, tags: tuple[tuple[str, str], ...]) -> Any:
    inputs = [operand.type for operand in operands]
    outputs = [ir.RankedTensorType.get(aval.shape, mlir.dtype_to_ir_type(aval.dtype)) for aval in ctx.avals_out]
    module = ctx.module_context
    callee = func.FuncOp("native" if body else "fence", (inputs, outputs), visibility="private", ip=module.ip)
    module.symbol_table.insert(callee)
    with ir.InsertionPoint(callee.add_entry_block()):
        inner = ctx.replace(const_lowering={})  # The caller's constants are not in scope.
        results = mlir.lower_fun(core.jaxpr_as_fun(body))(inner, *callee.arguments) if body else callee.arguments
        func.ReturnOp(list(results))
    call = func.CallOp(callee, list(operands))
    call.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get({k: ir.StringAttr.get(v) for k, v in tags})
    return call.results


mlir.register_lowering(_tagged_call, _lower, platform="cpu")

_NOT_INLINED = ("inlineable", "false")


def fence(*arrays: Array) -> Sequence[Array]:
    """The same arrays, at no cost. XLA computes all of them before it uses any, and fuses nothing across.

    `lax.optimization_barrier` would not do: XLA:CPU removes it before it fuses.
    """
    results: Sequence[Array] = _tagged_call.bind(*arrays, body=None, tags=(_NOT_INLINED,))
    return results


def native(function: Callable[..., Sequence[Array]], first: Array, *rest: Array) -> Sequence[Array]:
    """`function(first, *rest)` as one machine-code function, loops and all, with no runtime dispatch inside.

    XLA aborts the process if its optimiser leaves a parameter of such a call unused. So a fence outside
    keeps constants from being moved in, and one inside uses them all; returning `first`, which must not
    be a constant, keeps that one alive.
    """

    def body(*arrays: Array) -> list[Array]:
        fenced = fence(*arrays)
        return [fenced[0], *function(*fenced)]

    operands = fence(first, *rest)
    tags = (_NOT_INLINED, ("xla_cpu_small_call", "true"))
    results: Sequence[Array] = _tagged_call.bind(*operands, body=jax.make_jaxpr(body)(*operands), tags=tags)
    return results[1:]
