"""`ti.root` and its nodes, which give fields their shapes. The backend chooses the memory layout."""

from __future__ import annotations

import importlib
import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from taijax.errors import TaichiRuntimeError, user_facing
from taijax.frontend.iteration import Box
from taijax.frontend.matrix import Vector
from taijax.runtime import program
from taijax.runtime.values import as_shape


def axes(*numbers: int) -> list[int]:
    return list(numbers)


class SNode(Box):
    def __init__(self, parent: SNode | None = None, extents: dict[int, int] | None = None) -> None:
        self._parent, self._extents = parent, extents or {}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(extent for _, extent in sorted(self._extents.items()))

    def _box(self) -> list[tuple[Any, Any]]:
        return [(0, extent) for extent in self.shape]

    def parent(self, n: int = 1) -> SNode | None:
        return self if n == 0 else self._parent and self._parent.parent(n - 1)

    def _path(self) -> Iterator[SNode]:
        """From this node up to its root."""
        yield self
        yield from self._parent._path() if self._parent else ()

    def _fields(self) -> list[Any]:
        return [field for field in program.current().fields.values() if self in field.snode._path()]

    def _require_open(self) -> None:
        if any(isinstance(node, FieldsBuilder) and node.finalized for node in self._path()):
            raise TaichiRuntimeError("this FieldsBuilder is already finalized")

    def _child(self, extents: dict[int, int]) -> SNode:
        self._require_open()
        return SNode(self, self._extents | extents)

    @user_facing
    def dense(self, axes: Sequence[int], dimensions: Any) -> SNode:
        """Split each cell into `dimensions` cells along `axes`."""
        return self._child(self._split(axes, dimensions))

    @user_facing
    def pointer(self, axes: Sequence[int], dimensions: Any) -> SNode:
        """As `dense`, but a cell is active, and takes memory, only once something in it has been written."""
        return self._sparse_child("pointer", axes, dimensions)

    @user_facing
    def bitmasked(self, axes: Sequence[int], dimensions: Any) -> SNode:
        """As `dense`, but a cell is active only once something in it has been written."""
        return self._sparse_child("bitmasked", axes, dimensions)

    @user_facing
    def dynamic(self, axis: Sequence[int], dimension: int, chunk_size: int | None = None) -> SNode:
        """Give each cell a list of up to `dimension` cells, along a new axis. `chunk_size` changes nothing."""
        if not isinstance(axis, Sequence) or len(axis) != 1 or axis[0] in self._extents:
            raise TaichiRuntimeError("dynamic() takes one axis, such as ti.j, which no SNode above it has")
        return self._sparse_child("dynamic", axis, dimension)

    def _sparse_child(self, kind: str, axes: Sequence[int], dimensions: Any) -> SNode:
        self._require_open()
        extents = self._extents | self._split(axes, dimensions)
        sparse = importlib.import_module("taijax.sparse.snode")  # It builds on this module.
        child: SNode = sparse.SparseSNode(self, extents, kind)
        return child

    def _split(self, axes: Sequence[int], dimensions: Any) -> dict[int, int]:
        if not isinstance(axes, Sequence):
            raise TaichiRuntimeError(f"an SNode takes axes such as ti.ij first, not {axes!r}")
        sizes = as_shape(dimensions)
        sizes *= len(axes) if len(sizes) == 1 else 1
        if len(sizes) != len(axes) or min(sizes, default=1) < 1:
            raise TaichiRuntimeError(f"{len(axes)} axes need as many positive sizes, not {sizes}")
        return {a: self._extents.get(a, 1) * size for a, size in zip(axes, sizes)}

    @user_facing
    def quant_array(self, axes: Sequence[int], dimensions: Any, max_num_bits: int) -> Any:
        """Like `dense`, but the new cells hold quantised elements, and share a word."""
        packing = importlib.import_module("taijax.runtime.quant.packing")  # It builds on this module.
        return packing.QuantArray(self, axes, dimensions, max_num_bits)

    @user_facing
    def place(self, *fields: Any, offset: Any = None) -> SNode:
        """Give each field an element in every cell. Its indices start at `offset`."""
        start = (0,) * len(self.shape) if offset is None else as_shape(offset)
        if len(start) != len(self.shape):
            raise TaichiRuntimeError(f"offset {start} does not match shape {self.shape}")
        for field in fields:
            if isinstance(field, list | tuple):
                self.place(*field, offset=offset)
            elif hasattr(type(field), "_place"):
                field._place(self._child({}), start)
                self._took(field)
            else:
                raise TaichiRuntimeError(f"only fields can be placed, not {type(field).__name__}")
        return self

    def lazy_grad(self) -> None:
        """Place the `.grad` of every float field below this node."""
        self._place_companions("grad")

    def lazy_dual(self) -> None:
        """Place the `.dual` of every float field below this node."""
        self._place_companions("dual")

    def _place_companions(self, role: str) -> None:
        for field in self._fields():
            if getattr(field, role) is not None:
                field._place_companion(role)

    @user_facing
    def deactivate_all(self) -> None:
        """Deactivate the cells of this node and of those under it. Dense ones are always active."""
        for snode in reversed(self._sparse_below()):
            snode._deactivate_under(self)

    def _sparse_below(self) -> list[Any]:
        return [snode for snode in program.current().sparse_snodes if self in snode._path()]

    # What is different under a sparse node

    def _house(self, field: Any, offset: tuple[int, ...]) -> None:
        field._settle(self, offset)

    def _took(self, field: Any) -> None:
        """It has been placed here."""

    def _sparse_nodes(self) -> list[Any]:
        return []

    def _list(self, field: Any, key: Any) -> Any:
        return None


root = SNode()


class FieldsBuilder(SNode):
    """The root of a tree of its own, whose fields can be freed together."""

    finalized = False

    @user_facing
    def finalize(self, raise_warning: bool = True) -> SNodeTree:
        self._require_open()
        if raise_warning and not self._fields():
            warnings.warn("this FieldsBuilder has no fields", stacklevel=3)
        self.finalized = True
        return SNodeTree(self)


class SNodeTree:
    _numbers = itertools.count(1)

    def __init__(self, builder: FieldsBuilder) -> None:
        self.id, self.destroyed = next(self._numbers), False
        self._builder, self._program = builder, program.current()

    @user_facing
    def destroy(self) -> None:
        """Free its fields. Kernels look up their fields again, so a name may be given a new one."""
        if self.destroyed:
            raise TaichiRuntimeError("this SNode tree has already been destroyed")
        self.destroyed = True
        if self._program.is_running:
            for field in self._builder._fields():
                field._free()
            for snode in self._builder._sparse_below():
                snode._free()
            for compiled in self._program.kernels.values():
                compiled.instances.clear()


def rescale_index(a: Any, b: Any, index: Any) -> Any:
    """The index in the field or SNode `b` of the cell at which `index` of `a` starts."""
    scaled = list(index)
    for axis, (_, old, new) in enumerate(zip(scaled, a.shape, b.shape)):
        scaled[axis] = scaled[axis] // (old // new) if old > new else scaled[axis] * (new // old)
    return Vector(scaled)
