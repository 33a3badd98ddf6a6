"""The *live* members of template arguments: those that a kernel takes anew at each call, and does not compile in.

They are the ndarrays that it reaches from such an argument, as in `self.buffers[0]`, and the numbers of an
object marked `template_primitives=False`. Translation finds them, and notes the path to each.
"""

from __future__ import annotations

import dataclasses
import functools
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from taijax.frontend.builder import Step
from taijax.runtime.inputs import Inputs
from taijax.runtime.ndarray import Ndarray
from taijax.runtime.parameters import Parameter, parameter_for
from taijax.types.annotations import NdarrayType
from taijax.types.compound import resolve

_KINDS: dict[type, Any] = {
    Ndarray: Ndarray,
    bool: bool | np.bool_,
    int: int | np.integer,
    float: float | np.floating,
}
_parameter_for = functools.cache(parameter_for)  # It is asked at each launch.
_GONE = object()


def _kind_of(value: object) -> type | None:
    for kind, classes in _KINDS.items():
        if isinstance(value, classes):
            return kind
    return None


class Path(NamedTuple):
    root: int
    """Among the template arguments."""
    steps: tuple[Step, ...] = ()

    def end(self, inputs: Inputs) -> Any:
        """The objects on the way join the key, since their other members may be compiled in."""
        try:
            value = inputs.templates[self.root]
            for step in self.steps:
                if not isinstance(value, (list, tuple, dict)):
                    inputs.key.append(inputs.identify(value))
                value = step.from_(value)
        except (AttributeError, LookupError, TypeError):
            return _GONE
        return value


class Member(NamedTuple):
    path: Path
    kind: type

    def gather(self, inputs: Inputs) -> bool:
        """Whether the member is still there, and of its kind."""
        value = self.path.end(inputs)
        if is_there := _kind_of(value) is self.kind:
            self.parameter.gather(value, inputs)
        return is_there

    @property
    def parameter(self) -> Parameter:
        return _parameter_for(NdarrayType if self.kind is Ndarray else resolve(self.kind))


class Alias(NamedTuple):
    """Two paths that led to one object. Its members are found by the first, so they must still agree."""

    first: Path
    second: Path

    def gather(self, inputs: Inputs) -> bool:
        return self.first.end(inputs) is self.second.end(inputs)


Live = tuple[Member | Alias, ...]


class MemberFinder:
    """Evaluates `a.b` and `a[b]` for the translator."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.received: dict[Member, Any] = {}
        self.aliases: dict[Alias, None] = {}
        self.owners = {id(root): (root, Path(k), False) for k, root in enumerate(inputs.templates)}
        """The objects reached so far, with their paths and whether the numbers under them are live."""

    def __call__(self, owner: Any, step: Step) -> Any:
        value = step.from_(owner)
        if id(owner) not in self.owners or not step.is_constant:
            return value
        _, path, lifts = self.owners[id(owner)]
        path = path._replace(steps=(*path.steps, step))
        lifts = lifts or not getattr(type(owner), "_template_primitives", True)
        has_members = hasattr(type(owner), "_template_primitives") or dataclasses.is_dataclass(owner)
        kind = _kind_of(value)
        if kind and (kind is Ndarray or (lifts and has_members and not isinstance(value, Enum))):
            return self.receive(Member(path, kind), value)
        if not kind and (first := self.owners.setdefault(id(value), (value, path, lifts))[1]) != path:
            self.aliases[Alias(first, path)] = None
        return value

    def receive(self, member: Member, value: Any) -> Any:
        if member not in self.received:
            member.gather(self.inputs)
            self.received[member] = member.parameter.receive(value, str(member.path.steps[-1].key), self.inputs)
        return self.received[member]

    def finish(self) -> Live:
        """What each call must gather. It has been gathered for this one."""
        paths = [member.path for member in self.received]
        aliases = [alias for alias in self.aliases if any(_leads_to(alias.first, path) for path in paths)]
        for alias in aliases:
            alias.gather(self.inputs)
        return (*self.received, *aliases)


def _leads_to(start: Path, path: Path) -> bool:
    return start == Path(path.root, path.steps[: len(start.steps)])
