"""A launch's scalar arguments as one array: sending each by itself takes longer than a small kernel runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from taijax.ir import nodes as ir
from taijax.jax_backend.lane_ops import Array
from taijax.types.scalar import ScalarType

_REPEATS_WORTH_A_TRANSFER = 8


class Packer:
    """Lays the arguments out in u32 words, after a first word of zero."""

    def __init__(self, types: Sequence[ScalarType], device: Any) -> None:
        self._types = [dtype.numpy for dtype in types]
        self._starts = np.cumsum([1, *(-(-dtype.itemsize // 4) for dtype in self._types)]).tolist()
        self.size: int = self._starts[-1]
        self._record = np.dtype(
            {
                "names": [str(k) for k in range(len(types))],
                "formats": self._types,
                "offsets": [4 * start for start in self._starts[:-1]],
                "itemsize": 4 * self.size,
            }
        )
        self._device = device
        self._last, self._repeats = b"", 0
        self._resident: Array = None

    def rows(self, launches: Sequence[Sequence[ir.Scalar]]) -> NDArray[np.uint32]:
        records = np.zeros(len(launches), self._record)
        if self._types and launches:
            records[:] = list(map(tuple, launches))
        return records.view(np.uint32).reshape(-1, self.size)

    def pack(self, values: Sequence[ir.Scalar]) -> Array:
        """Arguments that keep coming back stay on the device."""
        if not values and self._resident is not None:
            return self._resident
        record = np.zeros(1, self._record)
        record[0] = tuple(values)
        words = record.view(np.uint32)
        if (key := words.tobytes()) != self._last:
            self._last, self._repeats, self._resident = key, 0, None
        self._repeats += 1
        if self._repeats == _REPEATS_WORTH_A_TRANSFER:
            with jax.ensure_compile_time_eval():  # The caller may be tracing.
                self._resident = jax.device_put(words, self._device)
        return words if self._resident is None else self._resident

    def unpack(self, words: Array) -> list[Array]:
        return [words[a:b].view(dtype)[0] for dtype, a, b in zip(self._types, self._starts, self._starts[1:])]
