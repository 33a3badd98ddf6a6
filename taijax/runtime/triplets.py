"""What a sparse matrix builder is to a kernel: ndarrays of indices and values, and a count of those in use."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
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
from taijax.frontend.expr import Expr, Reference, declare, lower, subscripts
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.jax_backend.storage import PlaneStorage
from taijax.runtime import program
from taijax.runtime.ndarray import Ndarray, ndarray
from taijax.types.annotations import NdarrayType
from taijax.types.scalar import ScalarType, i32, i64, u32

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


def unpacked(indices: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """A row and a column share a word, since each store costs time to compile."""
    return (indices >> 32).astype(i32.numpy), indices.astype(i32.numpy)


def _append(parts: Any, row: Expr, column: Expr, value: Expr) -> None:
    """A triplet that is outside the matrix is kept too, so that no later `build` can miss it."""
    high, low = (Expr(typed.index(at.value)).cast(u32).cast(i64) for at in (row, column))
    reservations, counter = current().reservations, parts._count.buffer
    if not (counter in reservations and reservations[counter].can_grow()):
        reservations[counter] = _Reservation(parts._count[None], parts.max_num_triplets)
    slot = reservations[counter].grow()

    def store() -> None:
        parts._indices[slot].store(high << 32 | low)
        parts._values[slot].store(value)

    cause = "the sparse matrix builder is full, and needs a greater max_num_triplets"
    guarded(reservations[counter].fits, store, cause, rule="mem.capacity")
    is_inside = (row >= 0) & (row < parts.num_rows) & (column >= 0) & (column < parts.num_cols)
    guarded(is_inside, lambda: None, "an index is outside the sparse matrix")


class _Reservation:
    """The slots for a run of additions in one block. One atomic takes them all, since lanes must queue for it."""

    def __init__(self, counter: Expr, capacity: Expr) -> None:
        self.block, self.size = current().block, 0
        self.declared_at = self.seen = len(self.block)
        size = Expr(declare("slots", lower(0, i32)).value)
        self.first = counter.atomic("add", size)
        self.fits = self.first <= capacity - size

    def can_grow(self) -> bool:
        """Whether all that reach the atomic also reach the next statement."""
        jumps = (isinstance(s, ir.Break | ir.Continue | ir.Return) for s in walk(self.block[self.seen :]))
        return current().block is self.block and not any(jumps)

    def grow(self) -> Expr:
        """One more slot."""
        self.size, self.seen = self.size + 1, len(self.block)
        declaration: Any = self.block[self.declared_at]
        self.block[self.declared_at] = replace(declaration, value=lower(self.size, i32))
        slot: Expr = self.first + (self.size - 1)
        return slot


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
