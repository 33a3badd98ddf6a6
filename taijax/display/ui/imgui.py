"""`ti.ui.Gui`: widgets that a program states anew in each frame, and that give back their new values."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from taijax.display.arguments import Box, Color, number, rgb_to_hex, triple
from taijax.display.events import NOTCH, Event, Keys
from taijax.display.frame import Frame
from taijax.display.ui.panel import GAP, LETTER, LINE, ROW, WHITE, Panel, caption
from taijax.errors import TaichiRuntimeError, TaichiValueError, user_facing

_FIELD, _BUTTON, _UNDER_CURSOR, _ACCENT = 0x1D2F49, 0x23456D, 0x2F69AE, 0x4296FA
_FIELD_SHARE, _KNOB = 0.65, 10


def _hex(color: Color) -> int:
    return int(rgb_to_hex(np.nan_to_num(color)))


class Gui:
    """A widget has no identity. It is being used if the left button went down in its box."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size
        self._panels: dict[str, Panel] = {}
        self._begun: list[Panel] = []
        self._visible: list[Panel] = []
        self._events: deque[Event] = deque(maxlen=4096)
        self._cursor = self._pressed_at = (-1, -1)
        self._grabbed: Panel | None = None
        self._is_moving_panel = self._is_released = False

    # Sub-windows

    @contextmanager
    def sub_window(self, name: str, x: float, y: float, width: float, height: float) -> Iterator[Gui]:
        self.begin(name, x, y, width, height)
        try:
            yield self
        finally:
            self.end()

    @user_facing
    def begin(self, name: str, x: float, y: float, width: float, height: float) -> None:
        """Its first place and size, as shares of the window's from the top left."""
        if name not in self._panels:
            shares = [number(share, "a sub-window's place or size") for share in (x, y, width, height)]
            if not np.isfinite(shares).all():
                raise TaichiValueError(f"a sub-window's place and size must be finite, not {shares}")
            left, down, across, tall = (int(share * side) for share, side in zip(shares, self._size * 2))
            self._panels[name] = Panel(name, left, self._size[1] - down, across, tall)
        self._panels[name].is_in_use = True
        self._begun.append(self._panels[name])

    @user_facing
    def end(self) -> None:
        if not self._begun:
            raise TaichiRuntimeError("end() needs a begin() before it")
        self._begun.pop()

    @property
    def _panel(self) -> Panel:
        if self._begun:
            return self._begun[-1]
        panel = self._panels.setdefault("Debug", Panel("Debug", 60, self._size[1] - 60, 0, 0))
        panel.is_in_use = True
        return panel

    # Widgets

    @user_facing
    def text(self, text: str, color: Any = None) -> None:
        ink, lines = WHITE if color is None else _hex(triple(color, "color")), str(text).splitlines() or [""]
        left, _, right, top = self._panel.next_row(LINE * len(lines), LETTER * max(map(len, lines)))
        for n, line in enumerate(lines):
            self._panel.write(line, left, Box(left, top - LINE * (n + 1), right, top - LINE * n), ink)

    def button(self, text: str) -> bool:
        box = self._panel.next_row(ROW, LETTER * len(caption(text)) + 2 * GAP)
        self._panel.fill(box, _UNDER_CURSOR if box.holds(*self._cursor) else _BUTTON)
        self._write_in_middle(caption(text), box)
        return self._is_clicked(box)

    def checkbox(self, text: str, old_value: bool) -> bool:
        row = self._panel.next_row(ROW, ROW + GAP + LETTER * len(caption(text)))
        value = bool(old_value) != self._is_clicked(row)
        self._panel.fill(row._replace(right=row.left + ROW), _BUTTON if row.holds(*self._cursor) else _FIELD)
        if value:
            self._panel.fill(Box(row.left + GAP, row.bottom + GAP, row.left + ROW - GAP, row.top - GAP), _ACCENT)
        self._panel.write(caption(text), row.left + ROW + GAP, row)
        return value

    @user_facing
    def slider_int(self, text: str, old_value: int, minimum: int, maximum: int) -> int:
        return round(self._slide(self._labelled(text), old_value, minimum, maximum, "{:.0f}".format))

    @user_facing
    def slider_float(self, text: str, old_value: float, minimum: float, maximum: float) -> float:
        return self._slide(self._labelled(text), old_value, minimum, maximum, "{:.3f}".format)

    @user_facing
    def color_edit_3(self, text: str, old_value: Any) -> Color:
        """A slider for each channel, and a sample of the colour."""
        row, old = self._labelled(text), triple(old_value, "old_value")
        width = (row.right - row.left - ROW) // 3
        red, green, blue = (
            self._slide(row._replace(left=left, right=left + width - GAP), level, 0, 1, lambda x: f"{x * 255:.0f}")
            for left, level in zip((row.left + k * width for k in range(3)), old)
        )
        self._panel.fill(row._replace(left=row.right - ROW), _hex((red, green, blue)))
        return red, green, blue

    def _labelled(self, text: str) -> Box:
        """A new row's field, which has the text on its right."""
        row = self._panel.next_row(ROW, int((self._panel.box.right - self._panel.left) * _FIELD_SHARE))
        self._panel.write(caption(text), row.right + GAP, row)
        return row

    def _slide(self, box: Box, value: float, low: float, high: float, spell: Callable[[float], str]) -> float:
        value, low, high = number(value, "old_value"), number(low, "minimum"), number(high, "maximum")
        start, travel = box.left + 2, max(box.right - box.left - 4 - _KNOB, 1)
        if self._is_grabbed(box):
            value = low + (high - low) * min(max((self._cursor[0] - start - _KNOB / 2) / travel, 0), 1)
        share = (value - low) / (high - low or 1)
        knob = start + int(travel * min(share, 1) if share > 0 else 0)
        self._panel.fill(box, _BUTTON if box.holds(*self._cursor) else _FIELD)
        self._panel.fill(Box(knob, box.bottom + 2, knob + _KNOB, box.top - 2), _ACCENT)
        self._write_in_middle(spell(value), box)
        return value

    def _write_in_middle(self, text: str, box: Box) -> None:
        self._panel.write(text, (box.left + box.right - LETTER * len(text)) // 2, box)

    # The mouse

    def _is_grabbed(self, box: Box) -> bool:
        is_here = self._grabbed is self._panel and not self._is_moving_panel
        return is_here and (box & self._panel.body).holds(*self._pressed_at)

    def _is_clicked(self, box: Box) -> bool:
        return self._is_released and self._is_grabbed(box) and box.holds(*self._cursor)

    def receive(self, event: Event) -> None:
        self._events.append(event)

    def start_frame(self) -> None:
        """Follow the mouse as far as the end of a click, so that each of several quick ones gets its frame."""
        if self._is_released:
            self._grabbed, self._is_moving_panel, self._is_released = None, False, False
        while self._events and not self._is_released:
            self._follow(self._events.popleft())

    def _follow(self, event: Event) -> None:
        (old_x, old_y), (x, y) = self._cursor, event.pixel(self._size)
        self._cursor = x, y
        if self._grabbed and self._is_moving_panel:
            self._grabbed.left += x - old_x
            self._grabbed.top += y - old_y
        under = next((panel for panel in reversed(self._visible) if panel.box.holds(x, y)), None)
        if (event.type, event.key) == (Keys.RELEASE, Keys.LMB):
            self._is_released = True
        elif under and event.key == Keys.WHEEL:
            under.scroll(-event.delta[1] * (ROW + GAP) // NOTCH)
        elif under and event.key == Keys.LMB:
            self._grabbed, self._pressed_at, self._is_moving_panel = under, (x, y), under.title_bar.holds(x, y)
            self._panels[under.title] = self._panels.pop(under.title)  # The last is on top.
            under.is_folded ^= self._is_moving_panel and x < under.left + ROW

    def draw(self, frame: Frame) -> None:
        """Add the sub-windows that have been used since the last call."""
        if used := [panel for panel in self._panels.values() if panel.is_in_use]:
            self._visible = used
        for panel in used:
            panel.draw(frame)
