"""Quantised elements in a kernel, as integer operations on their words.

Other iterations may be changing the rest of a word, so all that changes part of one is atomic [quant.neighbours].
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from taijax.frontend.builder import Builder, current
from taijax.frontend.expr import Expr, Reference, declare, lower
from taijax.ir import nodes as ir
from taijax.ir.analysis import walk
from taijax.runtime.quant.codecs import Integer
from taijax.runtime.quant.numbers import like, ones, select
from taijax.runtime.quant.ownership import is_uncontended
from taijax.runtime.quant.slots import Changes, Seat, Slot, Words, completed, mask_of, packed, slots_of
from taijax.types.scalar import i32


@contextlib.contextmanager
def when(condition: Expr) -> Iterator[None]:
    builder = current()
    with builder.setting(block=builder.emit(ir.If, condition.value, [], []).then):
        yield


@contextlib.contextmanager
def _repeated(trips: int) -> Iterator[Expr]:
    builder, trip = current(), ir.Index(i32, "trip")
    loop = builder.emit(ir.For, (trip,), ((lower(0, i32), lower(trips, i32)),), [], False)
    with builder.setting(block=loop.body):
        yield Expr(trip)


class _Store(NamedTuple):
    block: ir.Block
    end: int
    """The number of statements in the block just after it."""
    element: Sequence[Expr]
    values: Changes


_latest_stores: WeakKeyDictionary[Builder, dict[Slot, _Store]] = WeakKeyDictionary()
"""For each slot, the store that was the last access to it."""


class Word:
    """The word that holds an element. *Bits* are those of the element, with its first at the bottom."""

    def __init__(self, words: Words, index: Sequence[Expr]) -> None:
        self.words, self.index = words, index
        at, self.number = words.locate(index)
        self.reference: Reference = words.field[at]
        self.shift = self.number * words.bits if words.count > 1 else None
        self.latest_stores = _latest_stores.setdefault(current(), {})

    def _placed(self, bits: Expr | int) -> Expr:
        placed = bits if isinstance(bits, Expr) else Expr(lower(self.words.dtype.wrap(bits), self.words.dtype))
        return placed if self.shift is None else placed << self.shift

    def _bits(self, word: Expr) -> Expr:
        wide = word.cast(self.words.dtype)
        return wide if self.shift is None else wide >> self.shift

    def _about(self, *slots: Slot, stored: Expr | None = None) -> Reference:
        """The word, for an access that concerns these slots."""
        for slot in slots:
            self.latest_stores.pop(slot, None)
        masks = tuple(self._placed(slot.mask).value for slot in slots)
        return self.reference.packed(ir.Bits(masks, None if stored is None else stored.value))

    def load(self, slot: Slot) -> Expr:
        return self._bits(Expr(self._about(slot).value))

    def store(self, changes: Changes) -> None:
        slots, mask, load = slots_of(changes), mask_of(changes), functools.cache(self.load)
        earlier = dict(self.latest_stores)
        values = completed(changes, lambda seat: self._kept(seat, load, earlier.get(seat.slot)))
        new = self._placed(packed(values))
        if self.shift is None and mask == ones(self.words.bits):
            self._about(*slots).store(new)
        else:  # Bits that are right already never change, so iterations may all store the same value.
            self._about(*slots, stored=new).atomic("and", ~self._placed(mask) | new)
            self._about().atomic("or", new)
        block = current().block
        self.latest_stores.update(dict.fromkeys(slots, _Store(block, len(block), self.index, values)))

    def _kept(self, seat: Seat, load: Callable[[Slot], Expr], earlier: _Store | None) -> Any:
        """A float that was stored just before is not rounded to an exponent that is about to go [quant.shared]."""
        block = current().block
        if not earlier or earlier.block is not block or ir.Recurse in map(type, walk(block[earlier.end :])):
            return seat.decode(load(seat.slot))
        value = earlier.values[seat]
        for at, before in zip(self.index, earlier.element):
            if at.value is not before.value:
                value = select(at == before, value, seat.decode(load(seat.slot)))
        return value

    # Atomics. Each gives the old bits.

    @property
    def is_uncontended(self) -> bool:
        return is_uncontended([at.value for at in self.index])

    def take_and_put(self, slot: Slot, change: Callable[[Expr], Expr]) -> Expr:
        """Only if it `is_uncontended`."""
        old = self._bits(self._about(slot).atomic("and", ~self._placed(slot.mask)))
        self._about(slot).atomic("or", self._placed(slot.spread(change(slot.extract(old)))))
        return old

    def bitwise(self, slot: Slot, op: str, code: Expr) -> Expr:
        operand = self._placed(slot.spread(code))
        return self._bits(self._about(slot).atomic(op, operand | ~self._placed(slot.mask) if op == "and" else operand))

    def add(self, slot: Slot, code: Expr) -> Expr:
        """Adds to the word, and takes back the carry. Neighbours must not see that, so they take turns."""
        if self.shift is None:
            return self._add(slot, code)
        old = declare("old", self._placed(0).value)
        with _repeated(self.words.count) as turn, when(turn == self.number):
            old.store(self._add(slot, code))
        return Expr(old.value)

    def _add(self, slot: Slot, code: Expr) -> Expr:
        old = self._bits(self._about(slot).atomic("add", self._placed(slot.spread(code))))
        with when(slot.extract(old) > like(code, ones(slot.codec.bits)) - code):
            self._about().atomic("add", self._placed(-1 << slot.start + slot.codec.bits))
        return old

    def retry(self, slot: Slot, change: Callable[[Expr], Expr]) -> Expr:
        """Compare and swap. Some lane wins in each trip, so unlike a `while` this loop can run in lockstep."""
        old = declare("old", self._placed(0).value)
        with _repeated(i32.highest):
            seen = Expr(self._about().value)
            old.store(self._bits(seen))
            code = slot.extract(Expr(old.value))
            wanted = seen ^ self._placed(slot.spread(code ^ change(code)))
            with when(self._about(slot).atomic("exchange", wanted, seen) == seen):
                current().emit(ir.Break)
        return Expr(old.value)


class Element(Reference):
    """`x[i]` of a quantised scalar field."""

    def __init__(self, word: Word, seat: Seat) -> None:
        super().__init__(seat.slot.codec.kinds[seat.member].compute)
        self.word, self.seat = word, seat

    @property
    def value(self) -> ir.Value:
        return lower(self.seat.decode(self.word.load(self.seat.slot)))

    def store(self, value: Any) -> None:
        self.word.store({self.seat: Expr(self._fit(value))})

    def atomic(self, op: str, operand: Any, expected: Any = None) -> Expr:
        """[quant.atomic]"""
        word, (slot, member), value = self.word, self.seat, Expr(self._fit(operand))
        codec = slot.codec

        def through_numbers(code: Expr) -> Any:
            values: list[Expr] = [codec.decode(code, k) for k in range(len(codec.kinds))]
            values[member] = declare("updated", values[member].value)
            values[member].atomic(op, value, expected)
            return codec.encode([Expr(x.value) for x in values])

        if isinstance(codec, Integer) and op in ("add", "sub"):
            steps = codec.encode([value])
            old = self._add(-steps & like(steps, ones(codec.bits)) if op == "sub" else steps)
        elif op in ("and", "or", "xor") and not self.dtype.is_float:
            old = word.bitwise(slot, op, codec.encode([value]))
        else:
            old = (word.take_and_put if word.is_uncontended else word.retry)(slot, through_numbers)
        return Expr(lower(self.seat.decode(old)))

    def _add(self, steps: Expr) -> Expr:
        word, slot = self.word, self.seat.slot
        if slot.codec.bits == 1:
            return word.bitwise(slot, "xor", steps)
        if word.is_uncontended:
            return word.take_and_put(slot, lambda code: code + steps & like(code, ones(slot.codec.bits)))
        return word.add(slot, steps)
