"""Reads the vertices and the elements of a mesh from a file."""

from __future__ import annotations

import importlib
import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiRuntimeError, TaichiValueError

RawData = dict[int, NDArray[Any]]
"""By dimension: the positions of the vertices, and the vertices of each face or cell."""


def read_mesh(filename: str | os.PathLike[str]) -> RawData:
    path = Path(filename)
    read = {".obj": _read_obj, ".node": _read_tetgen, ".ele": _read_tetgen}.get(path.suffix.lower(), _read_with_meshio)
    try:
        return read(path)
    except (ValueError, IndexError) as error:
        raise TaichiValueError(f"{path} cannot be read as a mesh: {error}") from None


def _lines(path: Path) -> list[list[str]]:
    """The words of each line that has any before its comment."""
    text = path.read_text("utf-8-sig", errors="replace").replace("\\\n", " ")
    return [words for line in text.splitlines() if (words := line.partition("#")[0].split())]


def _read_obj(path: Path) -> RawData:
    """A polygon becomes a fan of triangles."""
    positions: list[list[float]] = []
    faces: list[tuple[int, int, int]] = []
    for keyword, *words in _lines(path):
        if keyword == "v":
            positions.append([float(word) for word in words[:3]])
        elif keyword == "f":
            numbers = (int(word.partition("/")[0]) for word in words)
            first, *rest = (number + len(positions) if number < 0 else number - 1 for number in numbers)
            faces += [(first, b, c) for b, c in itertools.pairwise(rest)]
    if not faces:
        raise ValueError("it has no faces")
    return {0: np.array(positions), 2: np.array(faces)}


def _read_tetgen(path: Path) -> RawData:
    """A pair of files. The first node's number, 0 or 1, is where all numbers start."""

    def rows(suffix: str, width: int, dtype: type) -> NDArray[Any]:
        header, *lines = _lines(path.with_suffix(suffix))
        if len(lines) < (count := int(header[0])):
            raise ValueError(f"the {suffix} file has {len(lines)} of its {count} lines")
        return np.array([words[: 1 + width] for words in lines[:count]], dtype)

    nodes, cells = rows(".node", 3, float), rows(".ele", 4, int)
    return {0: nodes[:, 1:], 3: cells[:, 1:] - int(nodes[0, 0])}


def _read_with_meshio(path: Path) -> RawData:
    try:
        meshio = importlib.import_module("meshio")
    except ImportError:
        raise TaichiRuntimeError(f"{path} is not an .obj, .node or .ele file; to read others, install meshio") from None
    mesh = meshio.read(path)
    for order, shape in (3, "tetra"), (2, "triangle"):
        if shape in mesh.cells_dict:
            return {0: mesh.points, order: mesh.cells_dict[shape]}
    raise ValueError("it has neither triangles nor tetrahedra")
