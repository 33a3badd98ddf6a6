"""All that the runtime knows about a backend."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Sequence
from typing import Any, Protocol, runtime_checkable

from numpy.typing import NDArray

from taijax.errors import Span
from taijax.ir import nodes as ir
from taijax.jax_backend.derivatives.regions import Regions
from taijax.jax_backend.plain.scalarise import Shapes
from taijax.types.compound import Type


class Storage(Protocol):
    """The contents of a field or an ndarray, all zero at first. Indices count from zero and are in range.

    Scalars, here and in launches, are already rounded or wrapped to their type.
    """

    def read(self, index: tuple[int, ...], component: int) -> ir.Scalar: ...

    def write(self, index: tuple[int, ...], component: int, value: ir.Scalar) -> None: ...

    def to_numpy(self) -> NDArray[Any]:
        """A new array, with the element's shape last."""

    def from_numpy(self, array: NDArray[Any]) -> None:
        """Copy in an array of that shape and type."""

    def fill(self, element: NDArray[Any]) -> None:
        """With one element, of that type."""


@runtime_checkable
class DeviceResident(Protocol):
    """A storage that can also exchange its contents with JAX, without passing them through the host."""

    def to_jax(self) -> Any: ...

    def from_jax(self, array: Any) -> None: ...


Memories = Sequence[Storage | NDArray[Any]]

Launch = Callable[[Sequence[ir.Scalar], Memories], list[ir.Scalar]]
"""From a value for each of a kernel's arguments, and memory for each of its buffers, to its results.

A NumPy array is up to date on return.
"""


class Derivatives(Protocol):
    """Of a kernel, with respect to its *active* buffers. For each of those there is a tangent or an adjoint.

    A launch leaves a record, which serves once. Without one, the buffers are read as they are found.
    """

    @property
    def rereads(self) -> Regions | None:
        """What must be as the launch left it when its record is used."""

    def launch(self, arguments: Sequence[ir.Scalar], memory: Memories) -> tuple[list[ir.Scalar], Any]: ...

    def push(self, record: Any, arguments: Sequence[ir.Scalar], memory: Memories, tangents: Memories) -> None:
        """Forward mode: do to the tangents what the launch did to the buffers."""

    def pull(self, record: Any, arguments: Sequence[ir.Scalar], memory: Memories, adjoints: Memories) -> None:
        """Reverse mode: the transpose of that."""


class Observer:
    """Stands between the runtime and what a backend has compiled, to time it, check it or step through it."""

    needs_lines = False
    """Kernels must come with their `annotated` form."""

    def around_launch(self, kernel: ir.Kernel, launch: Launch) -> Launch:
        return launch

    def around_derivatives(
        self, kernel: ir.Kernel, active: Sequence[ir.Buffer], derivatives: Derivatives
    ) -> Derivatives:
        return derivatives

    def bypassed(self, kernel: ir.Kernel) -> None:
        """A launch is being traced into a JAX function, where no observer will see it run."""


class Backend(Protocol):
    is_accelerator: bool
    compile_seconds: float
    """All the time that it has spent compiling."""

    def allocate(self, shape: tuple[int, ...], element: Type) -> Storage: ...

    def compile(self, kernel: ir.Kernel) -> Launch: ...

    def explain(self, kernel: ir.Kernel, memory: Memories | None) -> list[tuple[Span, str]]:
        """Notes on how it would run. With no memory, they are for the last shapes that were new to it."""

    def differentiate(
        self, kernel: ir.Kernel, shapes: Shapes, active: Collection[ir.Buffer], volatile: Container[ir.Root] | None
    ) -> Derivatives:
        """`volatile` buffers are never reread. It is `None` if there will be no records."""

    def check(self) -> None:
        """Raise a fault of an earlier launch, if there is one that has not been raised."""

    def sync(self) -> None:
        """Wait for all launches, then check."""
