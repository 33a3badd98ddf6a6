"""What a sparse matrix builder is to a kernel: ndarrays of rows, columns and values, and a count of those in use."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn

from numpy.typing import NDArray

from taijax.errors import (
    TaichiIndexError,
    TaichiRuntimeError,
    TaichiSyntaxError,
    UndefinedBehaviour,
    user_facing,
)
from taijax.frontend import typed
from taijax.frontend.arrays import guarded
from taijax.frontend.builder import Step, current
from taijax.frontend.expr import Expr, Reference, lower, subscripts
from taijax.ir import nodes as ir
from taijax.jax_backend.storage import PlaneStorage
from taijax.runtime import program
from taijax.runtime.ndarray import Ndarray, ndarray
from taijax.types.annotations import NdarrayType
from taijax.types.scalar import ScalarType, i32

_FEWEST_SLOTS = 1 << 10


class Triplets:
    MEMBERS: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(("_count", "_rows", "_columns", "_values"), NdarrayType),
        **dict.fromkeys(("num_rows", "num_cols", "max_num_triplets"), i32),
    }
    """What each launch takes, with its annotation."""
    _template_primitives = False

    def __init__(self, shape: tuple[int, int], capacity: int, dtype: ScalarType) -> None:
        (self.num_rows, self.num_cols), self.max_num_triplets, self.dtype = shape, capacity, dtype
        slots = max(_FEWEST_SLOTS, 1 << (capacity - 1).bit_length())  # A kernel is compiled for each length.
        self._count = ndarray(i32, ())
        self._rows, self._columns, self._values = (ndarray(kind, slots) for kind in (i32, i32, dtype))

    @user_facing
    def __getitem__(self, key: Any) -> Expr:
        follow = current("an entry of a SparseMatrixBuilder").follow
        parts = SimpleNamespace(**{name: follow(self, Step(name, is_attribute=True)) for name in self.MEMBERS})
        if isinstance(parts._count, Ndarray):
            raise TaichiSyntaxError("a kernel takes a builder as an argument: see ti.types.sparse_matrix_builder()")
        index = [Expr(lower(at)) for at in subscripts(key)]
        if len(index) != 2:
            raise TaichiIndexError(f"a sparse matrix takes 2 indices, not {len(index)} [mem.index]")
        return _Entry(self.dtype, lambda value: _append(parts, index[0], index[1], value))

    def _contents(self) -> list[NDArray[Any]]:
        """The rows, the columns and the values so far. The next launch may change them."""
        if program.current().session.is_tracing:
            raise TaichiRuntimeError("a SparseMatrixBuilder cannot be read inside a ti.functional function")
        count = self._count[None]
        if not 0 <= count <= self.max_num_triplets:
            raise UndefinedBehaviour(
                f"the sparse matrix builder is full: it was given {count} triplets, "
                f"and max_num_triplets is {self.max_num_triplets} [mem.capacity]"
            )
        return [_head(array, count) for array in (self._rows, self._columns, self._values)]

    def _clear(self) -> None:
        self._count[None] = 0


def _head(array: Ndarray, count: int) -> NDArray[Any]:
    """Programs ask for far more room than they use, so the rest is not copied."""
    storage = array.memory.storage
    return (storage.planes[0] if isinstance(storage, PlaneStorage) else array.to_numpy())[:count]


def _append(parts: Any, row: Expr, column: Expr, value: Expr) -> None:
    """A triplet that is outside the matrix is kept too, so that no later `build` can miss it."""
    triplet = Expr(typed.index(row.value)), Expr(typed.index(column.value)), value
    is_inside = (row >= 0) & (row < parts.num_rows) & (column >= 0) & (column < parts.num_cols)
    guarded(is_inside, lambda: None, "an index is outside the sparse matrix")
    slot = parts._count[None].atomic("add", 1)

    def store() -> None:
        for array, scalar in zip((parts._rows, parts._columns, parts._values), triplet):
            array[slot].store(scalar)

    cause = "the sparse matrix builder is full, and needs a greater max_num_triplets"
    guarded(slot < parts.max_num_triplets, store, cause, rule="mem.capacity")


class _Entry(Reference):
    """`A[i, j]`, to which a kernel can only add."""

    def __init__(self, dtype: ScalarType, add: Callable[[Expr], None]) -> None:
        super().__init__(dtype)
        self.add = add

    @property
    def value(self) -> ir.Value:
        _refuse()

    def store(self, value: Any) -> None:
        _refuse()

    def atomic(self, op: str, operand: Any, expected: Any = None) -> Expr:
        if op not in ("add", "sub"):
            _refuse()
        value = Expr(self._fit(operand))
        self.add(value if op == "add" else -value)
        return self  # There is no old value to read.


def _refuse() -> NoReturn:
    raise TaichiSyntaxError("an entry of a sparse matrix builder takes only `+=` and `-=` [mem.builder]")
