"""What `taijax run` asks of the frames that a script shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from taijax.display.frame import Frame


class FramesDone(BaseException):
    """Ends a program at its last frame. Like `SystemExit`, it passes through `except Exception`."""


@dataclass
class Audience:
    frames_left: int | None = None
    record: Callable[[str, Frame], None] | None = None

    def see(self, title: str, frame: Frame) -> None:
        if self.record:
            self.record(title, frame)
        if self.frames_left is not None:
            self.frames_left -= 1
            if self.frames_left <= 0:
                raise FramesDone

    @contextmanager
    def watching(self, frames: int | None, record: Callable[[str, Frame], None] | None) -> Iterator[None]:
        self.frames_left, self.record = frames, record
        try:
            with suppress(FramesDone):
                yield
        finally:
            self.frames_left = self.record = None


audience = Audience()
