"""The threads that run a program together, and whether that pays."""

from __future__ import annotations

import atexit
import functools
import os
import queue
import threading
from collections.abc import Callable

MOST_WORKERS = 32 if os.name == "posix" else 1  # XLA runs no more than this many programs at once on a device.

_TRIAL_EVERY = 40
_FORGETTING = 1.15


class Team:
    """Whoever launches is its leader. Each other worker is a thread that does the jobs in its inbox."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._threads: list[threading.Thread] = []
        if size > 1:
            atexit.register(self._dismiss)
            os.register_at_fork(after_in_child=functools.partial(setattr, self, "size", 1))

    @functools.cached_property
    def inboxes(self) -> list[queue.SimpleQueue[Callable[[], None] | None]]:
        def work(inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
            for job in iter(inbox.get, None):
                job()
                del job  # It holds fields.

        inboxes = [queue.SimpleQueue[Callable[[], None] | None]() for _ in range(1, self.size)]
        for inbox in inboxes:
            self._threads.append(threading.Thread(target=work, args=[inbox], name="taijax", daemon=True))
            self._threads[-1].start()
        return inboxes

    def _dismiss(self) -> None:
        """A thread that is still in XLA when Python ends would abort the process."""
        for thread, inbox in zip(self._threads, self.inboxes if self._threads else ()):
            inbox.put(None)
            thread.join()
        self.size = 1


team_of = functools.cache(Team)


class Pace:
    """Picks the quicker of one worker and all of them. Results are the same either way, so it can go by the clock.

    Waking the others takes longer than a short launch does, and they are of no use if the machine is busy.
    """

    def __init__(self) -> None:
        self._together = self._alone = 0.0
        """Seconds for a unit of work. A slow run raises them only a little, since it may be chance."""
        self._since_trial = 0.0

    def wants_team(self) -> bool:
        is_quicker = self._together <= self._alone
        if not self._together or self._since_trial < _TRIAL_EVERY * max(self._together, self._alone):
            return is_quicker
        self._since_trial = 0.0
        return not is_quicker

    def record(self, workers: int, seconds: float) -> None:
        self._since_trial += seconds
        if workers == 1:
            self._alone = min(seconds, _FORGETTING * self._alone)
        elif self._together:
            self._together = min(seconds, _FORGETTING * self._together)
        else:
            self._together, self._alone = seconds, seconds * workers
