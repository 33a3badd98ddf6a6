"""Copies of memories whose shapes keep changing. In the host's memory NumPy makes them, so nothing is compiled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.jax_backend.storage import PlaneStorage
from taijax.refinterp.backend import ArrayStorage
from taijax.runtime.copying import copy_call
from taijax.runtime.memory import Memory
from taijax.runtime.program import Program
from taijax.runtime.snapshot import Snapshot


def _views(running: Program, memory: Memory) -> list[NDArray[Any]]:
    """Arrays whose first axes are its own, if there are such."""
    running.backend.check()
    held = memory.for_launch
    if running.backend.is_accelerator and not isinstance(held, np.ndarray):
        return []
    if isinstance(held, PlaneStorage):
        return held.planes
    return [held.array] if isinstance(held, ArrayStorage) else [held] * isinstance(held, np.ndarray)


def backed_up(running: Program, memory: Memory, ranges: Sequence[range], used: int | None) -> Callable[[], None]:
    """A function that puts back a box as it is now. If only the first rows are `used`, the others are all zeros."""
    if not (views := _views(running, memory)):
        return Snapshot(running, memory, ranges).restore
    box = [slice(axis.start, axis.stop) for axis in ranges] if used is None else [slice(used)]
    copies = [view[(*box, ...)].copy() for view in views]

    def restore() -> None:
        for view, copy in zip(views, copies):
            view[(*box, ...)] = copy
            if used is not None:
                view[used:] = 0

    return restore


def lengthen(running: Program, memory: Memory, rows: int, used: int) -> None:
    shape = rows, *memory.shape[1:]
    storage = running.backend.allocate(shape, memory.element)
    longer = Memory(memory.name, memory.element, shape, storage, storage)
    if views := _views(running, memory):
        for new, old in zip(_views(running, longer), views):
            new[:used] = old[:used]
    else:
        copy_call(running, memory, longer, memory.shape, [0] * 2 * len(shape)).run()
    memory.shape, memory.version = shape, memory.version + 1
    memory.move(storage, storage)
    running.session.resized(memory)
