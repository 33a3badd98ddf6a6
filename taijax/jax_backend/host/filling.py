"""A fill that waits among launches. It is compiled only if it is rolled together with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from taijax.jax_backend.executable import Executable
from taijax.jax_backend.packing import WORD


class Filling:
    most_rows, is_compiled = 1, True

    def __init__(self, executable: Executable) -> None:
        self._unpack, self._dtype = executable.packer.layout.unpack_from, executable.layouts[0].element.dtype.numpy

    def run(self, table: bytes, storages: Sequence[Any], then: Callable[[], object]) -> None:
        storages[0].reset(np.array(self._unpack(table, WORD), self._dtype))
        then()
