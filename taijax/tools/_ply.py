"""The PLY format's elements: tables with named, typed columns, stored row by row."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiValueError
from taijax.tools._common import as_array

TYPES: dict[str, type[np.number[Any]]] = {
    "char": np.int8,
    "uchar": np.uint8,
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "float": np.float32,
    "double": np.float64,
}
# Enough digits to give each float back exactly.
_FLOAT_FORMATS = {"float32": "%.9g", "float64": "%r"}
_ROWS_AT_ONCE = 1 << 14


def numbers(data: Any, what: str) -> NDArray[Any]:
    try:
        array = as_array(data)
    except ValueError:
        raise TaichiValueError(f"{what} must have rows of equal length") from None
    if array.dtype.kind not in "biuf":
        raise TaichiValueError(f"{what} must hold real numbers, not {array.dtype}")
    return array


@dataclass
class Element:
    """The channels of the vertices, or of the faces."""

    kind: str
    count: int
    reserved: tuple[str, ...] = ()
    names: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    columns: list[NDArray[Any]] = field(default_factory=list)

    def add(self, data_type: str, channels: dict[str, Any]) -> None:
        """Add all of the channels or, if one is wrong, none."""
        if data_type not in TYPES:
            # Not an error, because Taichi's own mesh example does this and carries on.
            problem = f"{self.kind} channel {', '.join(map(repr, channels))} is left out: its type {data_type!r}"
            warnings.warn(f"{problem} is not one of {', '.join(TYPES)}", stacklevel=4)
            return
        new = {name: column for key, data in channels.items() for name, column in self._split(key, data).items()}
        for name in new:
            if name in self.names or name in self.reserved:
                raise TaichiValueError(f"there is already a {self.kind} channel named {name!r}")
        self.columns += [column.astype(TYPES[data_type], copy=False) for column in new.values()]
        self.types += [data_type] * len(new)
        self.names += new

    def _split(self, key: str, data: Any) -> dict[str, NDArray[Any]]:
        if not isinstance(key, str) or key.split() != [key] or not key.isprintable():
            raise TaichiValueError(f"a channel's name must be one word, without whitespace, not {key!r}")
        array = numbers(data, f"{self.kind} channel {key!r}")
        if array.shape == (self.count,):
            return {key: array}
        width = array.size // self.count if self.count else 0
        if array.ndim != 2 or array.size != width * self.count:
            raise TaichiValueError(
                f"{self.kind} channel {key!r} needs shape ({self.count},) or ({self.count}, n), not {array.shape}"
            )
        return {f"{key}_{n}": column for n, column in enumerate(array.reshape(self.count, width).T, 1)}

    def properties(self) -> list[str]:
        return [f"property {data_type} {name}" for data_type, name in zip(self.types, self.names)]


def pack(columns: Sequence[NDArray[Any]]) -> NDArray[np.void]:
    """Rows without padding, which are the binary format as they stand."""
    return np.rec.fromarrays(list(columns))


def write_ascii(file: BinaryIO, rows: NDArray[np.void]) -> None:
    columns = [rows[name] for name in rows.dtype.names or ()]
    line = " ".join(_FLOAT_FORMATS.get(column.dtype.name, "%d") for column in columns) + "\n"
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        # A double holds every PLY type exactly.
        block = np.stack([column[start : start + _ROWS_AT_ONCE] for column in columns], axis=1, dtype=np.float64)
        file.write((line * len(block) % tuple(block.ravel().tolist())).encode())
