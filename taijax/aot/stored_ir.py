"""A kernel's IR as JSON: a list of nodes, each of which refers to earlier ones by position. The last is the kernel."""

from __future__ import annotations

import json
import math
import struct
from pathlib import PurePath
from typing import Any

from taijax.aot.typed_json import Reader, hints, mismatch, parsed
from taijax.errors import Span, TaichiCompilationError, TaichiSyntaxError, TaichiValueError
from taijax.ir import nodes as ir
from taijax.ir import simt
from taijax.ir.printf import Format
from taijax.ir.verify import MalformedIR, verify
from taijax.limits import deeper_stack
from taijax.types.compound import TensorType, Type, tensor
from taijax.types.scalar import SCALAR_TYPES, ScalarType

# Stored files depend on every word here, and on the names of ops. When the IR changes, reading must translate.
# A member that is `None` is left out, so one can be added with that default.
NODES: dict[str, tuple[type, str]] = {
    "span": (Span, "file line function text start end caller"),
    "format": (Format, "flags width digits kind"),
    "message": (ir.Message, "parts values"),
    "var": (ir.Var, "name type"),
    "buffer": (ir.Buffer, "name type offset"),
    "bits": (ir.Bits, "masks stored"),
    "place": (ir.Place, "root index component bits"),
    "const": (ir.Const, "type value"),
    "gap": (ir.Gap, "type value"),
    "argument": (ir.Argument, "type name"),
    "index": (ir.Index, "type name"),
    "apply": (ir.Apply, "type op operands span"),
    "compose": (ir.Compose, "type components span"),
    "extract": (ir.Extract, "type tensor component span"),
    "matmul": (ir.MatMul, "type left right span"),
    "extent": (ir.Extent, "type buffer axis span"),
    "load": (ir.Load, "type place span"),
    "atomic": (ir.Atomic, "type op place operand expected span"),
    "declare": (ir.Declare, "var value span"),
    "store": (ir.Store, "place value span"),
    "if": (ir.If, "condition then otherwise span"),
    "while": (ir.While, "test condition body outermost span"),
    "for": (ir.For, "indices bounds body parallel owned block_dim span"),
    "break": (ir.Break, "span"),
    "continue": (ir.Continue, "span"),
    "routine": (ir.Routine, "name body span"),
    "return": (ir.Return, "span"),
    "recurse": (ir.Recurse, "name limit span"),
    "fault": (ir.Fault, "rule cause is_read span"),
    "print": (ir.Print, "message span"),
    "fail": (ir.Fail, "message span"),
    "shared_array": (simt.SharedArray, "name type offset shape"),
    "share": (simt.Share, "array span"),
    "meet": (simt.Meet, "scope operands span"),
    "fence": (simt.Fence, "scope operands span"),
    "shuffle": (simt.Shuffle, "type operands span"),
    "reduce": (simt.Reduce, "type operands op scope span"),
    "scan": (simt.Scan, "type operands op span"),
    "kernel": (ir.Kernel, "name arguments buffers body results is_repeatable"),
}
_STORED = {cls: (name, members.split()) for name, (cls, members) in NODES.items()}
_REFERRED_TO = frozenset({*_STORED, ir.Value, ir.Statement})

DTYPES = {dtype.name: dtype for dtype in SCALAR_TYPES}


def element_type(dtype: str | None, shape: tuple[int, ...]) -> Type:
    if dtype not in DTYPES or len(shape) > 2:
        raise TaichiValueError(f"there is no type of {dtype} with shape {shape}")
    return tensor(shape, DTYPES[dtype]) if shape else DTYPES[dtype]


@deeper_stack()
def encoded(kernel: ir.Kernel) -> bytes:
    writer = _Writer()
    writer.write(kernel)
    return ("[\n" + ",\n".join(json.dumps(node, separators=(",", ":")) for node in writer.nodes) + "\n]\n").encode()


@deeper_stack()
def decoded(contents: bytes, where: str) -> ir.Kernel:
    reader = _NodeReader()
    for k, data in enumerate(reader.read(list[dict], parsed(contents, where), where)):  # type: ignore[type-arg]
        reader.add(data, f"{where}[{k}]")
    kernel: ir.Kernel = reader.read(ir.Kernel, len(reader.nodes) - 1, f"the end of {where}")
    try:
        verify(kernel)
    except (MalformedIR, TaichiSyntaxError, LookupError, ValueError) as error:
        raise TaichiValueError(f"{where} is not a valid kernel: {error}") from None
    return kernel


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []
        self.positions: dict[object, int] = {}

    def write(self, part: Any) -> Any:
        if type(part) in _STORED:
            return self.positions[part] if part in self.positions else self.add(part)
        match part:
            case tuple() | list():
                return list(map(self.write, part))
            case ScalarType() | TensorType():
                return [part.dtype.name, *part.shape]
            case float() if not math.isfinite(part):  # JSON has no such numbers, and a NaN has a sign and a payload.
                return struct.pack(">d", part).hex()
            case int() | float() | str():
                return part
        name = f"{type(part).__module__.removeprefix('taijax.ir.')}.{type(part).__name__}"
        raise TaichiCompilationError(f"a kernel that holds {name} cannot be exported", getattr(part, "span", None))

    def add(self, node: Any) -> int:
        name, members = _STORED[type(node)]
        public = node._replace(file=PurePath(node.file).name) if isinstance(node, Span) else node
        parts = {member: self.write(x) for member in members if (x := getattr(public, member, None)) is not None}
        self.positions[node] = len(self.nodes)
        self.nodes.append({"node": name, **parts})
        return self.positions[node]


class _NodeReader(Reader):
    def __init__(self) -> None:
        self.nodes: list[Any] = []

    def add(self, data: dict[str, Any], where: str) -> None:
        if (name := self.read(str, data.pop("node", None), f"{where}.node")) not in NODES:
            raise TaichiValueError(f"{where} is a node {name!r}, which is not known to this version of taijax")
        cls, names = NODES[name]
        members = {member: hint for member, hint in hints(cls).items() if member in names.split()}
        absent = {member: None for member, hint in members.items() if type(None) in getattr(hint, "__args__", ())}
        self.nodes.append(self.record(cls, members, absent | data, where))

    def read(self, hint: Any, data: Any, where: str) -> Any:
        if hint in _REFERRED_TO:
            if not (type(data) is int and 0 <= data < len(self.nodes) and isinstance(self.nodes[data], hint)):
                raise mismatch(where, f"the position of an earlier {hint.__name__}", data)
            return self.nodes[data]
        if hint == Type:
            if not (isinstance(data, list) and data):
                raise mismatch(where, "a dtype and a shape", data)
            return element_type(self.read(str, data[0], where), self.read(tuple[int, ...], data[1:], where))
        if hint == ir.Scalar and isinstance(data, bool | str):
            return data if isinstance(data, bool) else _float_with_bits(data, where)
        return super().read(hint, data, where)


def _float_with_bits(digits: str, where: str) -> Any:
    try:
        return struct.unpack(">d", bytes.fromhex(digits))[0]
    except (ValueError, struct.error):
        raise mismatch(where, "a number, or the 16 hex digits of one", digits) from None
