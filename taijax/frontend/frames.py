"""Where a statement of the source stands, and what its names mean there."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from taijax.errors import Span
from taijax.frontend.source import Source
from taijax.ir.nodes import For


class Frame:
    def __init__(
        self,
        source: Source,
        span: Span,
        scopes: Sequence[Mapping[str, Any]],
        follow: Callable[..., Any],
        caller: Frame | None,
        parallel_loop: For | None,
    ) -> None:
        self.source, self.span, self.scopes, self.follow, self.caller = source, span, scopes, follow, caller
        self.parallel_loop = parallel_loop
        self.depth: int = caller.depth + 1 if caller else 0
        self._sizes = list(map(len, scopes))  # Scopes only grow, so they need not be copied.

    @property
    def names(self) -> dict[str, Any]:
        """Those that are defined before the statement, the oldest first."""
        known = (itertools.islice(scope.items(), size) for scope, size in zip(self.scopes, self._sizes))
        return {name: value for items in reversed(list(known)) for name, value in items}

    def stack(self) -> Iterator[Frame]:
        """From the kernel's frame down to this one."""
        yield from self.caller.stack() if self.caller else ()
        yield self
