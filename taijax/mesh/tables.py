"""A relation as fields that a kernel can read."""

from __future__ import annotations

import contextvars
from typing import Any

import numpy as np

from taijax.frontend.expr import Expr
from taijax.frontend.variables import read
from taijax.mesh.topology import Indices, Relation
from taijax.runtime import program
from taijax.runtime.creation import field
from taijax.runtime.memory import Session
from taijax.types.scalar import i32

NOWHERE = -1
"""The id of a neighbour that does not exist. Ids are stored less this, so that a read outside a table gives it too."""

_MOST_PADDING = 6  # times the entries


class Table:
    """It is made when a kernel first needs it, which is while that is being translated."""

    def __init__(self, name: str, relation: Relation, arity: int | None) -> None:
        self._arity, self._starts = arity, None
        if arity is None:
            self._sizes = _constant_field(f"{name}.size", relation.sizes)
        stored, count = relation.neighbours - NOWHERE, len(relation.sizes)
        width = max(1, relation.sizes.max())
        if width * count <= _MOST_PADDING * len(stored) + count:
            # With a row for each position, the lanes of a loop read their neighbours as a slice, not by a gather.
            rows = np.zeros((width, count), np.int64)
            rows.T[np.arange(width) < relation.sizes[:, None]] = stored
            self._ids = _constant_field(name, rows)
        else:
            self._ids, self._starts = _constant_field(name, stored), _constant_field(f"{name}.start", relation.starts)

    def size(self, owner: Expr) -> Any:
        return self._arity or read(self._sizes[owner])

    def neighbour(self, owner: Expr, position: Any) -> Expr:
        """The position must be less than the size."""
        stored = self._ids[position, owner] if self._starts is None else self._ids[self._starts[owner] + position]
        found: Expr = stored + i32(NOWHERE)
        return found


def _constant_field(name: str, contents: Indices) -> Any:
    """Neither the kernel that is being translated nor a Tape or a functional function around it sees this happen."""

    def create() -> Any:
        created = field(i32, contents.shape, name=name)
        with program.current().watched_by(Session()):
            created.from_numpy(contents)
        return created

    return contextvars.Context().run(create)
