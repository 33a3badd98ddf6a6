"""A mesh, and the ways to make one."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from taijax.errors import TaichiRuntimeTypeError, TaichiValueError, user_facing
from taijax.mesh.elements import Elements, checked_members
from taijax.mesh.metadata import MeshMetadata, as_table, of_corners, of_patches
from taijax.mesh.topology import Kind
from taijax.runtime.creation import Layout


class MeshInstance:
    def __init__(self, metadata: MeshMetadata) -> None:
        if not isinstance(metadata, MeshMetadata):
            raise TaichiRuntimeTypeError(
                f"a mesh is built from what ti.Mesh.load_meta() or generate_meta() gives, not from a "
                f"{type(metadata).__name__}; for arrays use ti.Mesh.from_arrays()"
            )
        elements: dict[Kind, Elements] = {}
        elements |= {kind: Elements(kind, metadata.topology, elements) for kind in Kind}
        self.verts, self.edges, self.faces, self.cells = elements.values()
        self.patcher, self._positions = metadata.patcher, metadata.positions

    def get_position_as_numpy(self) -> NDArray[Any]:
        """The positions that the mesh was made from. They are no attribute until a program copies them into one."""
        return self._positions


class Mesh:
    @staticmethod
    @user_facing
    def from_arrays(vertices: Any, indices: Any) -> MeshInstance:
        """A mesh from a position for each vertex, and the 3 vertices of each triangle or the 4 of each tetrahedron.

            mesh = ti.Mesh.from_arrays([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]])
            mesh.verts.place({"x": ti.math.vec2})
            mesh.verts.x.from_numpy(mesh.get_position_as_numpy())

        With 2 vertices in a row it has only edges. Each relation is worked out when a kernel first uses it.
        """
        rows = as_table("elements", indices)
        if rows.shape[1] not in (2, 3, 4):
            raise TaichiValueError(f"the elements of a mesh have 2, 3 or 4 vertices, but these have shape {rows.shape}")
        return MeshInstance(of_corners(vertices, {Kind(rows.shape[1] - 1): rows}))

    @staticmethod
    @user_facing
    def generate_meta(data: Mapping[str, Any]) -> MeshMetadata:
        """From what MeshTaichi's patcher gives."""
        return of_patches(data)

    @staticmethod
    @user_facing
    def load_meta(filename: str | os.PathLike[str]) -> MeshMetadata:
        """From the same, as JSON."""
        try:
            data = json.loads(Path(filename).read_bytes())
        except ValueError as error:
            raise TaichiValueError(f"{filename} is not the JSON of a mesh's metadata: {error}") from None
        return of_patches(data)

    _create_instance = MeshInstance  # The patcher calls this.


class _Plan:
    """The attributes that the elements of one kind will have."""

    def __init__(self) -> None:
        self.attributes: dict[str, tuple[Any, bool]] = {}

    @user_facing
    def place(
        self, members: Mapping[str, Any], reorder: bool = False, needs_grad: bool = False, layout: Layout = Layout.SOA
    ) -> None:
        self.attributes |= {name: (dtype, needs_grad) for name, dtype in checked_members(members).items()}


class MeshBuilder:
    """`ti.TriMesh()` and `ti.TetMesh()`: attributes are placed first, and each mesh that is built gets its own."""

    def __init__(self) -> None:
        self.verts, self.edges, self.faces, self.cells = (_Plan() for _ in Kind)

    @user_facing
    def build(self, metadata: MeshMetadata) -> MeshInstance:
        mesh = MeshInstance(metadata)
        for kind in map(Kind, range(metadata.topology.top + 1)):
            for name, (dtype, needs_grad) in getattr(self, kind.plural).attributes.items():
                getattr(mesh, kind.plural).place({name: dtype}, needs_grad=needs_grad)
        return mesh
