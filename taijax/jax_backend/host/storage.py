"""A field in the host's own memory, which NumPy and XLA both work on in place."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from taijax.ir.nodes import Scalar
from taijax.jax_backend.layout import Layout
from taijax.jax_backend.storage import PlaneStorage

if TYPE_CHECKING:
    from taijax.jax_backend.host import HostBackend


class HostStorage(PlaneStorage):
    """Every access from the host first lets the launches run that are waiting."""

    def __init__(self, layout: Layout, backend: HostBackend) -> None:
        self._backend, self._queue = backend, backend.queue
        self._block = backend.pool.take(layout)
        self.views = self._block.views
        super().__init__(layout, self._block.planes)

    def __del__(self) -> None:
        if block := vars(self).get("_block"):
            self._backend.pool.give_back(block)

    def read(self, index: tuple[int, ...], component: int) -> Scalar:
        if self._queue.waiting:
            self._queue.flush()
        return PlaneStorage.read(self, index, component)

    def write(self, index: tuple[int, ...], component: int, value: Scalar) -> None:
        if self._queue.waiting:
            self._queue.flush()
        PlaneStorage.write(self, index, component, value)

    def to_numpy(self) -> NDArray[Any]:
        self._queue.flush()
        return super().to_numpy()

    def from_numpy(self, array: NDArray[Any]) -> None:
        self._queue.flush()
        super().from_numpy(array)

    def fill(self, element: NDArray[Any]) -> None:
        if self._queue.waiting and not self.layout.is_stacked:
            self._backend.fill(self, element)
        else:
            self._queue.flush()
            self.reset(element)

    def reset(self, element: NDArray[Any]) -> None:
        super().fill(element)
