"""Processes that answer requests, and that are started again if they crash or hang."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_LOGGED_ERROR = re.compile(r"\[E [^\]]*\] ([^\n\x1b]*)")  # As Taichi logs one before it aborts.


class Died(Exception):
    def __init__(self, how: str, last_words: str, has_hung: bool) -> None:
        super().__init__(how)
        self.last_words, self.has_hung = last_words, has_hung


def ending(code: int) -> str:
    return f"the process was killed by {signal.Signals(-code).name}" if code < 0 else f"the process exited with {code}"


class Worker:
    """Its process runs `case_runner.serve`."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], timeout: float) -> None:
        self.command, self.environment, self.timeout = command, environment, timeout
        self.process: subprocess.Popen[bytes] | None = None
        self.log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.is_dismissed = False

    def ask(self, request: Any) -> Any:
        if self.is_dismissed:
            raise CancelledError
        if self.process is None:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdin=pipe, stdout=pipe, stderr=self.log
            )
        process, expired = self.process, threading.Event()
        assert process.stdin and process.stdout

        def expire() -> None:
            expired.set()
            process.kill()

        self.log.truncate(0)
        alarm = threading.Timer(self.timeout, expire)
        alarm.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                os.write(process.stdin.fileno(), json.dumps(request).encode() + b"\n")
            line = process.stdout.readline()
            if line.endswith(b"\n") and not expired.is_set():
                return json.loads(line)
            code = process.wait()
        finally:
            alarm.cancel()
        self.stop()
        how = f"there was no answer in {self.timeout:g} s" if expired.is_set() else ending(code)
        self.log.seek(0)
        said = self.log.read().decode(errors="replace").strip()
        raise Died(": ".join([how, *_LOGGED_ERROR.findall(said)[:1]]), said.rpartition("\n")[2], expired.is_set())

    def dismiss(self) -> None:
        """From another thread than the one that asks."""
        self.is_dismissed = True
        if process := self.process:
            process.kill()

    def stop(self) -> None:
        if process := self.process:
            self.process = None
            with process:
                process.kill()


class Crew:
    def __init__(self, size: int, hire: Callable[[], Worker]) -> None:
        self.workers = [hire() for _ in range(size)]
        self.idle = queue.SimpleQueue[Worker]()
        for worker in self.workers:
            self.idle.put(worker)
        self.threads = ThreadPoolExecutor(size)

    def map(self, task: Callable[[Worker, T], R], items: Iterable[T]) -> Iterator[R]:
        def with_a_worker(item: T) -> R:
            worker = self.idle.get()
            try:
                return task(worker, item)
            finally:
                self.idle.put(worker)

        return self.threads.map(with_a_worker, items)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.threads.shutdown(wait=False, cancel_futures=True)
        for worker in self.workers:
            worker.dismiss()
        self.threads.shutdown()
        for worker in self.workers:
            worker.stop()
            worker.log.close()


def show_progress(text: str, done: int, total: int) -> None:
    """On a terminal in one line, and elsewhere in ten."""
    if sys.stderr.isatty():
        print(f"\r{done}/{total} {text}\033[K", end="\n" * (done == total), file=sys.stderr, flush=True)
    elif 10 * done // total > 10 * (done - 1) // total:
        print(f"{done}/{total} {text}", file=sys.stderr, flush=True)
