"""A fill that waits among launches. It is compiled only if it is rolled together with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from taijax.jax_backend.host.program import HostProgram
from taijax.jax_backend.packing import WORD


class Filling(HostProgram):
    is_compiled = True

    def run(self, table: bytes, storages: Sequence[Any], then: Callable[[], object]) -> None:
        packer, (storage,) = self.members[0].packer, storages
        last = packer.layout.unpack_from(table, len(table) - WORD * (packer.size + 1))
        storage.reset(np.array(last, storage.layout.element.dtype.numpy))
        then()
