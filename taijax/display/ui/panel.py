"""A sub-window: a title bar over rows of widgets, laid out as Dear ImGui does."""

from __future__ import annotations

from dataclasses import dataclass, field

from taijax.display.arguments import Box
from taijax.display.frame import Frame, Step

ROW, LINE, LETTER, MARGIN, GAP = 19, 13, 7, 8, 4
WHITE = 0xFFFFFF
_PAPER, _TITLE_BAR, _OPACITY = 0x0F0F0F, 0x294A7A, 0.94
_LEAST_SIDE = 32


def caption(text: object) -> str:
    """What follows ## only tells widgets apart."""
    return str(text).partition("##")[0]


@dataclass
class Panel:
    """A width or height of 0 fits the contents."""

    title: str
    left: int
    top: int
    width: int
    height: int
    is_folded: bool = False
    is_in_use: bool = False
    _scrolled: int = 0
    _overflow: int = 0
    _filled: int = 0
    _fitted: tuple[int, int] = (300, _LEAST_SIDE)
    _steps: list[Step] = field(default_factory=list)

    @property
    def box(self) -> Box:
        width, height = (
            max(self.width or self._fitted[0], _LEAST_SIDE),
            max(self.height or self._fitted[1], _LEAST_SIDE),
        )
        return Box(self.left, self.top - (ROW if self.is_folded else height), self.left + width, self.top)

    @property
    def title_bar(self) -> Box:
        return self.box._replace(bottom=self.top - ROW)

    @property
    def body(self) -> Box:
        return self.box._replace(top=self.top - ROW)

    def scroll(self, pixels: int) -> None:
        self._scrolled = min(max(self._scrolled + pixels, 0), self._overflow)

    def next_row(self, height: int, width: int) -> Box:
        top, left = self.top - ROW - MARGIN - self._filled + self._scrolled, self.left + MARGIN
        self._filled += height + GAP
        self._fitted = max(self._fitted[0], width + 2 * MARGIN), max(self._fitted[1], self._needed_height)
        return Box(left, top - height, left + width, top)

    @property
    def _needed_height(self) -> int:
        return ROW + 2 * MARGIN + self._filled - GAP

    def fill(self, box: Box, color: int) -> None:
        seen = box & self.body
        self._steps.append(lambda picture: picture.box(seen, color))

    def write(self, text: str, left: int, row: Box, color: int = WHITE) -> None:
        top, body = (row.top + row.bottom + LINE) // 2, self.body
        self._steps.append(lambda picture: picture.text(text, left, top, LINE, color, body))

    def draw(self, frame: Frame) -> None:
        """Hand over what has been laid out, and start again."""
        body, bar, title = self.body, self.title_bar, f"{'+' if self.is_folded else '-'}  {caption(self.title)}"
        frame.add(lambda picture: picture.box(body, _PAPER, _OPACITY))
        frame.add(lambda picture: picture.box(bar, _TITLE_BAR))
        frame.add(lambda picture: picture.text(title, bar.left + MARGIN, bar.top - 3, LINE, WHITE, bar))
        for step in self._steps:
            frame.add(step)
        self._overflow = max(self._needed_height - (self.top - self.box.bottom), 0)
        self._steps, self._filled, self.is_in_use = [], 0, False
