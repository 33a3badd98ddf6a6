"""What `metadata.json` holds. Stored files depend on every name here: add members with defaults, and change none."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from taijax.aot.typed_json import Reader, to_json
from taijax.errors import TaichiValueError, user_facing

FORMAT = 1

Dtype: TypeAlias = Literal["u1", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64", "f16", "f32", "f64"]
Access: TypeAlias = Literal["none", "read", "write", "read_write"]
Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Capability:
    key: str
    value: int


@dataclass(frozen=True)
class Field:
    name: str
    is_added: bool
    """If not, it is here because a kernel uses it, and has the name that the kernel's source gives it."""
    dtype: Dtype
    shape: Shape
    element_shape: Shape
    offset: Shape
    file: str


@dataclass(frozen=True)
class Value:
    """The type of a result, or of a member of a struct."""

    name: str
    kind: Literal["scalar", "matrix", "struct", "list", "tuple"]
    dtype: Dtype | None
    element_shape: Shape
    members: tuple[Value, ...]


@dataclass(frozen=True)
class Argument:
    index: int
    name: str
    kind: Literal["scalar", "matrix", "struct", "ndarray", "texture", "rw_texture"]
    dtype: Dtype | None
    element_shape: Shape
    members: tuple[Value, ...]
    ndim: int
    fmt: str | None
    access: Access
    stops_gradient: bool
    """It is annotated `needs_grad=False`."""


@dataclass(frozen=True)
class Buffer:
    source: Literal["argument", "field"]
    index: int
    """Among the kernel's arguments, or the module's fields."""
    access: Access


@dataclass(frozen=True)
class Range:
    """A bound is `None` if it is known only at a launch."""

    begin: int | None
    end: int | None


@dataclass(frozen=True)
class Task:
    """A parallel loop, or the serial code between two."""

    kind: Literal["serial", "range_for"]
    ranges: tuple[Range, ...]
    block_size: int | None
    buffers: tuple[Buffer, ...]
    textures: tuple[Buffer, ...]


@dataclass(frozen=True)
class Array:
    name: str
    dtype: Dtype
    shape: Shape


@dataclass(frozen=True)
class StableHlo:
    file: str
    inputs: tuple[Array, ...]
    outputs: tuple[Array, ...]
    faults: tuple[str, ...]
    """The last output is a position in these, or 2**31 - 1 if nothing has failed."""


@dataclass(frozen=True)
class Kernel:
    name: str
    arguments: tuple[Argument, ...]
    result: Value | None
    buffers: tuple[Buffer, ...]
    """In the order of the IR's."""
    is_random: bool
    tasks: tuple[Task, ...]
    file: str
    stablehlo: StableHlo | None


@dataclass(frozen=True)
class SymbolicArgument:
    name: str
    kind: Literal["scalar", "matrix", "ndarray", "texture", "rw_texture"]
    dtype: Dtype | None
    element_shape: Shape
    ndim: int
    fmt: str | None


@dataclass(frozen=True)
class Dispatch:
    kernel: Kernel
    arguments: tuple[SymbolicArgument, ...]


@dataclass(frozen=True)
class Graph:
    name: str
    dispatches: tuple[Dispatch, ...]
    order: tuple[int, ...]
    """The number of a dispatch for each launch."""


@dataclass(frozen=True)
class Metadata:
    taijax_module: int
    """The version of the format."""
    fields: tuple[Field, ...]
    kernels: tuple[Kernel, ...]
    graphs: tuple[Graph, ...]
    required_caps: tuple[Capability, ...]
    checksum: str

    @staticmethod
    @user_facing
    def from_json(data: Any) -> Metadata:
        """From what `json.load` gives."""
        version = data.get("taijax_module") if isinstance(data, dict) else None
        if type(version) is not int or version < 1:
            raise TaichiValueError("this is not the metadata of a taijax module")
        if version > FORMAT:
            raise TaichiValueError(f"it has format {version}, and this taijax reads up to {FORMAT}; upgrade taijax")
        metadata: Metadata = Reader().read(Metadata, data, "metadata")
        return metadata

    def to_json(self) -> dict[str, Any]:
        data: dict[str, Any] = to_json(self)
        return data
