"""What a running kernel tells its host: faults, which travel in the data, and messages, which do not."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import Span, TaichiAssertionError, UndefinedBehaviour
from taijax.ir import nodes as ir

NO_FAULT = np.int32(np.iinfo(np.int32).max)
"""The fault word holds the lowest number of a site that has failed, or this."""


class Reports:
    def __init__(self, hint: str = 'ti.init(backend="ref") names the iteration') -> None:
        self.hint = hint
        self.sites: dict[tuple[str, str, Span], int] = {}
        self._heard: list[tuple[int, ir.Print | ir.Fail, str]] = []
        self._failure: TaichiAssertionError | None = None

    def site(self, rule: str, cause: str, span: Span) -> int:
        return self.sites.setdefault((rule, cause, span), len(self.sites))

    def raise_fault(self, word: int) -> None:
        if word != NO_FAULT:
            self._failure = None  # The fault is its likely cause.
            rule, cause, span = list(self.sites)[word]
            raise UndefinedBehaviour(f"{cause}; {self.hint} [{rule}]", span)

    def hear(self, statement: ir.Print | ir.Fail, mask: NDArray[Any], *values: NDArray[Any]) -> None:
        """One message for each active lane. `mask` has the tile's shape."""
        lanes = np.flatnonzero(mask)
        columns = [np.broadcast_to(value, mask.shape).ravel()[lanes].tolist() for value in values]
        for lane, *row in zip(lanes.tolist(), *columns):
            self._heard.append((lane, statement, statement.message.text(row)))

    def end_tile(self) -> None:
        """Deliver a tile's messages as if its iterations had run one by one."""
        heard, self._heard = sorted(self._heard, key=lambda message: message[0]), []
        for _, statement, text in heard:
            if self._failure:
                break
            if isinstance(statement, ir.Fail):
                self._failure = TaichiAssertionError(text, statement.span)
            else:
                sys.stdout.write(text)

    def raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure
