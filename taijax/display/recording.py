"""A script's frames as a GIF or MP4 file. They wait on the disk, so a long recording takes no more memory."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from taijax.display.frame import Frame, require_painting
from taijax.errors import TaichiRuntimeError, TaichiValueError
from taijax.runtime.notices import warn
from taijax.tools._common import optional
from taijax.tools.video import make_video, mp4_to_gif

# The rate at which ffmpeg reads numbered images, and one that GIF's hundredths of a second can state.
_FRAME_RATE = 25
_NUMBERED = "%08d.png"


def check(file: Path) -> None:
    """Refuse a recording that could not be saved."""
    if file.suffix.lower() not in (".gif", ".mp4"):
        raise TaichiValueError(f"cannot record to {file}: its name must end in .gif or .mp4")
    try:
        if file.is_dir():
            raise TaichiValueError(f"cannot record to {file}: it is a folder")
        tempfile.TemporaryFile(dir=file.parent).close()
    except OSError as error:
        raise TaichiValueError(f"cannot record in the folder {file.parent}: {error.strerror}") from None
    require_painting()
    optional("imageio_ffmpeg", "pictures")


class _Reel:
    """The frames of the first window to show one, and of any other with its title and size."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.length = folder, 0
        self._window: tuple[str, tuple[int, int]] | None = None

    def add(self, title: str, frame: Frame) -> None:
        self._window = self._window or (title, frame.size)
        if self._window == (title, frame.size):
            draft = self.folder / "draft.png"  # An interrupt must not leave half a frame among the others.
            draft.write_bytes(frame.png())
            draft.replace(self.folder / (_NUMBERED % self.length))
            self.length += 1

    def save(self, file: Path) -> None:
        if not self.length:
            raise TaichiRuntimeError(f"{file} was not recorded: the script called no window's show()")
        try:
            with tempfile.TemporaryDirectory(dir=file.parent) as beside:
                draft = Path(beside, file.name)
                if file.suffix.lower() == ".gif":
                    mp4_to_gif(self.folder / _NUMBERED, draft, _FRAME_RATE)
                else:
                    make_video(self.folder / _NUMBERED, frame_rate=_FRAME_RATE, output_path=draft)
                os.replace(draft, file)
        except OSError as error:
            raise TaichiRuntimeError(f"cannot save the recording {file}: {error.strerror}") from None


@contextmanager
def recording(file: Path) -> Iterator[Callable[[str, Frame], None]]:
    """Gives a function that takes frames, and saves them however the block ends."""
    check(file)
    file = file.absolute()  # The script may change the working directory.
    with ExitStack() as stack:
        reel = _Reel(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, before)
        has_failed = False
        try:
            yield reel.add
        except BaseException as error:
            has_failed = not isinstance(error, SystemExit) or bool(error.code)
            raise
        finally:
            try:
                reel.save(file)
            except TaichiRuntimeError as problem:
                if not has_failed:
                    raise problem from None
                warn(str(problem))  # The script's own error matters more.
