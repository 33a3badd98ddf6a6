"""A jaxpr as a list of steps that can be edited: calls inlined, repeats merged and dead code dropped."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jax.extend import core

from taijax.jax_backend.cpu_engine import STAGE

FENCE = "fence"


@dataclass(eq=False)
class Slot:
    aval: Any
    constant: Any = None
    source: Slot | None = None
    """The array that this is a reshape of."""
    is_literal: bool = False
    """XLA will fold it to one number."""

    @property
    def memory(self) -> Slot:
        return self.source or self


@dataclass(eq=False)
class Step:
    name: str
    inputs: list[Slot]
    outputs: list[Slot]
    equation: Any = None
    bodies: list[Graph] = field(default_factory=list)
    """A stage's body, or a loop's test and body."""
    is_disguised: bool = False

    def overwrites(self) -> list[int]:
        """The positions of the inputs that should be updated in place."""
        if self.name == "dynamic_update_slice" or self.name.startswith("scatter"):
            return [0]
        if self.name == "ffi_call":
            return [position for position, _ in self.equation.params["input_output_aliases"]]
        if not self.bodies:
            return []
        body = self.bodies[-1]
        first = len(self.inputs) - len(body.inputs)
        return [first + k for k, slot in enumerate(body.inputs) if slot in body.overwritten]


class Graph:
    def __init__(self, closed: Any) -> None:
        self.steps: list[Step] = []
        self._known: dict[object, list[Slot]] = {}
        self.inputs = [Slot(aval) for aval in closed.in_avals]
        self.outputs = self._inline(closed, self.inputs)
        self._drop_dead_steps()
        self.overwritten = {step.inputs[k].memory for step in self.steps for k in step.overwrites()}

    def part(self, steps: list[Step], inputs: list[Slot], outputs: list[Slot]) -> Graph:
        """Some of its steps as a graph of their own, with the same slots."""
        part = copy.copy(self)
        part.steps, part.inputs, part.outputs = steps, inputs, outputs
        return part

    def _constant(self, value: Any, aval: Any) -> Slot:
        array = np.asarray(value, aval.dtype)
        return self._known.setdefault((aval, array.tobytes()), [Slot(aval, value, is_literal=array.size == 1)])[0]

    def _inline(self, closed: Any, arguments: Sequence[Slot]) -> list[Slot]:
        jaxpr = closed.jaxpr
        slots = dict(zip(jaxpr.invars, arguments))
        slots.update((var, self._constant(value, var.aval)) for var, value in zip(jaxpr.constvars, closed.consts))

        def read(atoms: Sequence[Any]) -> list[Slot]:
            return [self._constant(a.val, a.aval) if isinstance(a, core.Literal) else slots[a] for a in atoms]

        for equation in jaxpr.eqns:
            slots.update(zip(equation.outvars, self._add(equation, read(equation.invars))))
        return read(jaxpr.outvars)

    def _add(self, equation: Any, inputs: list[Slot]) -> list[Slot]:
        name, params = equation.primitive.name, equation.params
        outputs = [Slot(var.aval) for var in equation.outvars]
        step = Step(name, inputs, outputs, equation)
        if name == "jit" and params["name"] == STAGE:
            step.name, step.bodies = STAGE, [Graph(params["jaxpr"])]
        elif name in ("jit", "custom_jvp_call"):
            return self._inline(params.get("jaxpr") or params["call_jaxpr"], inputs)
        elif name == "while":
            step.bodies = [Graph(params["cond_jaxpr"]), Graph(params["body_jaxpr"])]
        elif not equation.effects:
            for output in outputs:
                output.is_literal = bool(inputs) and all(slot.is_literal for slot in inputs)
            if name == "reshape":
                inputs[0] = outputs[0].source = inputs[0].memory
                if inputs[0].aval.shape == outputs[0].aval.shape:
                    return inputs
            earlier = self._known.setdefault((name, *inputs, *params.items()), outputs)
            if earlier is not outputs:
                return earlier
        self.steps.append(step)
        return outputs

    def _drop_dead_steps(self) -> None:
        live, kept = set(self.outputs), []
        for step in reversed(self.steps):
            if step.equation.effects or not live.isdisjoint(step.outputs):
                live.update(step.inputs)
                kept.append(step)
        self.steps = kept[::-1]
