"""`ti.BitpackedFields` and `quant_array`, which make the words and give quantised fields their seats in them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from taijax.errors import TaichiRuntimeError, TaichiSyntaxError, TaichiValueError, user_facing
from taijax.frontend.iteration import Box
from taijax.runtime.field import ScalarField
from taijax.runtime.quant.codecs import Codec, SharedExponent, codec_of
from taijax.runtime.quant.fields import QuantMatrixField, QuantScalarField
from taijax.runtime.quant.slots import Seat, Slot, Words
from taijax.runtime.snode import SNode
from taijax.runtime.struct_field import StructField
from taijax.types.quantised import QuantFloat
from taijax.types.scalar import ScalarType, u8, u16, u32, u64

_WORD_TYPES = {dtype.bits: dtype for dtype in (u8, u16, u32, u64)}


def _word_type(max_num_bits: Any) -> ScalarType:
    if max_num_bits not in tuple(_WORD_TYPES):
        raise TaichiValueError(f"max_num_bits must be 8, 16, 32 or 64, not {max_num_bits!r}")
    return _WORD_TYPES[max_num_bits]


def _scalar_fields(fields: Iterable[Any]) -> Iterator[QuantScalarField]:
    for field in fields:
        match field:
            case QuantScalarField():
                yield field
            case QuantMatrixField():
                yield from _scalar_fields(field._parts)
            case StructField():
                yield from _scalar_fields(field._members.values())
            case list() | tuple():
                yield from _scalar_fields(field)
            case _:
                raise TaichiRuntimeError(f"only quantised fields can be packed, not {field!r} [quant.place]")


class _Group(NamedTuple):
    """The fields that one code holds."""

    codec: Codec
    fields: Sequence[QuantScalarField]


def _alone(field: QuantScalarField) -> _Group:
    return _Group(codec_of(field.quant_type), [field])


def _sharing(fields: Sequence[QuantScalarField]) -> list[_Group]:
    """As in Taichi, integers and fixed-point numbers may stand among the floats."""
    if len(fields) < 2:
        raise TaichiSyntaxError("At least 2 fields need to be placed when shared_exponent=True")
    floats = [(field, field.quant_type) for field in fields if isinstance(field.quant_type, QuantFloat)]
    kinds = [kind for _, kind in floats]
    if len({kind.exp for kind in kinds}) != 1:
        listed = ", ".join(str(field.quant_type) for field in fields)
        raise TaichiRuntimeError(f"a shared exponent needs quantised floats of one `exp`, not {listed} [quant.place]")
    if len(floats) == 1:
        return list(map(_alone, fields))
    others = [_alone(field) for field in fields if not isinstance(field.quant_type, QuantFloat)]
    return [_Group(SharedExponent(kinds), [field for field, _ in floats]), *others]


def _bits_needed(groups: Sequence[_Group], count: int, dtype: ScalarType) -> int:
    """For each of the `count` elements in a word."""
    bits = sum(group.codec.bits for group in groups)
    if bits * count > dtype.bits:
        raise TaichiRuntimeError(f"these need {bits * count} bits, but max_num_bits is {dtype.bits} [quant.place]")
    return bits


def _pack(
    groups: Sequence[_Group], dtype: ScalarType, node: SNode, elements: SNode | None, offset: tuple[int, ...]
) -> None:
    """Place a word in each cell of `node`. It holds one element, or those of the finer node `elements`."""
    fields = [field for group in groups for field in group.fields]
    if len(set(fields)) < len(fields) or any(field._outline for field in fields):
        raise TaichiRuntimeError("this field already has a place")
    cell = tuple(fine // coarse for fine, coarse in zip((elements or node).shape, node.shape))
    bits, word_field = _bits_needed(groups, math.prod(cell), dtype), ScalarField(dtype, "words")
    node.place(word_field, offset=Words.own_offset(cell, offset))
    words, start = Words(word_field, bits, cell, elements or word_field.snode, offset), 0
    for codec, members in groups:
        slot = Slot(words, codec, start)
        start += codec.bits
        for member, field in enumerate(members):
            field._take(Seat(slot, member))


class BitpackedFields:
    """Quantised fields whose elements of one index share a word. It is placed as a field is."""

    @user_facing
    def __init__(self, max_num_bits: int) -> None:
        self._dtype, self._groups = _word_type(max_num_bits), list[_Group]()
        self._is_placed = False

    @user_facing
    def place(self, *args: Any, shared_exponent: bool = False) -> None:
        if self._is_placed:
            raise TaichiRuntimeError("this BitpackedFields already has a place, so it can take no more fields")
        fields = list(_scalar_fields(args))
        groups = [*self._groups, *(_sharing(fields) if shared_exponent else map(_alone, fields))]
        _bits_needed(groups, 1, self._dtype)
        self._groups = groups

    def _place(self, snode: SNode, offset: tuple[int, ...]) -> None:
        parent = snode.parent()
        assert parent
        _pack(self._groups, self._dtype, parent.dense((), ()), None, offset)
        self._is_placed = True


class _Placing:
    """Learns from `SNode.place` the node and the offset that a field would get."""

    def _place(self, snode: SNode, offset: tuple[int, ...]) -> None:
        self.snode, self.offset = snode, offset


class QuantArray(Box):
    """A dense node whose cells, within each of its parent's, share a word. Each scalar field has words of its own."""

    def __init__(self, parent: SNode, axes: Sequence[int], dimensions: Any, max_num_bits: int) -> None:
        self._dtype = _word_type(max_num_bits)
        self._cells, self._words = parent.dense(axes, dimensions), parent.dense(axes, 1)
        self.shape, self.parent = self._cells.shape, self._cells.parent

    def _box(self) -> list[tuple[Any, Any]]:
        return self._cells._box()

    _node = property(lambda self: self._cells._node)

    @user_facing
    def place(self, *fields: Any, offset: Any = None) -> QuantArray:
        for field in _scalar_fields(fields):
            self._cells.place(found := _Placing(), offset=offset)
            _pack([_alone(field)], self._dtype, self._words, found.snode, found.offset)
        return self
