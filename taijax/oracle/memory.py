"""A buffer whose scalars may be ranges."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.ir import nodes as ir
from taijax.oracle.ranges import anything, between, ends

Key = tuple[Any, ...]
"""An element's position, and the number of a component if there is one. Each is an integer, or else a slice."""


class Bounds:
    """The components of an element are along one last axis. Rounding a bound loses no value of the buffer's type."""

    def __init__(self, buffer: ir.Buffer, contents: NDArray[Any], is_written: bool) -> None:
        self.buffer, self.shape = buffer, contents.shape[: len(buffer.offset)]
        self.low = self.high = contents.reshape(*self.shape, buffer.type.size)
        if is_written:
            self.low, self.high = self.low.copy(), self.low.copy()
        self.writers: dict[ir.Statement | None, int] = {None: 0}
        self.written_by = np.zeros(self.low.shape, np.int32)
        """The number of the statement that wrote each scalar last."""
        self.loaded: set[Key] = set()
        self.overwrites = False
        """A scalar has been written after it was loaded [grad.overwrite]."""
        self._forgotten: set[str] = set()

    def read(self, key: Key) -> Any:
        low = self.low.item(key)
        return low if self.high is self.low else between(low, self.high.item(key))

    def write(self, key: Key, value: Any, writer: ir.Statement) -> None:
        self.low[key], self.high[key] = ends(value)
        self.written_by[key] = self.writers.setdefault(writer, len(self.writers))
        if self._forgotten and value != anything(self.buffer.type.dtype):
            self._forgotten.clear()

    def forget(self, box: Key, writer: ir.Statement) -> None:
        """Anything may be there. A loop may say so of the same large box in every iteration."""
        if (name := repr(box)) not in self._forgotten:
            self.write(box, anything(self.buffer.type.dtype), writer)
            self._forgotten.add(name)

    def allows(self, found: NDArray[Any]) -> NDArray[np.bool_]:
        inside: NDArray[np.bool_] = (self.low <= found) & (found <= self.high)
        if self.buffer.type.dtype.is_float:
            may_be_nan = np.isnan(self.low) | ((self.low < self.high) & (np.isinf(self.low) | np.isinf(self.high)))
            inside |= np.isnan(found) & may_be_nan
        return inside

    def is_tight(self) -> NDArray[np.bool_]:
        """Where the bounds are narrow enough for a check against them to count."""
        tight: NDArray[np.bool_] = (self.low == self.high) | (self.low != self.low)
        if self.buffer.type.dtype.is_float:
            sizes = np.abs(self.high, dtype=float)
            with np.errstate(all="ignore"):
                tight |= self.high - self.low < 0.01 * sizes.max(initial=1e-30, where=np.isfinite(sizes))
        return tight
