"""What `ti.GUI` and `ti.ui.Window` share: a screen, its input, and the pace of frames."""

from __future__ import annotations

import time
import weakref
from collections import deque
from typing import Any, Self

from taijax.display import screens
from taijax.display.arguments import number, numbers
from taijax.display.audience import audience
from taijax.display.events import Event, Keys
from taijax.display.frame import Frame
from taijax.errors import TaichiValueError
from taijax.runtime.program import sync

_LONGEST_SIDE = 16384
# A program need not read its events.
_MOST_EVENTS = 4096


def _size(res: Any) -> tuple[int, int]:
    sides = numbers(res, "a window's size", float)
    if sides.shape not in ((), (2,)) or not 1 <= sides.min() <= sides.max() <= _LONGEST_SIDE:
        raise TaichiValueError(f"a window's size must be one or two numbers from 1 to {_LONGEST_SIDE}, not {res!r}")
    return int(sides.flat[0]), int(sides.flat[-1])


class BaseWindow:
    def __init__(
        self,
        name: str,
        res: Any,
        is_visible: bool,
        fps_limit: float | None,
        position: tuple[int, int] | None = None,
        fullscreen: bool = False,
    ) -> None:
        self.name, self.res, self.fps_limit = str(name), _size(res), fps_limit
        self.running, self.frame = True, 0
        self.event: Event | None = None
        self._is_visible, self._cursor, self._due = is_visible, (0.5, 0.5), 0.0
        self._events: deque[Event] = deque(maxlen=_MOST_EVENTS)
        self._held: set[str] = set()
        self._screen: screens.Screen | None = None
        self._why_unseen = ""
        if is_visible and audience.frames_left is None:
            try:
                self._screen = screens.open_screen(self.name, self.res, position, fullscreen)
            except screens.NoScreen as reason:
                self._why_unseen = str(reason)
            else:
                self._close_screen = weakref.finalize(self, self._screen.close)
                self._close_screen.atexit = False  # SDL may have shut down by then.

    def get_cursor_pos(self) -> tuple[float, float]:
        return self._cursor

    def close(self) -> None:
        self.running = False
        if self._screen:
            self._screen = None
            self._close_screen()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _present(self, frame: Frame) -> None:
        sync()
        self.frame += 1
        if self._screen:
            self._screen.present(frame)
            self._keep_pace()
            self._poll()
        elif self._why_unseen:
            screens.warn_once(self._why_unseen)
        audience.see(self.name, frame)

    def _keep_pace(self) -> None:
        if self.fps_limit and (limit := number(self.fps_limit, "fps_limit")) > 0:
            now = time.perf_counter()
            time.sleep(max(self._due - now, 0))
            self._due = max(self._due, now) + 1 / limit

    def _poll(self) -> None:
        for event in self._screen.poll() if self._screen else ():
            self._cursor = event.pos
            if event.key == Keys.EXIT:
                self.running = False
            self._receive(event)

    def _receive(self, event: Event) -> None:
        self._events.append(event)
