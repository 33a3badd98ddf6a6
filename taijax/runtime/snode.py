"""`ti.root` and its dense nodes. They give fields their shapes; the backend chooses the memory layout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from taijax.errors import TaichiRuntimeError, not_built, user_facing
from taijax.frontend.iteration import Box
from taijax.runtime.container import as_shape


def axes(*numbers: int) -> list[int]:
    return list(numbers)


class SNode(Box):
    def __init__(self, parent: SNode | None = None, extents: dict[int, int] | None = None) -> None:
        self._parent, self._extents = parent, extents or {}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(extent for _, extent in sorted(self._extents.items()))

    @property
    def bounds(self) -> list[tuple[Any, Any]]:
        return [(0, extent) for extent in self.shape]

    def parent(self, n: int = 1) -> SNode | None:
        return self if n == 0 else self._parent and self._parent.parent(n - 1)

    @user_facing
    def dense(self, axes: Sequence[int], dimensions: Any) -> SNode:
        """Split each cell into `dimensions` cells along `axes`."""
        if not isinstance(axes, Sequence):
            raise TaichiRuntimeError(f"dense() takes axes such as ti.ij first, not {axes!r}")
        sizes = as_shape(dimensions)
        sizes *= len(axes) if len(sizes) == 1 else 1
        if len(sizes) != len(axes) or min(sizes, default=1) < 1:
            raise TaichiRuntimeError(f"{len(axes)} axes need as many positive sizes, not {sizes}")
        return SNode(self, self._extents | {a: self._extents.get(a, 1) * size for a, size in zip(axes, sizes)})

    @user_facing
    def place(self, *fields: Any, offset: Any = None) -> SNode:
        """Give each field an element in every cell. Its indices start at `offset`."""
        start = (0,) * len(self.shape) if offset is None else as_shape(offset)
        if len(start) != len(self.shape):
            raise TaichiRuntimeError(f"offset {start} does not match shape {self.shape}")
        for field in fields:
            if isinstance(field, list | tuple):
                self.place(*field, offset=offset)
            elif hasattr(field, "_place"):
                field._place(SNode(self, self._extents), start)
            else:
                raise TaichiRuntimeError(f"only fields can be placed, not {type(field).__name__}")
        return self

    def __getattr__(self, name: str) -> Any:
        if name in ("pointer", "bitmasked", "dynamic", "quant_array", "deactivate_all", "lazy_grad", "lazy_dual"):
            not_built(f"SNode.{name}")
        raise AttributeError(f"an SNode has no attribute {name!r}")


root = SNode()
