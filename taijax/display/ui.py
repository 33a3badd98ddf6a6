"""`ti.ui`, headless."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any

import numpy as np

from taijax.display.headless import HeadlessWindow, Keys, draw_nothing, no_picture

globals().update({name: key for name, key in vars(Keys).items() if name.isupper()})


class ProjectionMode(Enum):
    Perspective, Orthogonal = range(2)


class Canvas:
    set_background_color = set_image = contour = triangles = lines = circles = draw_nothing
    vector_field = scene = draw_nothing


class Scene:
    set_camera = lines = mesh = mesh_instance = particles = point_light = ambient_light = draw_nothing


class Camera:
    def __init__(self) -> None:
        self.curr_position, self.curr_lookat, self.curr_up = np.zeros(3), np.eye(3)[2], np.eye(3)[1]

    def position(self, x: float, y: float, z: float) -> None:
        self.curr_position = np.array([x, y, z], float)

    def lookat(self, x: float, y: float, z: float) -> None:
        self.curr_lookat = np.array([x, y, z], float)

    def up(self, x: float, y: float, z: float) -> None:
        self.curr_up = np.array([x, y, z], float)

    projection_mode = fov = left = right = top = bottom = z_near = z_far = track_user_inputs = draw_nothing
    get_view_matrix = get_projection_matrix = no_picture


make_camera = Camera


class Gui:
    """Widgets that nobody touches."""

    begin = end = text = draw_nothing

    @contextmanager
    def sub_window(self, name: str, x: float, y: float, width: float, height: float) -> Iterator[Gui]:
        yield self

    def checkbox(self, text: str, old_value: Any, *limits: Any, **named: Any) -> Any:
        return old_value

    slider_int = slider_float = color_edit_3 = checkbox

    def button(self, text: str) -> bool:
        return False


class Window(HeadlessWindow):
    def __init__(
        self,
        name: str,
        res: Any,
        vsync: bool = False,
        show_window: bool = True,
        fps_limit: int = 1000,
        pos: tuple[int, int] = (100, 100),
    ) -> None:
        super().__init__(name, res)
        self.GUI = Gui()

    def get_canvas(self) -> Canvas:
        return Canvas()

    def get_scene(self) -> Scene:
        return Scene()

    def get_gui(self) -> Gui:
        return self.GUI

    def get_window_shape(self) -> tuple[int, ...]:
        return self.res

    destroy = HeadlessWindow.close
    save_image = get_image_buffer_as_numpy = get_depth_buffer = get_depth_buffer_as_numpy = no_picture
