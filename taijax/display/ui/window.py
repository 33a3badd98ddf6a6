"""`ti.ui.Window`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from taijax.display.arguments import Array, point
from taijax.display.base_window import BaseWindow
from taijax.display.events import Event, Keys
from taijax.display.frame import Frame
from taijax.display.ui.canvas import Canvas
from taijax.display.ui.imgui import Gui
from taijax.display.ui.scene import Scene
from taijax.errors import TaichiValueError, user_facing
from taijax.tools._common import StrPath

CAPSLOCK = "CapsLock"
_RENAMED = {f"{key}_{side}": key for key in (Keys.SHIFT, Keys.ALT, Keys.CTRL) for side in "LR"}
_RENAMED[Keys.CAPSLOCK] = CAPSLOCK


class Window(BaseWindow):
    """A frame ends with `show` or, if `show_window` is false, when its image is read or saved."""

    @user_facing
    def __init__(
        self,
        name: str,
        res: Any,
        vsync: bool = False,
        show_window: bool = True,
        fps_limit: float = 1000,
        pos: tuple[int, int] = (100, 100),
    ) -> None:
        x, y = point(pos, "pos")
        super().__init__(name, res, show_window, min(fps_limit, 60) if vsync else fps_limit, (int(x), int(y)))
        self._canvas, self._scene, self.GUI = Canvas(self.res), Scene(), Gui(self.res)

    def get_canvas(self) -> Canvas:
        return self._canvas

    def get_scene(self) -> Scene:
        return self._scene

    def get_gui(self) -> Gui:
        return self.GUI

    def get_window_shape(self) -> tuple[int, int]:
        return self.res

    def destroy(self) -> None:
        self.close()

    # Frames

    @user_facing
    def show(self) -> None:
        self._present(self._take_frame(is_over=True))
        self.GUI.start_frame()

    @user_facing
    def save_image(self, filename: StrPath) -> None:
        self._take_frame(is_over=not self._is_visible).save(filename)

    @user_facing
    def get_image_buffer_as_numpy(self) -> Array:
        """Floats of shape (width, height, 4)."""
        rows = self._take_frame(is_over=not self._is_visible).rows()
        return np.rot90(rows, -1).astype(np.float32, order="C") / 255

    @user_facing
    def get_depth_buffer_as_numpy(self) -> Array:
        """From 1 at the camera's near plane to 0 at its far one, and where nothing is."""
        return self._canvas.frame.picture().depths.copy()

    @user_facing
    def get_depth_buffer(self, depth: Any) -> None:
        if not hasattr(depth, "from_numpy") or tuple(depth.shape) != self.res:
            raise TaichiValueError(f"depth must be a field or an ndarray of the window's shape, {self.res}")
        depth.from_numpy(self.get_depth_buffer_as_numpy())

    def _take_frame(self, is_over: bool) -> Frame:
        frame = self._canvas.frame
        self.GUI.draw(frame)
        if is_over:
            self._canvas.start_frame()
            self._scene.clear()
        return frame

    # Events

    def _receive(self, event: Event) -> None:
        self.GUI.receive(event)
        event = replace(event, key=_RENAMED.get(event.key, event.key))
        is_repeat = event.type == Keys.PRESS and event.key in self._held
        if event.type != Keys.MOTION and event.key != Keys.EXIT and not is_repeat:
            event.update(self._held)
            self._events.append(event)

    def _waiting(self, tag: str | None) -> list[Event]:
        self._poll()
        return [event for event in self._events if tag in (None, event.type, event.key)]

    def get_events(self, tag: str | None = None) -> list[Event]:
        """The presses, the releases or both. Events of the other type go on waiting."""
        for event in (events := self._waiting(tag)):
            self._events.remove(event)
        return events

    def get_event(self, tag: str | None = None) -> bool:
        """Whether there is another such event, which is then `self.event`."""
        if events := self._waiting(tag):
            self.event = events[0]
            self._events.remove(self.event)
        return bool(events)

    def is_pressed(self, *keys: str) -> bool:
        return not self._held.isdisjoint(keys)
