"""Where frames are shown: in a notebook, on the desktop, or nowhere."""

from __future__ import annotations

import functools
import os
import sys
from typing import Protocol

from taijax.display.events import Event
from taijax.display.frame import Frame, can_paint
from taijax.display.screens.notebook import Notebook, notebook_shell
from taijax.runtime.notices import warn

_NO_EXTRA = "taijax's `pictures` extra is not installed"


class Screen(Protocol):
    has_input: bool

    def present(self, frame: Frame) -> None: ...

    def poll(self) -> list[Event]:
        """The events since the last call."""

    def close(self) -> None: ...


class NoScreen(Exception):
    """Its message is the reason."""


def open_screen(title: str, size: tuple[int, int], position: tuple[int, int] | None, fullscreen: bool) -> Screen:
    if not can_paint():
        raise NoScreen(_NO_EXTRA)
    if shell := notebook_shell():
        return Notebook(shell)
    is_offered = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")))
    if not is_offered and sys.platform not in ("darwin", "win32"):
        raise NoScreen("there is no display")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        from taijax.display.screens.desktop import Desktop
    except ImportError:
        raise NoScreen(_NO_EXTRA) from None
    return Desktop(title, size, position, fullscreen)


@functools.cache
def warn_once(reason: str) -> None:
    warn(f"windows are not shown, as {reason}. Stop with Ctrl-C, or use `taijax run --frames N [--record FILE]`")
