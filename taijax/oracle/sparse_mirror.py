"""Counterparts of the sparse SNodes of Taichi or a fork of it. Its cells are read one by one, not by its own loops."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import taijax as ti
from taijax.errors import NotBuiltError
from taijax.oracle.sparse import PAGED
from taijax.runtime import program
from taijax.runtime.memory import Memory


class SparseMirror:
    def __init__(self, module: Any, shadow: Callable[[Memory, Callable[[], NDArray[Any]]], None]) -> None:
        self.module, self.shadow, self.known = module, shadow, dict[int, Any]()

        def read(field: Any, offset: Any, out: Any):  # type: ignore[no-untyped-def]  # Taichi refuses `-> None`.
            for index in module.grouped(out):
                out[index] = field[index + module.Vector(offset)]

        def ask(node: Any, is_list: Any, out: Any):  # type: ignore[no-untyped-def]
            for index in module.grouped(out):
                if module.static(is_list):
                    out[index] = module.length(node, index)
                else:
                    out[index] = module.is_active(node, index)

        for function in read, ask:
            kinds = module.template(), module.template(), module.types.ndarray()
            function.__annotations__ = dict(zip(function.__annotations__, kinds))
        self.read, self.ask = module.kernel(read), module.kernel(ask)

    def snode(self, theirs: Any) -> Any:
        kind = theirs.ptr.type.name
        if kind == "root":
            return ti.root
        if kind not in ("dense", "pointer", "bitmasked", "dynamic"):
            raise NotBuiltError(f"taijax has no counterpart of a {kind} SNode")
        if theirs.ptr.id not in self.known:
            parent = self.snode(theirs.parent()) if theirs.ptr.parent.parent else ti.root
            extents = dict(zip(sorted(theirs._physical_index_position().values()), theirs.shape))
            sizes = {axis: n // parent._extents.get(axis, 1) for axis, n in extents.items()}
            axes = [axis for axis in sizes if kind != "dynamic" or axis not in parent._extents]
            own = self.known[theirs.ptr.id] = getattr(_opened(parent), kind)(axes, [sizes[axis] for axis in axes])
            if kind != "dense":
                self.follow(own._own.state, functools.partial(self.state, theirs, own._own))
        return self.known[theirs.ptr.id]

    def follow(self, array: Any, contents: Callable[[], NDArray[Any]]) -> None:
        if array.pool:
            raise NotBuiltError(PAGED)
        self.shadow(program.current().memory_of(array.buffer), contents)

    def state(self, theirs: Any, node: Any) -> NDArray[Any]:
        out = np.zeros(node.state.grid.shape or 1, np.int32)
        self.ask(theirs, node.kind == "dynamic", out)
        return out.astype(node.state.buffer.type.dtype.numpy)

    def place(self, own: Any, theirs: Any, offset: tuple[int, ...]) -> None:
        _opened(self.snode(theirs.snode.parent())).place(own, offset=offset or None)
        self.follow(own._array, functools.partial(self.contents, theirs, own))

    def contents(self, theirs: Any, own: Any) -> NDArray[Any]:
        parts = [theirs.get_scalar_field(*at) for at in np.ndindex(own.element_shape)] if own.ndim else [theirs]
        planes = [np.zeros(own.shape, own.dtype.numpy) for _ in parts]
        for part, plane in zip(parts, planes):
            self.read(part, own._offset, plane)
        return np.stack(planes, axis=-1)


def _opened(snode: Any) -> Any:
    """Fields get their counterparts as kernels name them, and each is read anew for every launch."""
    getattr(snode, "_top", snode)._is_sealed = False
    return snode
