"""The IR: typed values that are computed once, mutable places, and nested control flow.

A node is its own name: an instruction refers to its operands directly, and nodes compare by identity.
Casts are explicit, so no backend promotes a type. A value is visible in the rest of its block.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from taijax.errors import Span
from taijax.ir.printf import Format
from taijax.types.compound import Type

Scalar: TypeAlias = int | float

DEFAULT_BLOCK_DIM = 128


# Places


@dataclass(frozen=True, eq=False)
class Var:
    """A mutable local. One declared outside a parallel loop is shared by its iterations."""

    name: str
    type: Type


@dataclass(frozen=True, eq=False)
class Buffer:
    """A field or an array argument. Its indices start at `offset`; its shape comes with the launch."""

    name: str
    type: Type
    offset: tuple[int, ...]


Root: TypeAlias = Var | Buffer


@dataclass(frozen=True, eq=False)
class Bits:
    """Says that a place is a word of quantised elements, and which of them an access is about. It changes no result.

    Iterations race on those and not on the word. One element's update may take a few accesses in a row, so iterations
    that write one word must not overlap, except in lockstep.
    """

    masks: tuple[Value, ...]
    stored: Value | None = None
    """The access is an atomic that begins to store these bits."""


@dataclass(frozen=True, eq=False)
class Place:
    """A local or a buffer's element, or one scalar `component` of it. All indices are i32."""

    root: Root
    index: tuple[Value, ...] = ()
    component: tuple[Value, ...] = ()
    bits: Bits | None = None

    @property
    def type(self) -> Type:
        return self.root.type.dtype if self.component else self.root.type

    @property
    def coordinates(self) -> tuple[Value, ...]:
        return self.index + self.component


# Values that no statement computes


@dataclass(frozen=True, eq=False)
class Value:
    type: Type


@dataclass(frozen=True, eq=False)
class Const(Value):
    """A scalar, already rounded or wrapped to its type."""

    value: Scalar


@dataclass(frozen=True, eq=False)
class Gap(Const):
    """The least divisor in the derivative of a decomposition. Higher derivatives, which divide again, widen it."""


@dataclass(frozen=True, eq=False)
class Argument(Value):
    """A scalar that comes with the launch."""

    name: str


@dataclass(frozen=True, eq=False)
class Index(Value):
    """The i32 index of a `For` along one axis."""

    name: str


# Statements that compute a value


@dataclass(frozen=True, eq=False)
class Statement:
    span: Span = field(kw_only=True)


Block: TypeAlias = list[Statement]


@dataclass(frozen=True, eq=False)
class Instruction(Value, Statement):
    pass


@dataclass(frozen=True, eq=False)
class Apply(Instruction):
    """An op of the op table on each component. A scalar operand goes with every component."""

    op: str
    operands: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Compose(Instruction):
    """A tensor from its scalars, row by row."""

    components: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Extract(Instruction):
    tensor: Value
    component: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class MatMul(Instruction):
    """A matrix product, summed in index order. A vector is a row on the left and a column on the right."""

    left: Value
    right: Value


@dataclass(frozen=True, eq=False)
class Extent(Instruction):
    buffer: Buffer
    axis: int


@dataclass(frozen=True, eq=False)
class Load(Instruction):
    place: Place


@dataclass(frozen=True, eq=False)
class Atomic(Instruction):
    """`place = op(place, operand)` in one step for each component. Its value is the old content."""

    op: str
    place: Place
    operand: Value
    expected: Value | None = None
    """Makes an "exchange" happen only where the old content equals this."""


# Other statements


@dataclass(frozen=True, eq=False)
class Declare(Statement):
    var: Var
    value: Value


@dataclass(frozen=True, eq=False)
class Store(Statement):
    place: Place
    value: Value


@dataclass(frozen=True, eq=False)
class If(Statement):
    condition: Value
    then: Block
    otherwise: Block


@dataclass(frozen=True, eq=False)
class While(Statement):
    """Runs `test`, which computes `condition`, before each trip."""

    test: Block
    condition: Value
    body: Block
    outermost: bool = False
    """Its body may hold parallel loops, as the kernel's own does, and no jump leaves it."""


@dataclass(frozen=True, eq=False)
class For(Statement):
    """One flat loop over a box, last axis fastest. The iterations of a parallel one run in any order."""

    indices: tuple[Index, ...]
    bounds: tuple[tuple[Value, Value], ...]
    body: Block
    parallel: bool
    owned: tuple[Root, ...] = field(default=(), kw_only=True)
    """Roots of which no two iterations touch one element, though their indices do not show it."""
    block_dim: int = field(default=DEFAULT_BLOCK_DIM, kw_only=True)
    """It matters only if the iterations work together, as `simt` has it."""


@dataclass(frozen=True, eq=False)
class Break(Statement):
    pass


@dataclass(frozen=True, eq=False)
class Continue(Statement):
    pass


@dataclass(frozen=True, eq=False)
class Routine(Statement):
    """The body of a `real_func`, in the place of its call. Arguments and results pass through locals around it."""

    name: str
    body: Block


@dataclass(frozen=True, eq=False)
class Return(Statement):
    """Leaves the innermost routine."""


@dataclass(frozen=True, eq=False)
class Recurse(Statement):
    """Runs the enclosing routine of this name again, with values and locals of its own, and then goes on."""

    name: str
    limit: int
    """How many of these may be running at once in one iteration."""


@dataclass(frozen=True, eq=False)
class Fault(Statement):
    """To reach it is undefined. It stands where the frontend has left out an access that would be."""

    rule: str
    cause: str
    is_read: bool = False


@dataclass(frozen=True, eq=False)
class Message:
    """Text with a format for each scalar in `values`."""

    parts: tuple[str | Format, ...]
    values: tuple[Value, ...]

    def text(self, scalars: Iterable[Scalar]) -> str:
        given = iter(scalars)
        return "".join(part if isinstance(part, str) else part(next(given)) for part in self.parts)


@dataclass(frozen=True, eq=False)
class Print(Statement):
    message: Message


@dataclass(frozen=True, eq=False)
class Fail(Statement):
    """A failed assertion."""

    message: Message


@dataclass(frozen=True, eq=False)
class Line(Statement):
    """A statement of the source starts here. It does nothing, and stands only in an `annotated` kernel."""

    frame: Any
    """The frontend's account of the names in scope."""
    is_breakpoint: bool = False


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    arguments: tuple[Argument, ...]
    buffers: tuple[Buffer, ...]
    body: Block
    results: tuple[Value, ...]
    """Scalars."""
    is_checked: bool = True
    """If not, nothing in it is a fault: a load from outside gives zero, and a store there is dropped."""
    is_repeatable: bool = False
    """Each product is rounded as it is written, so that a derivative which recomputes it takes the same branches."""
    fresh: tuple[Buffer, ...] = ()
    """Buffers that it fills, and that are still all zeros, so a backend need not pass them in."""
    spellings: Mapping[Buffer, str] = field(default_factory=dict)
    """What the source first calls each field."""
    original: Kernel | None = None
    """If its sparse fields have been lowered to the buffers that hold them, the same before that."""
    annotated: Kernel | None = None
    """The same as the frontend made it, with its `Line`s, if someone may step through it."""

    def name_of(self, root: Root) -> str:
        return self.spellings.get(root, root.name) if isinstance(root, Buffer) else root.name


Access: TypeAlias = Load | Store | Atomic
Write: TypeAlias = Store | Atomic
