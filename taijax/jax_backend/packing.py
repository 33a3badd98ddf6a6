"""Scalars as u32 words: sending each by itself takes longer than a small kernel runs."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Sequence

import numpy as np

from taijax.jax_backend.lane_ops import Array, namespace
from taijax.types.scalar import ScalarType

WORD = 4  # bytes


class Packer:
    """Each scalar starts a word. `layout` does the work on the host, and the methods do it in a trace."""

    def __init__(self, types: Sequence[ScalarType]) -> None:
        self._types = [dtype.numpy for dtype in types]
        self._starts = [0, *itertools.accumulate(-(-dtype.itemsize // WORD) for dtype in self._types)]
        self.size = self._starts[-1]
        codes = (x.char.replace("l", "q").replace("L", "Q") + "x" * (-x.itemsize % WORD) for x in self._types)
        self.layout = struct.Struct("=" + "".join(codes))

    def unpack(self, words: Array) -> list[Array]:
        return [words[a:b].view(dtype)[0] for dtype, a, b in zip(self._types, self._starts, self._starts[1:])]

    def pack(self, scalars: Sequence[Array]) -> Array:
        bits = (x.reshape(1).view(f"u{min(WORD, x.dtype.itemsize)}").astype(np.uint32) for x in scalars)
        return namespace(*scalars).concatenate(list(bits))
