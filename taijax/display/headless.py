"""What all windows share while they are headless: they count frames, draw nothing and get no input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from taijax.errors import not_built, user_facing
from taijax.runtime.notices import warn
from taijax.runtime.program import sync


class FramesDone(BaseException):
    """Ends a program at its last frame. Like `SystemExit`, it passes through `except Exception`."""


@dataclass
class FrameBudget:
    left: int | None = None
    has_warned: bool = False

    def spend(self) -> None:
        if self.left is not None:
            self.left -= 1
            if self.left <= 0:
                raise FramesDone
        elif not self.has_warned:
            self.has_warned = True
            warn("windows are headless: nothing is drawn. Stop with Ctrl-C, or use `taijax run --frames N`")


budget = FrameBudget()


def draw_nothing(self: object, *args: Any, **kwargs: Any) -> None:
    """A headless window has no picture to draw on."""


def no_picture(self: object, *args: Any, **kwargs: Any) -> Any:
    not_built("reading or saving a window's picture")


class Keys:
    SHIFT, ALT, CTRL, CAPSLOCK = "Shift", "Alt", "Control", "Caps_Lock"
    ESCAPE, RETURN, TAB, BACKSPACE, SPACE = "Escape", "Return", "Tab", "BackSpace", " "
    UP, DOWN, LEFT, RIGHT = "Up", "Down", "Left", "Right"
    LMB, MMB, RMB, WHEEL, MOVE = "LMB", "MMB", "RMB", "Wheel", "Motion"
    PRESS, RELEASE, MOTION, EXIT = "Press", "Release", "Move", "WMClose"


class HeadlessWindow:
    def __init__(self, name: str, res: Any) -> None:
        self.name, self.res = name, (res, res) if isinstance(res, int) else tuple(res)
        self.running, self.frame, self.event, self.fps_limit = True, 0, None, 60

    def get_event(self, *filters: Any, **named: Any) -> bool:
        return False

    def get_events(self, *filters: Any, **named: Any) -> Iterator[Any]:
        return iter(())

    def is_pressed(self, *keys: str) -> bool:
        return False

    def get_cursor_pos(self) -> tuple[float, float]:
        return 0.5, 0.5

    @user_facing
    def show(self, file: str | None = None) -> None:
        if file is not None:
            no_picture(self)
        sync()
        self.frame += 1
        budget.spend()

    def close(self) -> None:
        self.running = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
