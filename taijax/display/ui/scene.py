"""`ti.ui.Scene`: particles, lines and meshes, under point lights."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from taijax.display.arguments import Array, Color, number, numbers, triple, vectors
from taijax.display.frame import Frame
from taijax.display.ui import vertices as given
from taijax.display.ui.camera import Camera
from taijax.display.ui.vertices import GREY, padded, part
from taijax.errors import TaichiValueError, user_facing

if TYPE_CHECKING:
    from taijax.display.painting.picture import Picture

_IN_PLACE = np.eye(4)[None]


@dataclass
class View:
    """How a scene is seen. `pose` takes a column vector to the camera's space, and `lens` on to the screen."""

    pose: Array
    lens: Array
    zoom: float
    ambient: Color
    lights: Array

    @classmethod
    def of(cls, camera: Camera, size: tuple[int, int], ambient: Color, lights: list[tuple[float, ...]]) -> View:
        x, y = size[0] / 2, size[1] / 2
        to_pixels = np.array([[x, 0, 0, x], [0, y, 0, y], [0, 0, 1, 0], [0, 0, 0, 1]])
        pose, lens = camera.get_view_matrix().T.astype(float), to_pixels @ camera.get_projection_matrix(x / y).T
        # Taichi sizes particles by the window's width, though its field of view spans the height.
        return cls(pose, lens, camera.magnification * x, ambient, np.array(lights).reshape(-1, 6))

    def from_camera(self, points: Array) -> Array:
        seen: Array = points @ self.pose[:3, :3].T + self.pose[:3, 3]
        return seen

    def project(self, points: Array, models: Array) -> Array:
        """The homogeneous points on the screen, for each of the `models`."""
        projected: Array = padded(points, 4, 1) @ (self.lens @ self.pose @ models).mT
        return projected


def _smooth_normals(points: Array, faces: Array) -> Array:
    """For each vertex, the mean of the unit normals of its triangles."""
    a, b, c = points[faces.T]
    normals = np.cross(b - a, c - a)
    normals = np.nan_to_num(normals / np.linalg.norm(normals, axis=1, keepdims=True))
    sums = np.stack([np.bincount(faces.ravel(), x.repeat(3), len(points)) for x in normals.T], axis=1)
    means: Array = sums / np.bincount(faces.ravel(), minlength=len(points))[:, None]
    return means


class Scene:
    """Things and point lights last until `canvas.scene` draws them. The camera and the ambient light stay."""

    def __init__(self) -> None:
        self._camera, self._ambient = Camera(), (0.1, 0.1, 0.1)
        self.clear()

    def clear(self) -> None:
        self._things: list[Callable[[Picture, View], None]] = []
        self._lights: list[tuple[float, ...]] = []
        self._bytes = 0

    def draw(self, frame: Frame) -> None:
        things, camera, ambient, lights = self._things, self._camera, self._ambient, self._lights

        def paint(picture: Picture) -> None:
            view = View.of(camera, picture.size, ambient, lights)
            for thing in things:
                thing(picture, view)

        frame.add(paint, self._bytes)
        self.clear()

    def _add(self, thing: Callable[[Picture, View], None], *held: Array) -> None:
        self._things.append(thing)
        self._bytes += sum(array.nbytes for array in held)

    @user_facing
    def set_camera(self, camera: Camera) -> None:
        """As it is now."""
        if not isinstance(camera, Camera):
            raise TaichiValueError(f"camera must be a ti.ui.Camera, not {camera!r}")
        self._camera = copy.copy(camera)

    @user_facing
    def point_light(self, pos: Any, color: Any) -> None:
        self._lights.append(triple(pos, "pos") + triple(color, "color"))

    @user_facing
    def ambient_light(self, color: Any) -> None:
        self._ambient = triple(color, "color")

    @user_facing
    def particles(
        self,
        centers: Any,
        radius: float,
        color: Any = GREY,
        per_vertex_color: Any = None,
        per_vertex_radius: Any = None,
        index_offset: int = 0,
        index_count: int | None = None,
    ) -> None:
        points, chosen = given.positions(centers, "centers"), part(index_offset, index_count, "index")
        radii = given.radii(radius, per_vertex_radius, len(points))
        colors = given.colors(color, per_vertex_color, len(points))
        points, radii, colors = (x[chosen] if len(x) == len(points) else x for x in (points, radii, colors))
        self._add(
            lambda picture, view: picture.spheres(view, padded(points, 3, 0), radii, padded(colors, 4, 1)), points
        )

    @user_facing
    def lines(
        self,
        vertices: Any,
        width: float,
        indices: Any = None,
        color: Any = GREY,
        per_vertex_color: Any = None,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
    ) -> None:
        """Unlit, and `width` pixels wide."""
        points, width = given.positions(vertices, "vertices"), number(width, "width")
        chosen = part(vertex_offset, vertex_count, "vertex"), part(index_offset, index_count, "index")
        pairs = given.corners(indices, 2, len(points), *chosen)
        colors = given.colors(color, per_vertex_color, len(points))[:, :3]

        def paint(picture: Picture, view: View) -> None:
            [projected] = view.project(padded(points, 3, 0), _IN_PLACE)
            picture.ribbons(projected, pairs, padded(colors, 4, 1), width, has_depth=True)

        self._add(paint, points, pairs)

    @user_facing
    def mesh(
        self,
        vertices: Any,
        indices: Any = None,
        normals: Any = None,
        color: Any = GREY,
        per_vertex_color: Any = None,
        two_sided: bool = False,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
        show_wireframe: bool = False,
    ) -> None:
        surface = vertices, indices, normals, color, per_vertex_color, two_sided
        self.mesh_instance(
            *surface, None, 0, None, vertex_offset, vertex_count, index_offset, index_count, show_wireframe
        )

    @user_facing
    def mesh_instance(
        self,
        vertices: Any,
        indices: Any = None,
        normals: Any = None,
        color: Any = GREY,
        per_vertex_color: Any = None,
        two_sided: bool = False,
        transforms: Any = None,
        instance_offset: int = 0,
        instance_count: int | None = None,
        vertex_offset: int = 0,
        vertex_count: int | None = None,
        index_offset: int = 0,
        index_count: int | None = None,
        show_wireframe: bool = False,
    ) -> None:
        """A copy of the mesh for each 4x4 matrix in `transforms`."""
        points = given.positions(vertices, "vertices")
        chosen = part(vertex_offset, vertex_count, "vertex"), part(index_offset, index_count, "index")
        faces = given.corners(indices, 3, len(points), *chosen)
        colors = given.colors(color, per_vertex_color, len(points))
        if normals is not None:
            normals = given.for_each(vectors(normals, "normals", 3), "normals", len(points))
        models = _IN_PLACE
        if transforms is not None:
            models = numbers(transforms, "transforms", float)
            if models.shape[1:] != (4, 4):
                raise TaichiValueError(f"transforms must have shape (n, 4, 4), not {models.shape}")
            models = models[part(instance_offset, instance_count, "instance")]

        def paint(picture: Picture, view: View) -> None:
            positions = padded(points, 3, 0)
            surface = positions, _smooth_normals(positions, faces) if normals is None else normals.astype(float)
            picture.mesh(view, surface, faces, padded(colors, 4, 1), models, bool(two_sided), bool(show_wireframe))

        self._add(paint, points, faces, models)
