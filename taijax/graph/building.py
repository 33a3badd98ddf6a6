"""`GraphBuilder` and its sequences."""

from __future__ import annotations

from typing import Any

from taijax.errors import TaichiRuntimeTypeError, user_facing
from taijax.graph.arguments import Arg
from taijax.graph.dispatch import Dispatch, by_name, unbound
from taijax.graph.running import Graph


class Sequential:
    """Dispatches that can be appended to a graph any number of times."""

    def __init__(self, builder: GraphBuilder) -> None:
        self._builder = builder
        self._dispatches: list[Dispatch] = []

    @user_facing
    def dispatch(self, kernel_fn: Any, *args: Arg) -> None:
        self._dispatches.append(self._builder._admitted(kernel_fn, args))


class GraphBuilder:
    def __init__(self) -> None:
        self._parts: list[list[Dispatch]] = []
        """A sequence may still grow after it has been appended."""
        self._translated: set[Dispatch] = set()
        self._args: dict[str, Arg] = {}

    @user_facing
    def dispatch(self, kernel_fn: Any, *args: Arg) -> None:
        """Add one launch, with an `Arg` for each parameter."""
        self._parts.append([self._admitted(kernel_fn, args)])

    def create_sequential(self) -> Sequential:
        return Sequential(self)

    @user_facing
    def append(self, node: Sequential) -> None:
        if not isinstance(node, Sequential):
            raise TaichiRuntimeTypeError(f"append takes what create_sequential() gives, not {node!r}")
        self._parts.append(node._dispatches)

    @user_facing
    def compile(self) -> Graph:
        numbers: dict[Dispatch, int] = {}
        order = [numbers.setdefault(dispatch, len(numbers)) for part in self._parts for dispatch in part]
        return Graph(list(numbers), order)

    def _admitted(self, kernel_fn: Any, args: tuple[Arg, ...]) -> Dispatch:
        unbound(kernel_fn)
        for arg in args:
            if not isinstance(arg, Arg):
                raise TaichiRuntimeTypeError(f"a dispatch takes ti.graph.Args, not {arg!r}; values go to run()")
        if (dispatch := Dispatch(kernel_fn, args)) not in self._translated:
            named = by_name([*self._args.values(), *args])
            dispatch.translate()
            self._args = named
            self._translated.add(dispatch)
        return dispatch
