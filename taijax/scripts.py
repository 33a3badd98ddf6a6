"""Runs a user's script as Python would."""

from __future__ import annotations

import contextlib
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from taijax.display.audience import audience
from taijax.display.recording import recording
from taijax.runtime.program import sync


def run(script: str, arguments: Sequence[str], frames: int | None, record: Path | None = None) -> None:
    """With `frames`, no window opens and the script ends when it has shown so many. `record` is a GIF or MP4 file."""
    sys.argv = [script, *arguments]
    if (folder := str(Path(script).resolve().parent)) not in sys.path[:1]:
        sys.path.insert(0, folder)
    with recording(record) if record else contextlib.nullcontext() as keep, audience.watching(frames, keep):
        runpy.run_path(script, run_name="__main__")
        sync()


def explained(error: Exception, script: str) -> str:
    """Its traceback, from the script's first frame on."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != script:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
