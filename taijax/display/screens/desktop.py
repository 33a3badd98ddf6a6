"""A real window, by way of SDL."""

from __future__ import annotations

import os
import time
import weakref
from collections import deque

import pygame
from pygame import Window  # Only pygame-ce has it, and the original pygame should fail here.

from taijax.display.events import NOTCH, Event, Keys
from taijax.display.frame import Frame
from taijax.display.screens import NoScreen

_BUTTONS = {pygame.BUTTON_LEFT: Keys.LMB, pygame.BUTTON_MIDDLE: Keys.MMB, pygame.BUTTON_RIGHT: Keys.RMB}
# Taichi has X11's names. The others differ from SDL's only in their capitals.
_KEYS = {
    pygame.K_BACKSPACE: Keys.BACKSPACE,
    pygame.K_CAPSLOCK: Keys.CAPSLOCK,
    pygame.K_LSHIFT: "Shift_L",
    pygame.K_RSHIFT: "Shift_R",
    pygame.K_LCTRL: "Control_L",
    pygame.K_RCTRL: "Control_R",
    pygame.K_LALT: "Alt_L",
    pygame.K_RALT: "Alt_R",
    pygame.K_LGUI: "Super_L",
    pygame.K_RGUI: "Super_R",
    pygame.K_PAGEUP: "Prior",
    pygame.K_PAGEDOWN: "Next",
}

# SDL has one queue of events for all windows.
_open: weakref.WeakSet[Desktop] = weakref.WeakSet()


def _start_sdl() -> None:
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # It would swallow SIGTERM.
    os.environ.setdefault("SDL_MOUSE_FOCUS_CLICKTHROUGH", "1")
    pygame.display.init()
    if pygame.display.get_driver() in ("offscreen", "dummy") and not os.environ.get("SDL_VIDEODRIVER"):
        raise NoScreen("the display cannot be reached")
    if pygame.display.get_driver() == "x11":  # The way through OpenGL is slower for plain pixels.
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
    pygame.display.set_allow_screensaver(True)
    pygame.key.set_repeat(500, 40)


def _key_name(code: int) -> str:
    return _KEYS.get(code) or (chr(code) if ord(" ") <= code <= ord("~") else pygame.key.name(code).title())


class Desktop:
    has_input = True

    def __init__(self, title: str, size: tuple[int, int], position: tuple[int, int] | None, fullscreen: bool) -> None:
        try:
            _start_sdl()
            self._window = Window(title, size, position or pygame.WINDOWPOS_UNDEFINED, fullscreen_desktop=fullscreen)
        except pygame.error as error:
            raise NoScreen(f"none could be opened ({error})") from None
        self._title, self._cursor = title, (0.5, 0.5)
        self._events: deque[Event] = deque(maxlen=4096)
        self._counted_since, self._frames = time.perf_counter(), 0
        _open.add(self)

    def present(self, frame: Frame) -> None:
        surface = self._window.get_surface()
        picture = pygame.image.frombuffer(frame.rows().data, frame.size, "RGBX")
        if picture.size != surface.size:
            picture = pygame.transform.smoothscale(picture, surface.size)
        surface.blit(picture)
        self._window.flip()
        self._count_frame()

    def _count_frame(self) -> None:
        self._frames += 1
        if (seconds := time.perf_counter() - self._counted_since) >= 1:
            self._window.title = f"{self._title} ({self._frames / seconds:.1f} FPS)"
            self._counted_since, self._frames = self._counted_since + seconds, 0

    def poll(self) -> list[Event]:
        for event in pygame.event.get():
            for desktop in _open:
                if getattr(event, "window", None) is desktop._window:
                    desktop._receive(event)
        events = list(self._events)
        self._events.clear()
        return events

    def _receive(self, event: pygame.Event) -> None:
        if hasattr(event, "pos"):
            (x, y), (width, height) = event.pos, self._window.size
            self._cursor = x / width, (height - 1 - y) / height
        kind = Keys.RELEASE if event.type in (pygame.KEYUP, pygame.MOUSEBUTTONUP) else Keys.PRESS
        match event.type:
            case pygame.KEYDOWN | pygame.KEYUP:
                self._events.append(Event(kind, _key_name(event.key), self._cursor))
            case pygame.MOUSEBUTTONDOWN | pygame.MOUSEBUTTONUP if event.button in _BUTTONS:
                self._events.append(Event(kind, _BUTTONS[event.button], self._cursor))
            case pygame.MOUSEMOTION:
                self._events.append(Event(Keys.MOTION, Keys.MOVE, self._cursor))
            case pygame.MOUSEWHEEL:
                self._events.append(Event(Keys.MOTION, Keys.WHEEL, self._cursor, (-event.x * NOTCH, event.y * NOTCH)))
            case pygame.WINDOWCLOSE:
                self._events.append(Event(kind, Keys.EXIT, self._cursor))

    def close(self) -> None:
        _open.discard(self)
        self._window.destroy()
