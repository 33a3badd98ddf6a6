"""The labels, sliders and buttons of `ti.GUI`, which stand in a column at its top right."""

from __future__ import annotations

from dataclasses import dataclass

from taijax.display.arguments import Box, number
from taijax.display.events import Event, Keys
from taijax.display.frame import Frame, Step

_WIDTH, _PADDING = 200, 10
_INK, _PAPER, _PAPER_UNDER_CURSOR, _TRACK, _KNOB = 0x111111, 0xCCCCCC, 0xAAAAAA, 0x333333, 0x555555


@dataclass
class Widget:
    """A label. It shows `value`, which the program may set."""

    text: str
    box: Box
    value: float = 0.0

    def caption(self) -> tuple[str, int]:
        return f"{self.text}: {number(self.value, 'the value of a widget'):.3f}", 16

    def respond(self, event: Event, x: int, is_dragging: bool) -> Event | None:
        """To the mouse, which is over it."""

    def look(self, is_under_cursor: bool) -> list[Step]:
        (left, bottom, right, top), (caption, size) = self.box, self.caption()
        paper = _PAPER_UNDER_CURSOR if is_under_cursor else _PAPER
        return [
            lambda picture: picture.box(Box(left + 1, bottom + 1, right - 1, top - 1), paper),
            lambda picture: picture.text(caption, left + 4, top - 2, size, _INK),
        ]


@dataclass
class Slider(Widget):
    minimum: float = 0.0
    maximum: float = 1.0

    def respond(self, event: Event, x: int, is_dragging: bool) -> None:
        if is_dragging:
            share = min(max((x - self.box.left - _PADDING) / (_WIDTH - 2 * _PADDING), 0), 1)
            self.value = self.minimum + share * (self.maximum - self.minimum)

    def look(self, is_under_cursor: bool) -> list[Step]:
        steps = super().look(is_under_cursor)
        track = Box(self.box.left + _PADDING, self.box.bottom + 10, self.box.right - _PADDING, self.box.bottom + 13)
        share = (float(self.value) - self.minimum) / (self.maximum - self.minimum or 1)
        x, y = track.left + share * (track.right - track.left), track.bottom + 1
        return [
            *steps,
            lambda picture: picture.box(track, _TRACK),
            lambda picture: picture.assorted([1, _KNOB, 5, x / picture.size[0], y / picture.size[1], 0, 0, 0, 0]),
        ]


@dataclass
class Button(Widget):
    event_name: str = ""

    def caption(self) -> tuple[str, int]:
        return self.text, 32

    def respond(self, event: Event, x: int, is_dragging: bool) -> Event | None:
        is_click = (event.type, event.key) == (Keys.RELEASE, Keys.LMB)
        return Event(Keys.PRESS, self.event_name, event.pos) if is_click else None


class Column:
    def __init__(self, size: tuple[int, int]) -> None:
        self.widgets: list[Widget] = []
        self._size, self._cursor = size, (-1, -1)
        self._held: set[str] = set()

    def next_box(self, height: int) -> Box:
        right, top = self._size[0], self.widgets[-1].box.bottom if self.widgets else self._size[1]
        return Box(right - _WIDTH, top - height, right, top)

    def respond(self, event: Event) -> Event | None:
        """The event of the button that this one clicks, if it does."""
        event.update(self._held)
        self._cursor = x, y = event.pixel(self._size)
        for widget in self.widgets:
            if widget.box.holds(x, y):
                return widget.respond(event, x, Keys.LMB in self._held)
        return None

    def draw(self, frame: Frame) -> None:
        for widget in self.widgets:
            if widget.box.top <= 0:
                break
            for step in widget.look(widget.box.holds(*self._cursor)):
                frame.add(step)
