"""Fields of scalars, vectors and matrices: arrays that kernels use by name."""

from __future__ import annotations

import contextlib
import functools
import weakref
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import OutOfBounds, TaichiRuntimeError, TaichiTypeError, user_facing
from taijax.frontend import builder
from taijax.frontend.expr import element
from taijax.frontend.functions import Func
from taijax.frontend.iteration import Box, grouped
from taijax.ir import nodes as ir
from taijax.ir.sparse import Node
from taijax.runtime.container import Container
from taijax.runtime.conversion import Convertible
from taijax.runtime.memory import Memory
from taijax.runtime.program import import_with_jax
from taijax.runtime.snode import SNode
from taijax.runtime.splitting import Split
from taijax.types.base import make_field
from taijax.types.compound import Type


class Field(Box, Convertible):
    @property
    def snode(self) -> SNode:
        raise NotImplementedError

    def parent(self, n: int = 1) -> SNode | None:
        return self.snode.parent(n)

    def _place(self, snode: SNode, offset: tuple[int, ...]) -> None:
        raise NotImplementedError

    @property
    def _node(self) -> Node | None:  # type: ignore[override]
        return self.snode._node

    # A field of one axis under a dynamic SNode is a list.

    def _whole_list(self) -> Any:
        if not (builder.current("a list's method") and (whole := self.snode._list(self, ()))):
            raise TaichiTypeError("only a field that is placed under a dynamic SNode has lists")
        return whole

    def append(self, val: Any) -> Any:
        return self._whole_list().append(val)

    def length(self) -> Any:
        return self._whole_list().length()

    def deactivate(self) -> None:
        self._whole_list().deactivate()


@Func
def _fill(field: Any, value: Any) -> None:
    for index in grouped(field):
        field[index] = value


class PlacedField(Container, Field):
    def __init__(self, element: Type, name: str, is_primal: bool = True, split: Split = None) -> None:
        super().__init__(element)
        self._name, self._is_primal, self._split = name or "field", is_primal, split
        self._companions: dict[str, PlacedField] = {}
        self._primal: weakref.ref[PlacedField] | None = None

    def _place(self, snode: SNode, offset: tuple[int, ...]) -> None:
        if self._memory:
            raise TaichiRuntimeError("this field already has a place")
        snode._house(self, offset)
        self._program.fields[self._buffer] = self
        if primal := self._primal() if self._primal else self:
            primal._adopt_placed()

    def _settle(self, snode: SNode, offset: tuple[int, ...]) -> None:
        self._allocate(snode.shape, offset)
        self._snode, self._buffer = snode, ir.Buffer(self._name, self.element_type, offset)

    def _adopt_placed(self) -> None:
        for role, companion in self._companions.items():
            if self._memory and companion._memory:
                if (companion.shape, companion._offset) != (self.shape, self._offset):
                    raise TaichiRuntimeError(f".{role} needs the shape and the offset of its field, {self.shape}")
                if companion._snode._sparse_nodes() != self._snode._sparse_nodes():
                    raise TaichiRuntimeError(f".{role} must be under the same sparse SNodes as its field")
                self._adopt(role, companion)

    @property
    def snode(self) -> SNode:
        self._require_usable()
        return self._snode

    def _free(self) -> None:
        self._memory, self._why_no_memory = None, "the SNode tree of this field has been destroyed"
        del self._program.fields[self._buffer]
        if self._primal and (primal := self._primal()) and primal._memory:
            primal.memory.companions.clear()
            primal._adopt_placed()

    def _box(self) -> list[tuple[Any, Any]]:
        return [(start, start + extent) for extent, start in zip(self.shape, self._offset)]

    def _buffers(self) -> dict[str, ir.Buffer]:
        return {"": self._buffer} if self._memory else {}

    def _in_kernel(self, key: Any) -> Any:
        self._require_usable()
        return element(self._buffer, key)

    def fill(self, val: Any) -> None:
        (_fill if builder.in_kernel() else Container.fill)(self, val)

    # The fields that hold its derivatives

    def _companion(self, role: str) -> PlacedField:
        if role not in self._companions:
            kind = MatrixField if self.ndim else ScalarField
            companion = self._companions[role] = kind(self.element_type, f"{self._name}.{role}", False, self._split)
            companion._program, companion._primal = self._program, weakref.ref(self)
            companion._why_no_memory = f".{role} has no place: pass needs_{role}=True, or call ti.root.lazy_{role}()"
        return self._companions[role]

    def _place_companion(self, role: str) -> None:
        if not (companion := self._companion(role))._memory:
            companion._place(self.snode, self._offset)

    def _promise_companion(self, role: str) -> None:
        self._program.promised.append((weakref.ref(self), role))

    @property
    def grad(self) -> PlacedField | None:
        return self._companion("grad") if self._is_primal and self.dtype.is_float else None

    @property
    def dual(self) -> PlacedField | None:
        return self._companion("dual") if self._is_primal and self.dtype.is_float else None

    def __reduce__(self) -> tuple[Any, ...]:
        make = functools.partial(make_field, split=self._split)
        return make, (self.element_type, self.shape, None, self._name, self._offset), self.__getstate__()


class ScalarField(PlacedField):
    pass


class MatrixField(PlacedField):
    @user_facing
    def get_scalar_field(self, *indices: int) -> ScalarField:
        """One component of every element, as a field of its own that shares their memory."""
        row, column, *_ = *indices, 0
        if len(indices) not in (self.ndim, 2) or not (0 <= row < self.n and 0 <= column < self.m):
            raise OutOfBounds(f"component {indices} is outside a value of type {self.element_type}")
        return self._components[row * self.m + column]

    @cached_property
    def _components(self) -> list[_ComponentField]:
        return [_ComponentField(self, number) for number in range(self.element_type.size)]


class _ComponentField(ScalarField):
    """It has no memory but that of the whole. Placing it places the whole."""

    def __init__(self, whole: MatrixField, number: int) -> None:
        super().__init__(whole.dtype, whole._name, whole._is_primal)
        self._whole, self._number, self._program = whole, number, whole._program

    @property
    def memory(self) -> Memory:
        return self._whole.memory

    _shape = property(lambda self: self._whole._shape)
    _offset = property(lambda self: self._whole._offset)

    def _read(self, position: tuple[int, ...], component: int) -> ir.Scalar:
        return self._whole._read(position, self._number)

    def _contents(self) -> NDArray[Any]:
        return np.array(self._whole._contents().reshape(*self.shape, -1)[..., self._number])

    def _write(self, position: tuple[int, ...], component: int, value: Any) -> None:
        self._whole._write(position, self._number, value)

    def _overwrite(self, method: str, contents: Any) -> None:
        whole, numbers = self._whole, np.arange(self._whole.element_type.size).reshape(self._whole.element_shape)
        old = whole.to_jax() if self._program.session.is_tracing else whole.to_numpy()
        new = contents.reshape(*contents.shape, *[1] * whole.ndim)
        with contextlib.nullcontext() if isinstance(old, np.ndarray) else import_with_jax("jax").enable_x64(True):
            whole.from_numpy(old.__array_namespace__().where(numbers == self._number, new, old))

    @property
    def snode(self) -> SNode:
        return self._whole.snode

    def _placed_roles(self) -> list[str]:
        return self._whole._placed_roles()

    def _place(self, snode: SNode, offset: tuple[int, ...]) -> None:
        if not (placed := self._whole)._memory:
            self._whole._place(snode, offset)
        elif (placed.shape, placed._offset) != (snode.shape, offset):
            raise TaichiRuntimeError(f"the components of a field need one shape, not {placed.shape} and {snode.shape}")

    def _in_kernel(self, key: Any) -> Any:
        return self._whole._in_kernel(key)[divmod(self._number, self._whole.m)[: self._whole.ndim]]

    def _companion(self, role: str) -> PlacedField:
        whole = self._whole._companion(role)
        assert isinstance(whole, MatrixField)
        return whole._components[self._number]

    def to_jax(self) -> Any:
        return self._whole.to_jax().reshape(*self.shape, -1)[..., self._number]

    def _shared(self) -> NDArray[Any]:
        return self._whole._shared().reshape(*self.shape, -1)[..., self._number]
