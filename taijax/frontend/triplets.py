"""`A[i, j] += v` on a sparse matrix builder: an atomic counter gives a slot, and the triplet is stored there."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

from numpy.typing import NDArray

from taijax.errors import Span, TaichiIndexError, TaichiSyntaxError
from taijax.frontend import typed
from taijax.frontend.arrays import guarded
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, Reference, declare, lower, subscripts
from taijax.frontend.operand import apply
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.types.scalar import i32, i64, u32, u64

_MOST_UNROLLED = 36  # As for a spring in 3D. A loop is slower, but its time to compile does not grow with the run.
_LONGEST_RUN = 256
_FULL = "the sparse matrix builder is full, and needs a greater max_num_triplets"
_OUTSIDE = "an index is outside the sparse matrix"


def _packed(row: ir.Value, column: ir.Value) -> Any:
    """A row and a column share a word, which saves a store."""
    return _half(row) << 32 | _half(column)


def _half(index: ir.Value) -> Expr:
    if index.type.dtype.bits == 64 and not index.type.dtype.is_float:  # One that is too large must not wrap.
        index = lower(apply("min", Expr(index).cast(u64), Expr(lower(u32.highest, u64))))
    return Expr(typed.index(index)).cast(u32).cast(i64)


def unpacked(indices: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return (indices >> 32).astype(i32.numpy), indices.astype(i32.numpy)


class Entry(Reference):
    """`A[i, j]`, to which a kernel can only add. `parts` are the builder's members, as the kernel received them."""

    def __init__(self, parts: Any, key: Any) -> None:
        super().__init__(parts._values.dtype)
        if len(keys := subscripts(key)) != 2:
            raise TaichiIndexError(f"a sparse matrix takes 2 indices, not {len(keys)} [mem.index]")
        self.parts, self.index = parts, _packed(*map(lower, keys))

    @property
    def value(self) -> ir.Value:
        _refuse()

    def store(self, value: Any) -> None:
        _refuse()

    def atomic(self, op: str, operand: Any, expected: Any = None) -> Expr:
        if op not in ("add", "sub"):
            _refuse()
        builder, counter, value = current(), self.parts._count.buffer, Expr(self._fit(operand))
        if not (counter in builder.runs and builder.runs[counter].can_grow()):
            builder.runs[counter] = _Run(self.parts)
        builder.runs[counter].grow(_Triplet(self.index, value if op == "add" else -value, builder.span))
        return self  # There is no old value to read.


def _refuse() -> NoReturn:
    raise TaichiSyntaxError("an entry of a sparse matrix builder takes only `+=` and `-=` [mem.builder]")


class _Triplet(NamedTuple):
    at: Expr
    value: Expr
    span: Span


class _Run:
    """Additions that follow one another in a block. Lanes must queue for an atomic, so one serves the whole run."""

    def __init__(self, parts: Any) -> None:
        self.parts, self.block = parts, current().block
        self.triplets: list[_Triplet] = []
        self.statements: ir.Block = []
        """Those in the block that store the triplets. They stand where the last addition does."""

    def can_grow(self) -> bool:
        """Whether all that reach the last addition also reach the next statement."""
        since = walk(self.block[self.block.index(self.statements[-1]) :])
        jumps = (isinstance(s, ir.Break | ir.Continue | ir.Return) for s in since)
        return current().block is self.block and len(self.triplets) < _LONGEST_RUN and not any(jumps)

    def grow(self, triplet: _Triplet) -> None:
        self.triplets.append(triplet)
        if self.statements:
            stale = self.block.index(self.statements[0])  # Another builder's run may have moved them.
            del self.block[stale : stale + len(self.statements)]
        start, size = len(self.block), len(self.triplets)
        first = self.parts._count[None].atomic("add", size)
        store = self.store_each if size <= _MOST_UNROLLED else self.store_in_a_loop
        guarded(first <= self.parts.max_num_triplets - size, lambda: store(first), _FULL, rule="mem.capacity")
        self.statements = self.block[start:]

    def store_each(self, first: Any) -> None:
        for k, (at, value, span) in enumerate(self.triplets):
            with current().setting(span=span):
                self.store(first + k, at, value, _OUTSIDE)

    def store_in_a_loop(self, first: Any) -> None:
        builder, k = current(), ir.Index(i32, "triplet")
        indices = declare("indices", lower([triplet.at for triplet in self.triplets]))
        values = declare("values", lower([triplet.value for triplet in self.triplets]))
        loop = builder.emit(ir.For, (k,), ((lower(0, i32), lower(len(self.triplets), i32)),), [], False)
        with builder.setting(block=loop.body):
            at, value = (Expr(table[Expr(k)].value) for table in (indices, values))
            self.store(first + Expr(k), at, value, f"{_OUTSIDE}, here or in an addition just before")

    def store(self, slot: Expr, at: Any, value: Expr, cause: str) -> None:
        """A triplet that is outside is kept too, so that no later `build` can miss it."""
        parts = self.parts
        parts._indices[slot].store(at)
        parts._values[slot].store(value)
        is_inside = ((at >> 32).cast(u32) < parts.num_rows) & (at.cast(u32) < parts.num_cols)
        guarded(is_inside, lambda: None, cause)
