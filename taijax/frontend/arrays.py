"""Array arguments, and views of them, as a kernel sees them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from taijax.errors import TaichiRuntimeTypeError, TaichiSyntaxError, TaichiTypeError, TaichiValueError, user_facing
from taijax.frontend import typed
from taijax.frontend.builder import current
from taijax.frontend.expr import Expr, PlaceReference, Reference, declare, element, lower
from taijax.frontend.iteration import Box
from taijax.frontend.operand import apply
from taijax.ir import nodes as ir
from taijax.types.annotations import BufferViewType
from taijax.types.scalar import i32


class _ElementShape(tuple[int, ...]):
    """Taichi's is a method, which gives a list."""

    def __call__(self) -> list[int]:
        return list(self)


class ArrayParameter(Box):
    """An ndarray or another library's array."""

    _can_be_inner = True

    def __init__(self, buffer: ir.Buffer, clamps: bool, grad: ArrayParameter | None = None) -> None:
        self.buffer, self.element_shape, self.dtype = buffer, _ElementShape(buffer.type.shape), buffer.type.dtype
        self.clamps, self._grad = clamps, grad

    @property
    def shape(self) -> tuple[Expr, ...]:
        builder = current()
        builder.buffers[self.buffer] = None
        return tuple(Expr(builder.emit(ir.Extent, i32, self.buffer, axis)) for axis in range(len(self.buffer.offset)))

    @property
    def grad(self) -> ArrayParameter:
        if self._grad is None:
            raise TaichiTypeError(f"{self.buffer.name} has no .grad; create the ndarray with needs_grad=True")
        return self._grad

    def _box(self) -> list[tuple[Any, Any]]:
        return [(0, extent) for extent in self.shape]

    def __getitem__(self, key: Any) -> Expr:
        found = element(self.buffer, key)
        if not self.clamps:
            return found
        return _ClampedReference(ir.Place(self.buffer, _clamped(found.place.index, self.shape)))

    def __iter__(self) -> Any:
        raise TaichiSyntaxError("an ndarray cannot be unrolled at compile time")

    def __len__(self) -> int:
        raise TaichiTypeError("the length of an ndarray is known only at run time, as .shape[0]")

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"in a kernel an ndarray has elements and a .shape, but no .{name}")

    def __repr__(self) -> str:
        return f"<ndarray {self.buffer.name}>"


def _clamped(index: Sequence[ir.Value], shape: Sequence[Any]) -> tuple[ir.Value, ...]:
    nearest = (apply("max", apply("min", Expr(typed.index(at)), extent - 1), 0) for at, extent in zip(index, shape))
    return tuple(typed.index(at.value) for at in nearest)


class _ClampedReference(PlaceReference):
    def _component(self, at: Sequence[ir.Value]) -> Expr:
        """As in Taichi, it is the component's number, counted row by row, that is clamped."""
        if all(isinstance(value, ir.Const) for value in at):
            return super()._component(at)
        *row, column = (Expr(typed.index(value)) for value in at)
        (number,) = map(Expr, _clamped([lower(row[0] * self.m + column if row else column)], [self.type.size]))
        return super()._component([x.value for x in ((number // self.m, number % self.m) if row else (number,))])


class BufferView(Box):
    """`size` elements of an ndarray of one dimension, from `offset` on. A slice of an ndarray is one."""

    _can_be_inner = True

    @user_facing
    def __init__(self, arr: Any, offset: Any, size: Any) -> None:
        if isinstance(arr, BufferView) or len(getattr(arr, "shape", ())) != 1:
            raise TaichiRuntimeTypeError(f"a BufferView is made from an ndarray of one dimension, not from {arr!r}")
        self.arr = arr
        self.offset, self.size = self._inside(offset, size, arr.shape[0])

    def __class_getitem__(cls, arguments: Any) -> BufferViewType:
        return BufferViewType(*arguments) if isinstance(arguments, tuple) else BufferViewType(arguments)

    @staticmethod
    def _of(arr: Any, offset: Any, size: Any) -> BufferView:
        view = object.__new__(BufferView)
        view.arr, view.offset, view.size = arr, offset, size
        return view

    def _inside(self, offset: Any, size: Any, length: Any) -> tuple[Any, Any]:
        """An offset and a size that lie within `length` elements."""
        if not isinstance(self.arr, ArrayParameter):
            offset, size = operator.index(offset), operator.index(size)
            if not 0 <= offset <= offset + size <= length:
                raise TaichiValueError(f"a view of {size} elements from {offset} does not fit in {length}")
            return offset, size
        offset, size = (Expr(typed.index(lower(x))) for x in (offset, size))
        fits = (offset >= 0) & (size >= 0) & (size <= length - offset)
        guarded(fits, lambda: None, "a view does not fit in its array")
        return offset, apply("select", fits, size, 0)

    @property
    def shape(self) -> tuple[Any]:
        return (self.size,)

    def get_ndarray(self) -> Any:
        return self.arr

    @user_facing
    def subview(self, offset: Any, size: Any) -> BufferView:
        offset, size = self._inside(offset, size, self.size)
        return BufferView._of(self.arr, self.offset + offset, size)

    def _box(self) -> list[tuple[Any, Any]]:
        return [(0, self.size)]

    @user_facing
    def __getitem__(self, key: Any) -> Any:
        is_in_kernel = isinstance(self.arr, ArrayParameter)
        if isinstance(key, slice):
            if key.step is not None and key.step != 1:
                raise TaichiValueError(f"a view cannot have step {key.step}")
            if is_in_kernel:
                start, stop = (0 if key.start is None else key.start), (self.size if key.stop is None else key.stop)
                return self.subview(start, stop - start)
            taken = range(self.size)[key]
            return self.subview(taken.start, len(taken))
        if not is_in_kernel:
            raise TaichiRuntimeTypeError("in Python a view can only be sliced; index its ndarray")
        (at,) = element(self.arr.buffer, key).place.index
        if self.arr.clamps:
            (at,) = _clamped([at], self.shape)
        return _GuardedReference(self.arr[self.offset + Expr(at)], (Expr(at) >= 0) & (Expr(at) < self.size))

    def __iter__(self) -> Any:
        raise TaichiSyntaxError("only a kernel's run-time `for` goes over a view")


def guarded(
    holds: Any, action: Callable[[], None], cause: str, is_read: bool = False, rule: str = "mem.bounds"
) -> None:
    builder = current()
    with builder.setting(block=[]):
        action()
        allowed = builder.block
    builder.emit(ir.If, lower(holds), allowed, [ir.Fault(rule, cause, is_read, span=builder.span)])


class _GuardedReference(Reference):
    """An element of a view. Outside the view it behaves as an element outside an array does."""

    def __init__(self, target: Expr, is_inside: Expr) -> None:
        super().__init__(target.type)
        self.target, self.is_inside = target, is_inside

    def _found_by(self, access: Callable[[], Any], is_read: bool = False) -> Expr:
        found = declare("found", typed.convert(lower(0), self.type))
        guarded(self.is_inside, lambda: found.store(access()), "an index is outside the view", is_read)
        return Expr(found.value)

    @property
    def value(self) -> ir.Value:
        return self._found_by(lambda: self.target, is_read=True).value

    def _component(self, at: Sequence[ir.Value]) -> Expr:
        return _GuardedReference(self.target._component(at), self.is_inside)

    def store(self, value: Any) -> None:
        guarded(self.is_inside, lambda: self.target.store(value), "an index is outside the view")

    def atomic(self, op: str, operand: Any, expected: Any = None) -> Expr:
        return self._found_by(lambda: self.target.atomic(op, operand, expected))
