"""Frames in the output of a notebook's cell, each in place of the one before."""

from __future__ import annotations

import sys
import time
from typing import Any

from taijax.display.events import Event
from taijax.display.frame import Frame
from taijax.tools._common import optional

# A notebook's server and browser fall behind if they are sent more.
_SECONDS_APART = 1 / 15


def notebook_shell() -> Any:
    """IPython's shell, if it is running behind a notebook and not in a terminal."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


class Notebook:
    """Frames that come too fast are passed over, but a cell always ends on its last one."""

    has_input = False

    def __init__(self, shell: Any) -> None:
        self._shell, self._output, self._due = shell, None, 0.0
        self._unsent: Frame | None = None

    def present(self, frame: Frame) -> None:
        self._unsent = frame
        if self._output is None or time.perf_counter() >= self._due:
            self._send(frame)

    def _send(self, frame: Frame) -> None:
        ipython = optional("IPython.display", "pictures")
        image = ipython.Image(frame.png())
        if self._output is None:
            self._output = ipython.display(image, display_id=True)
            self._shell.events.register("post_execute", self.close)
        else:
            self._output.update(image)
        self._unsent, self._due = None, time.perf_counter() + _SECONDS_APART

    def poll(self) -> list[Event]:
        return []

    def close(self) -> None:
        """Finish this cell's output. A later frame starts another."""
        if self._output is not None:
            if self._unsent:
                self._send(self._unsent)
            self._shell.events.unregister("post_execute", self.close)
            self._output = None
