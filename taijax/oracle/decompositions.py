"""Decompositions, which another implementation may compute in any way that meets the spec [linalg.svd]."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, declare, lower
from taijax.frontend.typed import convert
from taijax.ir import nodes as ir
from taijax.oracle.ranges import ANY_FLOAT, Range, ends, floats
from taijax.refinterp.interpreter import Interpreter
from taijax.refinterp.values import Components

ORTHOGONAL = {"svd": (True, False, True), "polar_decompose": (True, False), "sym_eig": (False, True)}
"""For each factor, whether it is. Such a factor is free [linalg.freedom], or else may be ill-conditioned."""


@dataclass(frozen=True, eq=False)
class Decomposition(ir.Routine):
    operand: ir.Var
    factors: tuple[ir.Var, ...]

    def allowed(self, operand: Components) -> dict[ir.Var, Components]:
        bounds = list(map(ends, operand))
        middle, spread = [(low + high) / 2 for low, high in bounds], sum(high - low for low, high in bounds)
        if not math.isfinite(spread):
            return {factor: [ANY_FLOAT] * factor.type.size for factor in self.factors}
        interpreter = Interpreter(ir.Kernel(self.name, (), (), self.body, ()), ())
        interpreter.values.update([(self.operand, middle), *((factor, []) for factor in self.factors)])
        interpreter.launch(())
        allowed = {}
        for factor, is_orthogonal in zip(self.factors, ORTHOGONAL[self.name]):
            accuracy = math.sqrt(floats(factor.type.dtype).epsilon)
            error, values = accuracy * max(map(abs, middle)) + 2 * spread, interpreter.values[factor]
            unit = Range(-1 - accuracy, 1 + accuracy)
            allowed[factor] = [unit if is_orthogonal else Range(x - error, x + error) for x in values]
        return allowed


def as_one_step(function: Callable[..., Any], is_quadrants: bool) -> Callable[..., Any]:
    def decompose(A: Any, dt: object = None) -> tuple[Expr, ...]:
        builder = current()
        operand, body = declare("matrix", lower(A)), ir.Block()
        with builder.setting(block=body, is_quadrants=is_quadrants):
            values = list(map(lower, function(Expr(operand.value), dt)))
        factors = [declare("factor", convert(lower(0), value.type)) for value in values]
        with builder.setting(block=body):
            for factor, value in zip(factors, values):
                factor.store(Expr(value))
        roots = tuple(factor.place.root for factor in factors)
        builder.emit(Decomposition, function.__name__, body, operand.place.root, roots)
        return tuple(Expr(factor.value) for factor in factors)

    return decompose
