"""The memory of a sparse matrix builder: ndarrays of packed indices and of values, and a count of those in use."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, ClassVar

from numpy.typing import NDArray

from taijax.errors import TaichiRuntimeError, TaichiSyntaxError, UndefinedBehaviour, user_facing
from taijax.frontend.builder import Step, current
from taijax.frontend.triplets import Entry
from taijax.jax_backend.storage import PlaneStorage
from taijax.runtime import program
from taijax.runtime.ndarray import Ndarray, ndarray
from taijax.types.annotations import NdarrayType
from taijax.types.scalar import ScalarType, i32, i64

_FEWEST_SLOTS = 1 << 10


class Triplets:
    MEMBERS: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(("_count", "_indices", "_values"), NdarrayType),
        **dict.fromkeys(("num_rows", "num_cols", "max_num_triplets"), i32),
    }
    """What each launch takes, with its annotation."""
    _template_primitives = False

    def __init__(self, shape: tuple[int, int], capacity: int, dtype: ScalarType) -> None:
        (self.num_rows, self.num_cols), self.max_num_triplets, self.dtype = shape, capacity, dtype
        slots = max(_FEWEST_SLOTS, 1 << (capacity - 1).bit_length())  # A kernel is compiled for each length.
        self._count, self._indices, self._values = ndarray(i32, ()), ndarray(i64, slots), ndarray(dtype, slots)

    @user_facing
    def __getitem__(self, key: Any) -> Entry:
        follow = current("an entry of a SparseMatrixBuilder").follow
        parts = SimpleNamespace(**{name: follow(self, Step(name, is_attribute=True)) for name in self.MEMBERS})
        if isinstance(parts._count, Ndarray):
            raise TaichiSyntaxError("a kernel takes a builder as an argument: see ti.types.sparse_matrix_builder()")
        return Entry(parts, key)

    def _contents(self) -> list[NDArray[Any]]:
        """The packed indices and the values so far. The next launch may change them."""
        if program.current().session.is_tracing:
            raise TaichiRuntimeError("a SparseMatrixBuilder cannot be read inside a ti.functional function")
        count = self._count[None]
        if not 0 <= count <= self.max_num_triplets:
            raise UndefinedBehaviour(
                f"the sparse matrix builder is full: it was given {count} triplets, "
                f"and max_num_triplets is {self.max_num_triplets} [mem.capacity]"
            )
        return [_head(array, count) for array in (self._indices, self._values)]

    def _clear(self) -> None:
        self._count[None] = 0


def _head(array: Ndarray, count: int) -> NDArray[Any]:
    """Programs ask for far more room than they use, so the rest is not copied."""
    storage = array.memory.storage
    return (storage.planes[0] if isinstance(storage, PlaneStorage) else array.to_numpy())[:count]
