"""The contents of a field or an array, and the session through which they are reached."""

from __future__ import annotations

import linecache
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from taijax.ir.nodes import Scalar
from taijax.runtime.backend import Storage
from taijax.types.compound import Type

if TYPE_CHECKING:
    from taijax.runtime.launch import Call

Position = tuple[int, ...]


@dataclass(eq=False)
class Memory:
    """Compiled kernels hold this, and not the field, which they would keep alive."""

    name: str
    element: Type
    shape: tuple[int, ...]
    storage: Any
    """A `Storage`, or `None` if this is another library's array, whose shape then includes the element's."""
    for_launch: Any
    """The storage, or an array if another library lends or shares that."""
    offset: tuple[int, ...] = ()
    companions: dict[str, Memory] = field(default_factory=dict)
    """Those that hold its derivatives, whose roles are "grad" and "dual"."""
    is_companion: bool = False
    is_derived: bool = False
    """It only saves working something out from other memories, so an old copy is as good as they are."""
    lender: Any = None
    """The other library's own array."""
    origin: tuple[str, int] | None = None
    """The file and the line that created it."""
    version: int = 0
    """Counts the writes."""
    moves: ClassVar[int] = 0
    """Counts the moves of all memories, so that others can tell whether the `for_launch` they hold is current."""

    def move(self, storage: Storage, for_launch: Any) -> None:
        self.storage, self.for_launch = storage, for_launch
        Memory.moves += 1

    def contents(self) -> Any:
        """A copy, as a NumPy array."""
        return self.for_launch.copy() if self.storage is None else self.storage.to_numpy()

    def __str__(self) -> str:
        described = f"{self.name} ({self.element}, of shape {self.shape})"
        if not self.origin:
            return described
        file, line = self.origin
        return f"{described}, which is made at {file}:{line} by `{linecache.getline(file, line).strip()}`,"


class Session:
    """Sees each launch, and each access from Python scope. This one just carries them out."""

    name = ""
    is_tracing = False
    is_muted = False
    """Inside a function that is not differentiated as it is written."""

    def launch(self, call: Call) -> Sequence[Any]:
        return call.run()

    def storage(self, memory: Memory) -> Storage:
        """To read from."""
        storage: Storage = memory.storage
        return storage

    def read(self, memory: Memory, position: Position, component: int) -> Any:
        return memory.storage.read(position, component)

    def write(self, memory: Memory, position: Position, component: int, value: Scalar, given: Any = None) -> None:
        """`given` is the value before it was rounded."""
        memory.version += 1
        memory.storage.write(position, component, value)

    def overwrite(self, memory: Memory, action: Callable[[Any], None]) -> None:
        """The action replaces all the contents of a storage."""
        memory.version += 1
        action(memory.storage)

    def resized(self, memory: Memory) -> None:
        """It has become longer along its first axis."""

    def customised(self, function: Callable[[], Any], gradient: Callable[[], None] | None) -> Any:
        """Call a function that has a gradient of its own, or none.

        One by hand is for a Tape's way back, so other sessions differentiate its function as it is written.
        """
        return function() if gradient else self.muted(function)

    def muted(self, function: Callable[[], Any]) -> Any:
        was_muted, self.is_muted = self.is_muted, True
        try:
            return function()
        finally:
            self.is_muted = was_muted

    def repeat(self, count: Any, body: Callable[[Any], None]) -> None:
        for step in range(count):
            body(step)
