"""`ti.ui.Canvas`. Positions run from (0, 0) at the bottom left to (1, 1); radii and widths are shares of the height."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from taijax.display import plots
from taijax.display.arguments import Array, Color, image, number, rgb_to_hex, triple
from taijax.display.frame import Frame
from taijax.display.ui import vertices as given
from taijax.display.ui.scene import Scene
from taijax.display.ui.vertices import GREY, padded
from taijax.errors import TaichiValueError, user_facing

if TYPE_CHECKING:
    from taijax.display.painting.picture import Picture


def _on_screen(points: Array, picture: Picture) -> Array:
    return padded(points[:, :2] * picture.size, 4, 1)


class Canvas:
    def __init__(self, size: tuple[int, int]) -> None:
        self.frame = self._blank(size, (0.0, 0.0, 0.0))

    @staticmethod
    def _blank(size: tuple[int, int], background: Color) -> Frame:
        return Frame(size, background, rounding=0.5)

    def start_frame(self) -> None:
        self.frame = self._blank(self.frame.size, self.frame.background)

    @user_facing
    def set_background_color(self, color: Any) -> None:
        """It lies under all that is drawn, in this frame and later ones."""
        self.frame.background = triple(color, "color")

    @user_facing
    def set_image(self, img: Any) -> None:
        """Grey, RG, RGB or RGBA, stretched to the window's size."""
        pixels = image(img)
        self.frame.add(lambda picture: picture.image(pixels), pixels.nbytes)

    @user_facing
    def contour(self, scalar_field: Any, cmap_name: str = "plasma", normalize: bool = False) -> None:
        values = plots.scalar_grid(scalar_field, "scalar_field")
        self.frame.add(lambda picture: picture.image(plots.colored(values, cmap_name, normalize)), values.nbytes)

    @user_facing
    def circles(
        self,
        centers: Any,
        radius: float,
        color: Any = GREY,
        per_vertex_color: Any = None,
        per_vertex_radius: Any = None,
    ) -> None:
        points = given.positions(centers, "centers")
        radii = given.radii(radius, per_vertex_radius, len(points))
        colors = given.colors(color, per_vertex_color, len(points))

        def paint(picture: Picture) -> None:
            # `discs` samples the corners of pixels and `rgb_to_hex` rounds down, hence the halves.
            centres = (points[:, :2] - np.divide(0.5, picture.size)).astype(np.float32)
            codes = rgb_to_hex(colors.T + 0.5 / 255).astype(np.int64)
            picture.discs(centres, radii * picture.size[1], codes, is_soft=False)

        self.frame.add(paint, points.nbytes)

    @user_facing
    def lines(
        self, vertices: Any, width: float, indices: Any = None, color: Any = GREY, per_vertex_color: Any = None
    ) -> None:
        points, width = given.positions(vertices, "vertices"), number(width, "width") * self.frame.size[1]
        pairs, colors = given.corners(indices, 2, len(points)), given.colors(color, per_vertex_color, len(points))
        self.frame.add(
            lambda p: p.ribbons(_on_screen(points, p), pairs, padded(colors[:, :3], 4, 1), width, has_depth=False),
            points.nbytes + pairs.nbytes,
        )

    @user_facing
    def triangles(self, vertices: Any, color: Any = GREY, indices: Any = None, per_vertex_color: Any = None) -> None:
        points = given.positions(vertices, "vertices")
        faces, colors = given.corners(indices, 3, len(points)), given.colors(color, per_vertex_color, len(points))
        self.frame.add(
            lambda p: p.unlit(_on_screen(points, p), faces, padded(colors[:, :3], 4, 1), has_depth=False),
            points.nbytes + faces.nbytes,
        )

    @user_facing
    @np.errstate(all="ignore")
    def vector_field(
        self,
        vector_field: Any,
        arrow_spacing: int = 5,
        scale: float = 0.1,
        width: float = 0.002,
        color: Any = (0, 0, 0),
    ) -> None:
        """Arrows that are scaled so that the longest in the field is `scale`."""
        directions = plots.scaled(plots.vector_grid(vector_field, "vector_field"), number(scale, "scale"))
        step, (columns, rows, _) = plots.spacing(arrow_spacing), directions.shape
        i, j = (np.append(np.arange(cells // step) * step, cells - 1) for cells in (columns, rows))
        tails = plots.lattice(i / (columns - 1), j / (rows - 1))
        for ends in plots.arrows(tails, directions[np.ix_(i, j)].reshape(-1, 2), tip_scale=0.2, angle=30):
            self.lines(np.hstack(ends).reshape(-1, 2), width, color=color)

    @user_facing
    def scene(self, scene: Scene) -> None:
        if not isinstance(scene, Scene):
            raise TaichiValueError(f"scene must be a ti.ui.Scene, not {scene!r}")
        scene.draw(self.frame)
