"""`ti.GUI`. Positions run from (0, 0) at the bottom left to (1, 1), radii are in pixels and colours are 0xRRGGBB."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from taijax.display import events, plots, widgets
from taijax.display.arguments import Array, hex_color, image, indices_into, number, numbers, one_or_each, point, vectors
from taijax.display.arguments import hex_to_rgb as hex_to_rgb
from taijax.display.arguments import rgb_to_hex as rgb_to_hex
from taijax.display.base_window import BaseWindow
from taijax.display.frame import Frame
from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing
from taijax.tools._common import StrPath

_WHITE = 0xFFFFFF
# Many programs never look at `running`. They are ended, after time enough to answer the EXIT event.
_FRAMES_AFTER_CLOSING = 5


def _switch(variable: str, default: bool) -> bool:
    setting = os.environ.get(variable)
    return setting != "0" if setting else default


class GUI(BaseWindow, events.Keys):
    """A window to draw on. Each `show` presents what has been drawn, and then clears it."""

    Event, WidgetValue = events.Event, widgets.Widget

    @user_facing
    def __init__(
        self,
        name: str = "Taichi",
        res: Any = 512,
        background_color: int = 0,
        show_gui: bool = True,
        fullscreen: bool = False,
        fast_gui: bool = False,
    ) -> None:
        is_visible, fullscreen = _switch("TI_GUI_SHOW", show_gui), _switch("TI_GUI_FULLSCREEN", fullscreen)
        super().__init__(name, res, is_visible, fps_limit=60, fullscreen=fullscreen)
        self.background_color, self.fast_gui = background_color, _switch("TI_GUI_FAST", fast_gui)
        self._column, self._frames_since_closing = widgets.Column(self.res), 0
        self._lasting_image: Array | None = None
        self.clear()

    # Images

    @user_facing
    def clear(self, color: int | None = None) -> None:
        self._frame = Frame(self.res, hex_to_rgb(hex_color(self.background_color if color is None else color)))
        if (lasting := self._lasting_image) is not None:
            self._frame.add(lambda picture: picture.image(lasting.copy()))

    @user_facing
    def set_image(self, img: Any) -> None:
        """Grey, RG, RGB or RGBA, of the window's size. With `fast_gui` it stays until the next is set."""
        pixels = image(img)
        if pixels.shape[:2] != self.res:
            raise TaichiValueError(f"an image of size {pixels.shape[:2]} does not fit a window of size {self.res}")
        self._lasting_image = pixels if self.fast_gui else None
        self.clear()
        if not self.fast_gui:
            self._frame.add(lambda picture: picture.image(pixels))

    @user_facing
    def get_image(self) -> Array:
        """What has been drawn since the last `show`, as floats of shape (width, height, 4)."""
        return self._frame.picture().rgba()

    img = property(get_image)

    @user_facing
    def contour(self, scalar_field: Any, normalize: bool = False) -> None:
        values = plots.scalar_grid(scalar_field, "scalar_field")
        self.clear()
        self._frame.add(lambda p: p.image(plots.colored(plots.resampled(values, p.size), "plasma", normalize)))

    # Shapes

    @user_facing
    def circle(self, pos: Any, color: int = _WHITE, radius: float = 1) -> None:
        x, y = point(pos, "pos")
        self._frame.add_shape(1, hex_color(color), number(radius, "radius"), x, y)

    @user_facing
    def circles(
        self, pos: Any, radius: Any = 1, color: Any = _WHITE, palette: Any = None, palette_indices: Any = None
    ) -> None:
        centres = vectors(pos, "pos", 2, dtype=np.float32)
        if palette is not None:
            if palette_indices is None:
                raise TaichiValueError("a palette needs palette_indices")
            palette = numbers(palette, "palette", np.int64).ravel()
            color = palette[indices_into(palette_indices, "palette_indices", len(palette))]
        radii = one_or_each(radius, "radius", len(centres), float)
        colors = one_or_each(color, "color" if palette is None else "palette_indices", len(centres), np.int64)
        self._frame.add(lambda picture: picture.discs(centres, radii, colors), centres.nbytes)

    @user_facing
    def line(self, begin: Any, end: Any, radius: float = 1, color: int = _WHITE) -> None:
        (x, y), (to_x, to_y) = point(begin, "begin"), point(end, "end")
        self._frame.add_shape(2, hex_color(color), number(radius, "radius"), x, y, to_x, to_y)

    @user_facing
    def lines(self, begin: Any, end: Any, radius: Any = 1, color: Any = _WHITE) -> None:
        starts = vectors(begin, "begin", 2, dtype=float)
        ends, count = vectors(end, "end", 2, count=len(starts), dtype=float), len(starts)
        radii, colors = one_or_each(radius, "radius", count, float), one_or_each(color, "color", count, np.int64)
        self._frame.add(lambda picture: picture.strokes(starts, ends, radii, colors), 2 * ends.nbytes)

    @user_facing
    def triangle(self, a: Any, b: Any, c: Any, color: int = _WHITE) -> None:
        self._frame.add_shape(3, hex_color(color), 0, *point(a, "a"), *point(b, "b"), *point(c, "c"))

    @user_facing
    def triangles(self, a: Any, b: Any, c: Any, color: Any = _WHITE) -> None:
        a = vectors(a, "a", 2, dtype=float)
        b, c = vectors(b, "b", 2, count=len(a), dtype=float), vectors(c, "c", 2, count=len(a), dtype=float)
        colors = one_or_each(color, "color", len(a), np.int64)
        self._frame.add(lambda picture: picture.triangles(a, b, c, colors), 3 * a.nbytes)

    @user_facing
    def rect(self, topleft: Any, bottomright: Any, radius: float = 1, color: int = _WHITE) -> None:
        (left, top), (right, bottom) = point(topleft, "topleft"), point(bottomright, "bottomright")
        corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
        for begin, end in zip(corners, corners[1:] + corners[:1]):
            self.line(begin, end, radius, color)

    @user_facing
    def text(self, content: str, pos: Any, font_size: float = 15, color: int = _WHITE) -> None:
        """One line, whose top left corner is at `pos`."""
        (x, y), (width, height), line = point(pos, "pos"), self.res, str(content)
        size, color = number(font_size, "font_size"), hex_color(color)
        self._frame.add(lambda picture: picture.text(line, x * width + 2, y * height, size, color))

    # Arrows and fields

    @user_facing
    def arrow(self, orig: Any, direction: Any, radius: float = 1, color: int = _WHITE, **tips: float) -> None:
        self.arrows([point(orig, "orig")], [point(direction, "direction")], radius, color, **tips)

    @user_facing
    @np.errstate(all="ignore")
    def arrows(
        self, orig: Any, direction: Any, radius: Any = 1, color: Any = _WHITE, tip_scale: float = 0.2, angle: float = 45
    ) -> None:
        tails = vectors(orig, "orig", 2)
        for begin, end in plots.arrows(tails, vectors(direction, "direction", 2, count=len(tails)), tip_scale, angle):
            self.lines(begin, end, radius, color)

    @user_facing
    def point_field(self, radius: Any, color: Any = _WHITE, bound: float = 0.5) -> None:
        """A circle for each cell of a grid. The outer ones are `bound` cells from the window's edges."""
        radii = plots.scalar_grid(radius, "radius")
        self.circles(_cell_centres(radii, bound), radii.ravel(), color)

    @user_facing
    def arrow_field(
        self, direction: Any, radius: Any = 1, color: Any = _WHITE, bound: float = 0.5, **tips: float
    ) -> None:
        directions = plots.vector_grid(direction, "direction")
        self.arrows(_cell_centres(directions, bound), directions.reshape(-1, 2), radius, color, **tips)

    @user_facing
    def vector_field(self, vector_field: Any, arrow_spacing: int = 5, color: Any = _WHITE) -> None:
        """Arrows that are scaled so that the longest in the field is a tenth of the window."""
        directions = plots.scaled(plots.vector_grid(vector_field, "vector_field"), 0.1)
        step = plots.spacing(arrow_spacing)
        tails = plots.lattice(*(np.arange(0, cells, step) / cells for cells in directions.shape[:2]))
        self.arrows(tails, directions[::step, ::step].reshape(-1, 2), 1, color)

    # Widgets

    @user_facing
    def slider(self, text: str, minimum: float, maximum: float, step: float = 1) -> widgets.Widget:
        """Its `value` starts at `minimum`. As in Taichi, `step` has no effect."""
        minimum, maximum = number(minimum, "minimum"), number(maximum, "maximum")
        self._column.widgets.append(
            slider := widgets.Slider(text, self._column.next_box(40), minimum, minimum, maximum)
        )
        return slider

    def label(self, text: str) -> widgets.Widget:
        self._column.widgets.append(label := widgets.Widget(text, self._column.next_box(20)))
        return label

    def button(self, text: str, event_name: str | None = None) -> str:
        """Gives the key of the event that a click on it sends."""
        event_name = event_name or f"WidgetButton_{text}"
        self._column.widgets.append(widgets.Button(text, self._column.next_box(40), event_name=event_name))
        return event_name

    # Frames

    @user_facing
    def show(self, file: StrPath | None = None) -> None:
        frame = self._frame
        if self._is_visible:
            self._column.draw(frame)
        if file:
            frame.save(file)
        self.clear()
        self._present(frame)
        self._frames_since_closing = 0 if self.running else self._frames_since_closing + 1
        if self._screen and self._frames_since_closing > _FRAMES_AFTER_CLOSING:
            raise TaichiRuntimeError("the window was closed; loop `while gui.running` to end without this error")

    @user_facing
    def show_until_closed(self) -> None:
        """Show the frame and, if it is in a real window, wait for that to be closed or for Escape."""
        self._present(self._frame)
        while self._has_input and self.running and self.get_key_event().key != self.ESCAPE:
            pass

    # Events

    @property
    def _has_input(self) -> bool:
        return self._screen is not None and self._screen.has_input

    def _receive(self, event: events.Event) -> None:
        if click := self._column.respond(event):
            self._events.append(click)
        self._events.append(event)

    def has_key_event(self) -> bool:
        return bool(self._events)

    @user_facing
    def get_key_event(self) -> events.Event:
        """The next event. It waits for one."""
        while not self._events:
            if not (self._has_input and self.running):
                raise TaichiRuntimeError("get_key_event() would wait for ever, as no window is open to give events")
            time.sleep(0.01)
            self._poll()
        event = self._events.popleft()
        event.modifier = [key for key in (self.SHIFT, self.ALT, self.CTRL) if self.is_pressed(key)]
        event.update(self._held)
        return event

    def get_events(self, *e_filter: Any) -> Iterator[events.Event]:
        """The events that match any of these types, keys or pairs of both. The others are dropped."""
        wanted = [tuple(x) if isinstance(x, list) else x for x in e_filter]
        while self._events:
            event = self.get_key_event()
            if not wanted or any(x in wanted for x in (event.type, event.key, (event.type, event.key))):
                yield event

    def get_event(self, *e_filter: Any) -> bool:
        """Whether there is another such event, which is then `self.event`."""
        event = next(self.get_events(*e_filter), None)
        self.event = event or self.event
        return event is not None

    def is_pressed(self, *keys: str) -> bool:
        """Whether any is held, going by the events that have been read."""
        return any(f"{key}{side}" in self._held for key in keys for side in ("", "_L", "_R"))


def _cell_centres(grid: Array, bound: float) -> Array:
    return plots.lattice(*(np.linspace(bound / cells, 1 - bound / cells, cells) for cells in grid.shape[:2]))
