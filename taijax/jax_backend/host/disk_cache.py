"""Compiled programs on the disk. Whatever goes wrong with it, the worst that comes of that is a compilation."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import platform
import tempfile
from pathlib import Path

import jax
import jaxlib.version
import numpy as np
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

import taijax

_SUFFIX = ".taijax-program"  # The folder may be one that holds other things.
_DIGEST = hashlib.sha256().digest_size


@functools.cache
def _compiler() -> bytes:
    """All that decides the machine code, apart from the program. Our own source stands for our version."""
    facts = jax.__version__, jaxlib.version.__version__, np.__version__, os.environ.get("XLA_FLAGS")
    digest = hashlib.sha256(repr((facts, platform.system(), platform.machine(), __cpu_features__)).encode())
    for path in sorted(Path(taijax.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


class DiskCache:
    """An entry is named by a hash of its key, and starts with a hash of its name and contents."""

    def __init__(self, folder: str, most_bytes: int) -> None:
        self.folder, self.most_bytes = Path(folder), most_bytes
        self._room = 0
        """What may be written before the folder is measured again."""
        _compiler()  # Before the source can be edited under the running process.

    def _path(self, key: str) -> Path:
        return self.folder / (hashlib.sha256(_compiler() + key.encode(errors="replace")).hexdigest() + _SUFFIX)

    def get(self, key: str) -> bytes | None:
        with contextlib.suppress(OSError):
            entry = (path := self._path(key)).read_bytes()
            if entry[:_DIGEST] == _seal(path, entry[_DIGEST:]):
                with contextlib.suppress(OSError):
                    os.utime(path)
                return entry[_DIGEST:]
        return None

    def put(self, key: str, contents: bytes) -> None:
        with contextlib.suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path = self._path(key)
            with tempfile.NamedTemporaryFile(dir=self.folder, suffix=_SUFFIX, delete=False) as draft:
                draft.write(_seal(path, contents) + contents)
            os.replace(draft.name, path)  # So that no other process sees a part of it.
            self._room -= len(contents)
            if self._room < 0:
                self._trim()

    def _trim(self) -> None:
        """The entries that were used longest ago go first."""
        entries = [(path.stat(), path) for path in self.folder.glob(f"*{_SUFFIX}")]
        kept = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if kept + status.st_size > self.most_bytes:
                path.unlink(missing_ok=True)
            else:
                kept += status.st_size
        self._room = self.most_bytes - kept


def _seal(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()
