"""Point clouds and meshes, as PLY files."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.tools import _ply
from taijax.tools._common import StrPath

_CORNERS = {"tri": 3, "quad": 4}


class PLYWriter:
    """Collects channels, each with one value for every vertex or face, and exports them. Positions are required.

    As in Taichi, an array that already has its channel's type is not copied: an export sees later changes to it.
    """

    @user_facing
    def __init__(
        self, num_vertices: int, num_faces: int = 0, face_type: str = "tri", comment: str = "created by PLYWriter"
    ) -> None:
        for name, count, least in ("num_vertices", num_vertices, 1), ("num_faces", num_faces, 0):
            if not isinstance(count, int | np.integer) or count < least:
                raise TaichiValueError(f"{name} must be an integer of at least {least}, not {count!r}")
        if face_type not in _CORNERS:
            raise TaichiValueError(f"face_type must be 'tri' or 'quad', not {face_type!r}")
        self.num_vertices, self.num_faces = int(num_vertices), int(num_faces)
        self.face_type, self.comment = face_type, comment
        self.face_indices: NDArray[Any] = np.full((num_faces, _CORNERS[face_type]), -1, np.int32)
        self._vertices = vertices = _ply.Element("vertex", self.num_vertices)
        self._faces = faces = _ply.Element("face", self.num_faces, reserved=("vertex_indices",))
        # Taichi's names for the same lists.
        self.vertex_channels, self.vertex_data_type, self.vertex_data = vertices.names, vertices.types, vertices.columns
        self.face_channels, self.face_data_type, self.face_data = faces.names, faces.types, faces.columns
        self.type_map = dict(_ply.TYPES)
        self.ply_supported_types, self.corresponding_numpy_types = list(_ply.TYPES), list(_ply.TYPES.values())

    @property
    def num_vertex_channels(self) -> int:
        return len(self.vertex_channels)

    @property
    def num_face_channels(self) -> int:
        return len(self.face_channels)

    @user_facing
    def add_vertex_channel(self, key: str, data_type: str, data: ArrayLike) -> None:
        """`data_type` is a PLY type, such as "uchar" or "float". Columns of 2D data become `key_1`, `key_2`..."""
        self._vertices.add(data_type, {key: data})

    @user_facing
    def add_vertex_pos(self, x: ArrayLike, y: ArrayLike, z: ArrayLike) -> None:
        self._vertices.add("float", {"x": x, "y": y, "z": z})

    @user_facing
    def add_vertex_normal(self, nx: ArrayLike, ny: ArrayLike, nz: ArrayLike) -> None:
        self._vertices.add("float", {"nx": nx, "ny": ny, "nz": nz})

    @user_facing
    def add_vertex_vel(self, vx: ArrayLike, vy: ArrayLike, vz: ArrayLike) -> None:
        self._vertices.add("float", {"vx": vx, "vy": vy, "vz": vz})

    @user_facing
    def add_vertex_color(self, r: ArrayLike, g: ArrayLike, b: ArrayLike) -> None:
        self._vertices.add("float", {"red": r, "green": g, "blue": b})

    @user_facing
    def add_vertex_alpha(self, alpha: ArrayLike) -> None:
        self._vertices.add("float", {"Alpha": alpha})

    @user_facing
    def add_vertex_rgba(self, r: ArrayLike, g: ArrayLike, b: ArrayLike, a: ArrayLike) -> None:
        self._vertices.add("float", {"red": r, "green": g, "blue": b, "Alpha": a})

    @user_facing
    def add_vertex_id(self) -> None:
        self._vertices.add("int", {"id": np.arange(self.num_vertices)})

    @user_facing
    def add_vertex_piece(self, piece: ArrayLike) -> None:
        self._vertices.add("int", {"piece": piece})

    @user_facing
    def add_faces(self, indices: ArrayLike) -> None:
        """Set the vertices of all faces, from an array of any shape that lists them face by face."""
        self.face_indices = self._checked_faces(indices)

    @user_facing
    def add_face_channel(self, key: str, data_type: str, data: ArrayLike) -> None:
        self._faces.add(data_type, {key: data})

    @user_facing
    def add_face_id(self) -> None:
        self._faces.add("int", {"id": np.arange(self.num_faces)})

    @user_facing
    def add_face_piece(self, piece: ArrayLike) -> None:
        self._faces.add("int", {"piece": piece})

    @user_facing
    def sanity_check(self) -> None:
        """Raise an error unless there is enough to export."""
        if not {"x", "y", "z"} <= set(self.vertex_channels):
            raise TaichiRuntimeError("the vertices have no channels x, y and z: call add_vertex_pos with 1D arrays")
        if self.num_faces and np.all(self.face_indices == -1):
            raise TaichiRuntimeError(f"the {self.num_faces} faces have no vertices: call add_faces")
        self._checked_faces(self.face_indices)

    @user_facing
    def print_header(self, path: StrPath, _format: str) -> None:
        Path(path).write_bytes(self._header(_format))

    @user_facing
    def export(self, path: StrPath) -> None:
        header, tables = self._header(f"binary_{sys.byteorder}_endian"), self._tables()
        with open(path, "wb") as file:
            file.writelines([header, *(rows.data for rows in tables)])

    @user_facing
    def export_ascii(self, path: StrPath) -> None:
        header, tables = self._header("ascii"), self._tables()
        with open(path, "wb") as file:
            file.write(header)
            for rows in tables:
                _ply.write_ascii(file, rows)

    @user_facing
    def export_frame(self, series_num: int, path: StrPath) -> None:
        """Export one of a series: frame 7 of "a.ply", or of "a", is "a_000007.ply"."""
        self.export(_numbered(path, series_num))

    @user_facing
    def export_frame_ascii(self, series_num: int, path: StrPath) -> None:
        self.export_ascii(_numbered(path, series_num))

    def _checked_faces(self, indices: ArrayLike) -> NDArray[np.int32]:
        given, corners = _ply.numbers(indices, "the face indices"), _CORNERS[self.face_type]
        if given.size != self.num_faces * corners:
            raise TaichiValueError(
                f"{self.num_faces} {self.face_type} faces need {self.num_faces * corners} indices, not {given.size}"
            )
        faces = given.reshape(self.num_faces, corners)
        is_valid = (faces >= 0) & (faces < self.num_vertices) & (faces == np.floor(faces))
        if not is_valid.all():
            face, corner = np.argwhere(~is_valid)[0]
            raise TaichiValueError(
                f"face {face} has vertex {faces[face, corner]}, but the vertices are 0 to {self.num_vertices - 1}"
            )
        return faces.astype(np.int32)

    def _header(self, encoding: str) -> bytes:
        lines = ["ply", f"format {encoding} 1.0"]
        lines += [f"comment {line}" for line in str(self.comment).splitlines() or [""]]
        lines += [f"element vertex {self.num_vertices}", *self._vertices.properties()]
        if self.num_faces:
            lines += [f"element face {self.num_faces}", "property list uchar int vertex_indices"]
            lines += self._faces.properties()
        return "\n".join([*lines, "end_header\n"]).encode()

    def _tables(self) -> list[NDArray[np.void]]:
        """The rows of vertices and of faces. They are made before the file is opened, so an error spares it."""
        self.sanity_check()
        lengths = np.full(self.num_faces, _CORNERS[self.face_type], np.uint8)
        corners = np.reshape(self.face_indices, (-1, _CORNERS[self.face_type])).astype(np.int32).T
        return [_ply.pack(self.vertex_data), _ply.pack([lengths, *corners, *self.face_data])]


def _numbered(path: StrPath, number: int) -> str:
    if not isinstance(number, int | np.integer):
        raise TaichiValueError(f"a frame's number must be an integer, not {number!r}")
    return f"{os.fspath(path).removesuffix('.ply')}_{number:06d}.ply"
