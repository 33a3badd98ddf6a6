"""Fields under sparse SNodes."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiRuntimeError, user_facing
from taijax.ir import nodes as ir
from taijax.ir import sparse
from taijax.refinterp.structure import Structure
from taijax.runtime.container import Container
from taijax.runtime.field import MatrixField, PlacedField, ScalarField
from taijax.runtime.memory import Memory, Position
from taijax.runtime.ndarray import ndarray
from taijax.runtime.program import Program
from taijax.runtime.values import as_components, as_scalar
from taijax.sparse import kernels
from taijax.types.compound import tensor
from taijax.types.scalar import i32

if TYPE_CHECKING:
    from taijax.sparse.snode import SparseSNode


class SparseField(PlacedField):
    """Its memory is the buffer of its array, which need not have its shape."""

    _snode: SparseSNode
    _array: sparse.Array

    @staticmethod
    def adopt(field: PlacedField, snode: SparseSNode, array: sparse.Array, offset: tuple[int, ...]) -> None:
        """A field is made before anyone knows where it will be placed."""
        field.__class__ = _SparseMatrixField if field.ndim else _SparseScalarField
        memory = field._program.sparse_memories[array.buffer]
        memory.origin = field._origin
        vars(field).update(_array=array, _memory=memory, _shape=snode.shape, _offset=offset, _snode=snode)
        field._buffer = sparse.Field(field._name, field.element_type, offset, snode._own, array, memory.companions)

    def _in_kernel(self, key: Any) -> Any:
        self._snode._seal()
        return self._snode._list(self, key) or super()._in_kernel(key)

    # Elements

    @functools.cached_property
    def _structure(self) -> Structure:
        return Structure(_Cells(self._program))

    def _read(self, position: Position, component: int) -> ir.Scalar:
        if not self._array.pool:
            return super()._read(position, component)
        if self._program.session.is_tracing:
            return self._transfer(position, is_write=False)._read((), component)
        return super()._read(self._structure.position(self._array, position), component)

    def _write(self, position: Position, component: int, value: Any) -> None:
        as_scalar(value, self.dtype)  # A write that is refused activates nothing.
        if self._program.session.is_tracing:
            element = self._transfer(position, is_write=False)
            element._write((), component, value)
            self._transfer(position, is_write=True, element=element)
            return
        node, array, structure = self._snode._node, self._array, self._structure
        housing = self._snode._housing
        housing.pools.set_aside(housing.for_each_pool(1))
        structure.activate(node, position)
        structure.provide(array.pool, position, array.grid)
        super()._write(structure.position(array, position), component, value)

    def _transfer(self, position: Position, is_write: bool, element: Container | None = None) -> Container:
        """While JAX traces, only a kernel can follow the tables."""
        index, element = ndarray(tensor((len(position),), i32), ()), element or ndarray(self.element_type, ())
        index.from_numpy(np.add(position, self._offset))
        kernels.transfer(self, index, element, is_write)
        return element

    @user_facing
    def __setitem__(self, key: Any, value: Any) -> None:
        position = self._position(key)
        for component, scalar in enumerate(as_components(value, self.element_type) if self.ndim else [value]):
            self._write(position, component, scalar)

    # All elements at once. Only those that are active are read or changed.

    def _dense(self) -> Container:
        if self._is_dense():
            return self
        array: Container = ndarray(self.element_type, self.shape)
        kernels.copy_out(self, array)
        return array

    def _is_dense(self) -> bool:
        """Its memory has its shape, and zeros in every cell that is not active."""
        return not self._array.pool and all(node.kind != "bitmasked" for node in self._snode._node.path())

    def _contents(self) -> NDArray[Any]:
        return Container._contents(self._dense())

    def to_jax(self) -> Any:
        return Container.to_jax(self._dense())

    def _overwrite(self, method: str, contents: Any) -> None:
        array = ndarray(self.element_type, () if method == "fill" else self.shape)
        array._overwrite(method, contents)
        (kernels.fill_active if method == "fill" else kernels.copy_in)(self, array)

    def _copy_by_launch(self, other: Container) -> bool:
        (kernels.copy_active if isinstance(other, PlacedField) else kernels.copy_in)(self, other)
        return True

    def _shared(self) -> NDArray[Any]:
        raise TaichiRuntimeError("the memory of a sparse field cannot be shared; leave out copy=False")

    def __reduce__(self) -> tuple[Any, ...]:
        raise TaichiRuntimeError("a sparse field cannot be copied or pickled without its SNodes; use to_numpy()")


class _SparseScalarField(SparseField, ScalarField):
    pass


class _SparseMatrixField(SparseField, MatrixField):
    pass


class _Cells(dict[ir.Buffer, "_Integers"]):
    def __init__(self, running: Program) -> None:
        self.running = running

    def __missing__(self, buffer: ir.Buffer) -> _Integers:
        return self.setdefault(buffer, _Integers(self.running, self.running.sparse_memories[buffer]))


class _Integers:
    """A memory, indexed as an array is."""

    def __init__(self, running: Program, memory: Memory) -> None:
        self.running, self.memory = running, memory

    @property
    def shape(self) -> tuple[int, ...]:
        return self.memory.shape

    def __getitem__(self, position: Position) -> Any:
        return self.running.session.read(self.memory, position, 0)

    def __setitem__(self, position: Position, value: int) -> None:
        self.running.session.write(self.memory, position, 0, value)
