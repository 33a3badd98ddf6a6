"""Runs ffmpeg."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from taijax.errors import TaichiRuntimeError
from taijax.tools._common import StrPath, optional


def source(path: StrPath) -> list[str]:
    """Arguments that read a file. Without the prefix, ffmpeg takes what precedes a colon for a protocol."""
    return ["-i", f"file:{os.fspath(path)}"]


def run(arguments: list[str], output: StrPath, piped: Iterable[StrPath] = ()) -> None:
    """Make `output`, in the format that its suffix names. The `piped` files go to ffmpeg's standard input.

    ffmpeg writes elsewhere, so a failure leaves `output` as it was, and no character in its name is special.
    """
    command = [optional("imageio_ffmpeg", "video").get_ffmpeg_exe(), "-nostdin", "-xerror", "-loglevel", "error"]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        draft = os.path.join(scratch, "draft" + Path(output).suffix)
        try:
            process = subprocess.Popen([*command, *arguments, draft], stdin=subprocess.PIPE, stderr=log)
            assert process.stdin
            # The pipe breaks when ffmpeg gives up, and then the log says why.
            with contextlib.suppress(BrokenPipeError), process:
                for file in piped:
                    process.stdin.write(Path(file).read_bytes())
            if process.wait():
                log.seek(0)
                reason = log.read().decode(errors="replace").strip()[-2000:]
                raise TaichiRuntimeError(f"ffmpeg could not make {output} (status {process.returncode}):\n{reason}")
            shutil.copyfile(draft, output)
        except OSError as error:
            raise TaichiRuntimeError(f"ffmpeg could not make {output}: {error}") from None
