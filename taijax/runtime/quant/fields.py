"""Fields of quantised scalars, vectors and matrices. They have no memory but that of their words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NoReturn

from taijax.errors import TaichiRuntimeError, TaichiRuntimeTypeError, user_facing
from taijax.frontend.builder import in_kernel
from taijax.frontend.expr import Expr, element_index
from taijax.ir import nodes as ir
from taijax.runtime.field import MatrixField, PlacedField, ScalarField
from taijax.runtime.memory import Memory
from taijax.runtime.quant import host
from taijax.runtime.quant.elements import Element, Word
from taijax.runtime.quant.numbers import Number, library, on_host
from taijax.runtime.quant.slots import Changes, Seat, Words, grouped_by_words
from taijax.runtime.quant.tensors import Components
from taijax.runtime.snode import SNode
from taijax.runtime.values import as_components, as_scalar
from taijax.types.compound import QuantTensor, Type
from taijax.types.quantised import QuantScalar

HOW_TO_PLACE = "a quantised field is placed through a ti.BitpackedFields or under a quant_array [quant.place]"


class _Quantised(PlacedField):
    """`dtype` is the type that it computes in."""

    def __init__(self, element: Type, name: str) -> None:
        super().__init__(element, name)
        self._why_no_memory = f"this field has no place yet: {HOW_TO_PLACE}"

    _shape = property(lambda self: self.memory.shape)
    _offset = property(lambda self: self.memory.offset)

    @property
    def _parts(self) -> Sequence[Any]:
        """A scalar field for each component."""
        return [self]

    def _place(self, snode: SNode, offset: tuple[int, ...]) -> None:
        raise TaichiRuntimeError(HOW_TO_PLACE)

    def _index(self, position: tuple[int, ...]) -> list[int]:
        return [at + start for at, start in zip(position, self.memory.offset)]

    def _change(
        self, values: Sequence[Number], packed: Callable[[Words, Changes], None], plain: Callable[[Any, Any], None]
    ) -> None:
        """Components that share a word are written together."""
        self._require_usable()
        seated = []
        for part, value in zip(self._parts, values):
            if isinstance(part, QuantScalarField):
                seated.append((part._seat, value))
            else:
                plain(part, value)
        for words, changes in grouped_by_words(seated).items():
            packed(words, changes)

    def _overwrite(self, method: str, contents: Any) -> None:
        with on_host(self._program.session.is_tracing):
            columns = contents.reshape(*contents.shape[: contents.ndim - self.ndim], -1)
            values = [columns[..., k] for k in range(self.element_type.size)]
            self._change(values, host.write_all, lambda part, value: part._overwrite(method, value))

    def _shared(self) -> NoReturn:
        raise TaichiRuntimeError("no array can share the memory of a quantised field, which is packed")

    def _companion(self, role: str) -> NoReturn:
        raise TaichiRuntimeError(f"a quantised field has no derivatives, so no .{role} [quant.place]")

    def __reduce__(self) -> NoReturn:
        raise TaichiRuntimeTypeError("a quantised field cannot be pickled or copied; use to_numpy()")

    def __str__(self) -> str:
        return str(self.to_numpy()) if self._buffers() and not in_kernel() else repr(self)


class QuantScalarField(_Quantised, ScalarField):
    _seat: Seat
    _outline: Memory | None = None
    """Its shape and its offset, with no storage."""

    def __init__(self, kind: QuantScalar, name: str) -> None:
        super().__init__(kind.compute, name)
        self.quant_type = kind

    def _take(self, seat: Seat) -> None:
        words = seat.slot.words
        self._seat = seat
        self._outline = Memory(self._name, self.dtype, words.snode.shape, None, None, words.offset)

    @property
    def memory(self) -> Memory:
        if self._outline is None:
            return super().memory
        _ = self._seat.slot.words.field.shape  # Refuses if the words are gone.
        return self._outline

    @property
    def words(self) -> ScalarField:
        """The field of unsigned integers that holds its bits."""
        self._require_usable()
        return self._seat.slot.words.field

    @property
    def snode(self) -> SNode:
        self._require_usable()
        return self._seat.slot.words.snode

    def _buffers(self) -> dict[str, ir.Buffer]:
        found = self._seat.slot.words.field._buffers() if self._outline else {}
        return {f".words{rest}": buffer for rest, buffer in found.items()}

    def _in_kernel(self, key: Any) -> Element:
        index = list(map(Expr, element_index(len(self.shape), key)))
        return Element(Word(self._seat.slot.words, index), self._seat)

    def _read(self, position: tuple[int, ...], component: int) -> Any:
        return host.read(self._seat, self._index(position))

    def _write(self, position: tuple[int, ...], component: int, value: Any) -> None:
        host.write(self._seat.slot.words, self._index(position), {self._seat: as_scalar(value, self.dtype)})

    def _contents(self) -> Any:
        self._require_usable()
        return host.read_all(self._seat, as_jax=False)

    @user_facing
    def to_jax(self) -> Any:
        self._require_usable()
        return host.read_all(self._seat, as_jax=True)


class QuantMatrixField(_Quantised, MatrixField):
    """Each component is a field of its own, which may lie in any word, or be an ordinary one."""

    def __init__(self, kind: QuantTensor, name: str) -> None:
        super().__init__(kind.compute, name)
        self._fields: list[Any] = [
            QuantScalarField(part, name) if isinstance(part, QuantScalar) else ScalarField(part, name)
            for part in kind.components
        ]

    @property
    def _parts(self) -> Sequence[Any]:
        return self._fields

    @cached_property
    def _components(self) -> list[Any]:
        return self._fields

    @property
    def memory(self) -> Memory:
        first, *others = (part.memory for part in self._parts)
        if other := next((x for x in others if (x.shape, x.offset) != (first.shape, first.offset)), None):
            raise TaichiRuntimeError(
                f"the components of a field need one shape and one offset, not {first.shape} from {first.offset} "
                f"and {other.shape} from {other.offset}"
            )
        return Memory(self._name, self.element_type, first.shape, None, None, first.offset)

    @property
    def snode(self) -> SNode:
        snode: SNode = self._parts[0].snode
        return snode

    def _buffers(self) -> dict[str, ir.Buffer]:
        names = {buffer: rest for part in self._parts for rest, buffer in part._buffers().items()}
        return {f".words{number or ''}": buffer for number, buffer in enumerate(names)}

    def _in_kernel(self, key: Any) -> Components:
        index = list(map(Expr, element_index(len(self.shape), key)))
        word_of = cache(lambda words: Word(words, index))
        parts = [
            Element(word_of(x._seat.slot.words), x._seat) if isinstance(x, QuantScalarField) else x[tuple(index)]
            for x in self._parts
        ]
        return Components(parts, self.element_shape)

    def _read(self, position: tuple[int, ...], component: int) -> Any:
        return self._parts[component]._read(position, 0)

    def _write(self, position: tuple[int, ...], component: int, value: Any) -> None:
        self._parts[component]._write(position, 0, value)

    @user_facing
    def __setitem__(self, key: Any, value: Any) -> None:
        position = self._position(key)
        self._change(
            as_components(value, self.element_type),
            lambda words, changes: host.write(words, self._index(position), changes),
            lambda part, scalar: part._write(position, 0, scalar),
        )

    def _stacked(self, columns: Sequence[Number]) -> Any:
        return library(*columns).stack(columns, axis=-1).reshape(self.shape + self.element_shape)

    def _contents(self) -> Any:
        return self._stacked([part.to_numpy() for part in self._parts])

    @user_facing
    def to_jax(self) -> Any:
        with on_host(needs_jax=True):
            return self._stacked([part.to_jax() for part in self._parts])
