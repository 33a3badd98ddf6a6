"""Where codes lie: in which word, and at which bits of it."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from taijax.runtime.field import ScalarField
from taijax.runtime.quant.codecs import Codec
from taijax.runtime.quant.numbers import Number, cast, holder, like, ones
from taijax.runtime.snode import SNode


class Words:
    """A field of words. Each holds a box of `cell` elements, row by row, and each of those takes `bits` bits."""

    def __init__(
        self, field: ScalarField, bits: int, cell: tuple[int, ...], snode: SNode, offset: tuple[int, ...]
    ) -> None:
        self.field, self.bits, self.cell, self.snode, self.offset = field, bits, cell, snode, offset
        self.count, self.dtype = math.prod(cell), holder(field.dtype.bits)

    @staticmethod
    def own_offset(cell: Sequence[int], offset: Sequence[int]) -> tuple[int, ...]:
        """Along an axis that is not packed, a word has the index of its elements."""
        return tuple(start if size == 1 else 0 for size, start in zip(cell, offset))

    def locate(self, index: Sequence[Any]) -> tuple[tuple[Any, ...], Any]:
        """The index of an element's word, and its number within that."""
        word, number = [], None
        for at, size, start in zip(index, self.cell, self.offset):
            if size > 1:
                at, within = _divided(at - start if start else at, size)
                number = within if number is None else number * size + within
            word.append(at)
        return tuple(word), 0 if number is None else number

    # All elements at once, with a last axis for those of one word

    @property
    def shifts(self) -> Number:
        return np.arange(self.count, dtype=self.dtype.numpy) * self.bits

    def by_word(self, elements: Number) -> Number:
        shape, rank = self.field.shape, len(self.cell)
        split = elements.reshape([size for pair in zip(shape, self.cell) for size in pair])
        return split.transpose([*range(0, 2 * rank, 2), *range(1, 2 * rank, 2)]).reshape(*shape, self.count)

    def by_element(self, grouped: Number) -> Number:
        shape, rank = self.field.shape, len(self.cell)
        split = grouped.reshape(shape + self.cell).transpose([k for axis in range(rank) for k in (axis, rank + axis)])
        return split.reshape(self.snode.shape)


def _divided(at: Any, size: int) -> tuple[Any, Any]:
    is_power_of_two = size.bit_count() == 1
    return (at >> size.bit_length() - 1, at & size - 1) if is_power_of_two else (at // size, at % size)


@dataclass(frozen=True, eq=False)
class Slot:
    """The bits of one code, among those of an element."""

    words: Words
    codec: Codec
    start: int

    @property
    def mask(self) -> int:
        return ones(self.codec.bits) << self.start

    def extract(self, bits: Number) -> Number:
        code = cast(bits >> self.start if self.start else bits, self.codec.dtype)
        return code & like(code, ones(self.codec.bits))

    def spread(self, code: Number) -> Number:
        bits = cast(code, self.words.dtype)
        return bits << self.start if self.start else bits


class Seat(NamedTuple):
    """Of a scalar field. Only floats that share an exponent have a `member` other than the first."""

    slot: Slot
    member: int

    def decode(self, bits: Number) -> Number:
        return self.slot.codec.decode(self.slot.extract(bits), self.member)


Changes: TypeAlias = Mapping[Seat, Number]
"""New values, in the words of one field."""


def grouped_by_words(changes: Iterable[tuple[Seat, Number]]) -> dict[Words, dict[Seat, Number]]:
    groups: dict[Words, dict[Seat, Number]] = {}
    for seat, value in changes:
        groups.setdefault(seat.slot.words, {})[seat] = value
    return groups


def slots_of(changes: Changes) -> list[Slot]:
    return list(dict.fromkeys(seat.slot for seat in changes))


def mask_of(changes: Changes) -> int:
    return sum(slot.mask for slot in slots_of(changes))


def completed(changes: Changes, current: Callable[[Seat], Number]) -> Changes:
    """With the floats that keep their values, but share an exponent with one that changes."""
    seats = (Seat(slot, member) for slot in slots_of(changes) for member in range(len(slot.codec.kinds)))
    return {seat: changes[seat] if seat in changes else current(seat) for seat in seats}


def packed(changes: Changes) -> Number:
    """The bits of an element that has these values, which are complete, and zeros otherwise."""
    codes = {slot: slot.codec.encode([x for at, x in changes.items() if at.slot is slot]) for slot in slots_of(changes)}
    return functools.reduce(operator.or_, (slot.spread(code) for slot, code in codes.items()))
