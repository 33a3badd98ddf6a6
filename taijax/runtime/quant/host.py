"""Quantised elements from Python scope: one at a time, or all of a field's."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from taijax.runtime import foreign, program
from taijax.runtime.quant.numbers import Number, cast, like, on_host, ones
from taijax.runtime.quant.slots import Changes, Seat, Words, completed, mask_of, packed
from taijax.types.scalar import ScalarType


def _is_tracing() -> bool:
    return program.current().session.is_tracing


def _typed(value: Number, dtype: ScalarType) -> Number:
    return cast(value, dtype) if hasattr(value, "astype") else dtype.numpy.type(value)


def _packed(changes: Changes, bits: Number) -> Number:
    """`bits()` gives the old bits of the elements, if they are needed."""
    typed = {seat: _typed(value, seat.slot.codec.kinds[seat.member].compute) for seat, value in changes.items()}
    return packed(completed(typed, lambda seat: seat.decode(bits())))


def read(seat: Seat, index: Sequence[int]) -> Number:
    words = seat.slot.words
    at, number = words.locate(index)
    word = words.field[at]
    with on_host(_is_tracing()):
        value = seat.decode(_typed(word, words.dtype) >> number * words.bits)
    return value if foreign.is_traced(value) else value.item()


def write(words: Words, index: Sequence[int], changes: Changes) -> None:
    at, number = words.locate(index)
    found, shift = words.field[at], number * words.bits
    with on_host(_is_tracing()):
        word = _typed(found, words.dtype)
        word = word & like(word, ~(mask_of(changes) << shift)) | _packed(changes, lambda: word >> shift) << shift
        word = cast(word, words.field.dtype)
    words.field[at] = word


def _all_words(words: Words, as_jax: bool) -> Number:
    return cast(words.field.to_jax() if as_jax else words.field.to_numpy(), words.dtype)


def read_all(seat: Seat, as_jax: bool) -> Number:
    words = seat.slot.words
    with on_host(as_jax):
        return words.by_element(seat.decode(_all_words(words, as_jax)[..., None] >> words.shifts))


def write_all(words: Words, changes: Changes) -> None:
    """Each value is an array of all the elements, or a scalar for every one."""
    field, is_tracing, mask = words.field, _is_tracing(), mask_of(changes)
    old = functools.cache(lambda: _all_words(words, is_tracing))
    with on_host(is_tracing):
        grouped = {seat: words.by_word(value) if value.shape else value for seat, value in changes.items()}
        shifted = _packed(grouped, lambda: old()[..., None] >> words.shifts) << words.shifts
        new = shifted.sum(axis=-1, dtype=words.dtype.numpy)
        if mask != ones(words.bits):  # Then a word holds one element.
            new = old() & like(new, ~mask) | new
        new = cast(new if foreign.is_jax(new) else np.asarray(new), field.dtype)
        (field.from_numpy if new.shape == field.shape else field.fill)(new)
