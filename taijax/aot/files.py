"""A module on the disk: `metadata.json`, and files that are named by a hash of their contents.

So no name comes from a user, damage shows, and a folder changes in the one step that replaces its metadata.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import secrets
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from taijax.aot.metadata import Metadata
from taijax.aot.typed_json import parsed
from taijax.errors import TaichiRuntimeError, TaichiValueError

METADATA = "metadata.json"
_NAME = re.compile(r"[0-9a-f]{32}\.(?:json|npy|mlirbc)")
_OURS = b'"taijax_module"'


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:32]


def _checksum(metadata: Mapping[str, Any]) -> str:
    return _digest(json.dumps({**metadata, "checksum": ""}, sort_keys=True, separators=(",", ":")).encode())


def _text(metadata: Metadata) -> bytes:
    sealed = replace(metadata, checksum=_checksum(metadata.to_json()))
    return json.dumps(sealed.to_json(), indent=1).encode() + b"\n"


class Files(dict[str, bytes]):
    def add(self, contents: bytes, suffix: str) -> str:
        self[name := _digest(contents) + suffix] = contents
        return name


# Writing


def _write(path: Path, contents: bytes) -> None:
    """All or nothing."""
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        with draft.open("xb") as stream:
            stream.write(contents)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_folder(folder: Path, metadata: Metadata, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    index, text = folder / METADATA, _text(metadata)
    before = index.read_bytes() if index.exists() else _OURS
    if _OURS not in before:
        raise TaichiRuntimeError(f"{index} is not a taijax module's, so it is not overwritten; choose another folder")
    ours = {*_names_in(before), *(name for name in files if not (folder / name).exists())}
    try:
        for name, contents in files.items():
            _write(folder / name, contents)
        _write(index, text)
    finally:  # Whichever metadata is there now keeps its files.
        with suppress(OSError):
            for name in ours - _names_in(index.read_bytes() if index.exists() else b""):
                (folder / name).unlink(missing_ok=True)


def _names_in(metadata: bytes) -> set[str]:
    return set(re.findall(f'"file": ?"({_NAME.pattern})"', metadata.decode(errors="replace")))


def write_archive(path: Path, metadata: Metadata, files: Files) -> None:
    """The same module gives the same bytes."""
    with io.BytesIO() as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            for name, contents in [(METADATA, _text(metadata)), *sorted(files.items())]:
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o644 << 16
                archive.writestr(entry, contents, zipfile.ZIP_DEFLATED)
        _write(path.resolve(), stream.getvalue())


# Reading


class Reading:
    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read
        data = parsed(self._contents(METADATA), METADATA)
        self.metadata = Metadata.from_json(data)
        if self.metadata.checksum != _checksum(data):
            raise TaichiValueError(f"{METADATA} is damaged: it does not match its checksum")

    def _contents(self, name: str) -> bytes:
        try:
            return self._read(name)
        except (FileNotFoundError, KeyError):
            raise TaichiValueError(f"{name} is missing") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
            raise TaichiValueError(f"{name} cannot be read: {error}") from None

    def file(self, name: str) -> bytes:
        if not _NAME.fullmatch(name):
            raise TaichiValueError(f"{name!r} is not the name of a file in a module")
        if not name.startswith(_digest(contents := self._contents(name))):
            raise TaichiValueError(f"{name} is damaged: it does not match its checksum")
        return contents


@contextmanager
def reading(path: Path) -> Iterator[Reading]:
    if path.is_dir():
        yield Reading(lambda name: (path / name).read_bytes())
        return
    with path.open("rb") as stream:
        try:
            archive = zipfile.ZipFile(stream)
        except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
            raise TaichiValueError(f"it is not an archive, or is damaged or cut short: {error}") from None
        yield Reading(archive.read)
