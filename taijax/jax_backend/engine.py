"""What the vectoriser needs beyond element-wise arithmetic: memory access and control flow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from taijax.ir.external import Function
from taijax.jax_backend.lane_ops import Array, evaluate, identity
from taijax.types.scalar import from_numpy

State = TypeVar("State")
"""Nested lists of arrays, whose shapes a loop or a branch keeps."""


class Update(NamedTuple):
    """`plane[address] = op(plane[address], value)` in each enabled lane, or a plain store if `op` is None.

    The arrays are flat and equally long. Addresses may repeat.
    """

    plane: Hashable
    op: str | None
    address: Array
    enabled: Array
    value: Array
    busy: Array = np.True_
    """It does nothing in the other lanes, so an engine may pass over them."""


def combine(op: str | None, old: Array, operand: Array) -> Array:
    dtype = from_numpy(old.dtype)
    return operand if op is None else evaluate(op, dtype, dtype, old, operand)


class Engine(ABC):
    """A *plane* is a flat array of scalars. Methods that change one return it, and may do so in place."""

    xp: Any

    @abstractmethod
    def positions(self, shape: tuple[int, ...], axis: int) -> Array:
        """Each lane's i32 position along an axis, as an array that broadcasts to `shape`."""

    @abstractmethod
    def slice(self, array: Array, starts: Sequence[Array], sizes: Sequence[int]) -> Array:
        """A copy of a block that lies inside the array."""

    @abstractmethod
    def overwrite(self, array: Array, starts: Sequence[Array], block: Array) -> Array: ...

    @abstractmethod
    def gather(self, plane: Array, address: Array) -> Array:
        """An address outside the plane gives any value."""

    @abstractmethod
    def put(self, plane: Array, update: Update) -> Array:
        """Apply one update."""

    @abstractmethod
    def reduce(self, op: str, array: Array, axes: tuple[int, ...]) -> Array: ...

    @abstractmethod
    def loop(self, holds: Callable[[State], Array], body: Callable[[State], State], state: State) -> State: ...

    @abstractmethod
    def branch(self, holds: Array, body: Callable[[State], State], state: State) -> State: ...

    @abstractmethod
    def tell_host(self, listener: Callable[..., None], *arrays: Array) -> None:
        """Call `listener` with NumPy arrays, in program order."""

    @abstractmethod
    def call(self, function: Function, mask: Array, columns: Sequence[Array]) -> Sequence[Array]:
        """Gives the columns as the calls of the lanes in the mask leave them. The last is not for the function."""

    def count(self, trips: int, body: Callable[[State], State], state: State, unrolled: int = 1) -> State:
        """A loop whose end an accelerator's host need not ask for."""
        raise NotImplementedError

    def every(self, array: Array, stride: int) -> Array:
        return array[::stride]

    def stage(self, body: Callable[[State], State], state: State) -> State:
        """Run an outermost loop that never talks to the host, and so can be compiled as one piece."""
        return body(state)

    def meet(self, flags: Array, worker: Array, workers: Array, planes: State) -> tuple[Array, State]:
        """Wait until every worker has come here. No read or write of the planes crosses this."""
        raise NotImplementedError

    def scatter(self, planes: dict[Any, Array], updates: Sequence[Update]) -> None:
        """Apply updates to the entries of `planes`. Each lane's take effect in order."""
        for update in updates:
            planes[update.plane] = self.put(planes[update.plane], update)

    def exchange(self, plane: Array, update: Update) -> tuple[Array, Array]:
        """Apply an update, and also give what each lane found there.

        Lanes are sorted by address, and a scan over each run of equal addresses plays them in turn.
        """
        xp, op, count = self.xp, update.op, update.address.size
        address = xp.where(update.enabled, update.address, np.int32(-1))
        order = xp.argsort(address, stable=True)
        address, total = address[order], xp.asarray(update.value)[order]
        distance = 1
        while op and distance < count:
            same = address[distance:] == address[:-distance]
            earlier = xp.where(same, total[:-distance], identity(op, from_numpy(total.dtype)))
            total = xp.concatenate([total[:distance], combine(op, earlier, total[distance:])])
            distance *= 2
        initial = self.gather(plane, address)
        after = combine(op, initial, total)
        is_last = xp.append(address[1:] != address[:-1], True)
        before = xp.where(xp.roll(is_last, 1), initial, xp.roll(after, 1))
        plane = self.put(plane, Update(update.plane, None, address, is_last & (address >= 0), after))
        return plane, before[xp.argsort(order)]
