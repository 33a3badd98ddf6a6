"""`ti.GUI`, headless."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from taijax.display.headless import HeadlessWindow, Keys, draw_nothing, no_picture


@dataclass
class WidgetValue:
    value: float


class GUI(HeadlessWindow, Keys):
    def __init__(
        self,
        name: str = "Taichi",
        res: Any = 512,
        background_color: int = 0,
        show_gui: bool = True,
        fullscreen: bool = False,
        fast_gui: bool = False,
    ) -> None:
        super().__init__(name, res)
        self.background_color = background_color

    clear = set_image = contour = text = rect = draw_nothing
    circle = circles = line = lines = triangle = triangles = arrow = arrows = draw_nothing
    point_field = arrow_field = vector_field = draw_nothing
    get_image = no_picture
    has_key_event = HeadlessWindow.get_event

    def slider(self, text: str, minimum: float, maximum: float, step: float = 1) -> WidgetValue:
        return WidgetValue(minimum)

    def label(self, text: str) -> WidgetValue:
        return WidgetValue(0.0)

    def button(self, text: str, event_name: str | None = None) -> str:
        return event_name or f"_button_{text}"


def rgb_to_hex(c: Any) -> Any:
    """Three channels from 0 to 1, or three arrays of them, as 0xRRGGBB."""
    red, green, blue = (np.clip(np.asarray(c[k]) * 255, 0, 255).astype(np.int32) for k in range(3))
    return red << 16 | green << 8 | blue


def hex_to_rgb(color: int) -> tuple[float, ...]:
    return tuple((color >> shift & 255) / 255 for shift in (16, 8, 0))
