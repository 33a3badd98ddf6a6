"""The *live* members of template arguments: those that a kernel takes anew at each call, and does not compile in.

They are the ndarrays that it reaches from such an argument, as in `self.buffers[0]`, and the numbers of an
object marked `template_primitives=False`. Translation finds them, and notes the path to each.
"""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

from taijax.frontend.builder import Step
from taijax.runtime.inputs import Inputs
from taijax.runtime.ndarray import Ndarray
from taijax.runtime.parameters import Parameter, parameter_for
from taijax.types.annotations import NdarrayType

_NUMBERS = (int, float, bool)
_COLLECTIONS = (list, tuple, dict)
_BY_ARRAY = parameter_for(NdarrayType)


class Path(NamedTuple):
    root: int
    """Among the template arguments."""
    steps: tuple[Step, ...] = ()


class Live(NamedTuple):
    path: Path
    kind: type

    def gather(self, inputs: Inputs) -> bool:
        """Whether the member is still there, and of its kind."""
        try:
            value = inputs.templates[self.path.root]
            for step in self.path.steps:
                if not isinstance(value, _COLLECTIONS):  # Its other members may be compiled in.
                    inputs.key.append(inputs.identify(value))
                value = step.from_(value)
        except (AttributeError, LookupError, TypeError):
            return False
        if type(value) is self.kind:
            self.parameter.gather(value, inputs)
        return type(value) is self.kind

    @property
    def parameter(self) -> Parameter:
        return _BY_ARRAY if issubclass(self.kind, Ndarray) else parameter_for(self.kind)


class MemberFinder:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.found: list[Live] = []
        self.received: dict[Path, Any] = {}
        self.owners = {id(root): (root, Path(k), False) for k, root in enumerate(inputs.templates)}
        """The objects reached so far, with their latest paths and whether the numbers under them are live."""

    def __call__(self, owner: Any, step: Step) -> Any:
        value = step.from_(owner)
        if id(owner) not in self.owners or not step.is_constant:
            return value
        _, path, lifts = self.owners[id(owner)]
        path, lifts = path._replace(steps=(*path.steps, step)), lifts or _lifts_numbers(owner)
        is_member = hasattr(type(owner), "_template_primitives") or dataclasses.is_dataclass(owner)
        if isinstance(value, Ndarray) or (lifts and is_member and type(value) in _NUMBERS):
            return self.receive(path, value)
        if not isinstance(value, (*_NUMBERS, str)):
            self.owners[id(value)] = value, path, lifts
        return value

    def receive(self, path: Path, value: Any) -> Any:
        if path not in self.received:
            live = Live(path, type(value))
            live.gather(self.inputs)
            self.found.append(live)
            self.received[path] = live.parameter.receive(value, str(path.steps[-1].key), self.inputs)
        return self.received[path]


def _lifts_numbers(owner: Any) -> bool:
    return not getattr(type(owner), "_template_primitives", True)
