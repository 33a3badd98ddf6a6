"""Stands in for the `meshtaichi_patcher` package, from which MeshTaichi's programs get their meshes.

Its *raw data* is a dict by dimension: the positions under 0, and the vertices of faces under 2 or of cells under 3.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from taijax.errors import TaichiValueError, blaming, user_facing
from taijax.mesh.files import read_mesh
from taijax.mesh.instance import MeshInstance
from taijax.mesh.metadata import MeshMetadata, as_table, of_corners
from taijax.mesh.topology import Kind

load_mesh_rawdata = user_facing(read_mesh)


@user_facing
def load_mesh(meshes: Any, *hints: Any, **named_hints: Any) -> MeshInstance:
    """From a file, raw data or a list of those. Every relation is there, so `relations` and the rest are not needed."""
    return MeshInstance(mesh2meta(meshes))


@user_facing
def mesh2meta(meshes: Any, *hints: Any, **named_hints: Any) -> MeshMetadata:
    if not isinstance(meshes, list):
        return _metadata(meshes)
    pieces = []
    for number, mesh in enumerate(meshes):
        with blaming(f"mesh {number}"):
            pieces.append(_metadata(mesh))
    if len(tops := {piece.topology.top for piece in pieces}) != 1:
        raise TaichiValueError("a list of meshes needs at least one, and the same kind of element in all")
    (top,), firsts = tops, np.cumsum([0, *(len(piece.positions) for piece in pieces)])
    corners = np.concatenate([piece.topology.corners(top) + first for piece, first in zip(pieces, firsts)])
    return of_corners(np.concatenate([piece.positions for piece in pieces]), {top: corners})


def _metadata(mesh: Any) -> MeshMetadata:
    raw = read_mesh(mesh) if isinstance(mesh, str | os.PathLike) else mesh
    if not (isinstance(raw, Mapping) and 0 in raw and raw.keys() & {1, 2, 3}):
        raise TaichiValueError(
            "a mesh is a file's name, or a dict such as {0: positions, 2: faces} or {0: ..., 3: cells}"
        )
    corners = {Kind(order): raw[order] for order in (1, 2, 3) if order in raw}
    return of_corners(as_table("vertices", raw[0]).astype(np.float32), corners)
