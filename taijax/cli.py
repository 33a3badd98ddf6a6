"""The `taijax` command."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from taijax.aliasing import alias
from taijax.display import headless
from taijax.runtime.options import BACKENDS
from taijax.runtime.program import sync


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _script(text: str) -> str:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text!r}")
    return text


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="taijax", description="The Taichi kernel language in pure Python.")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run an unmodified Taichi script")
    run.add_argument("--backend", choices=BACKENDS, help="override the script's own choice (default: jax)")
    run.add_argument("--frames", type=_positive, metavar="N", help="stop when N frames have been shown")
    run.add_argument("script", type=_script)
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the script")
    options = parser.parse_args(argv)
    if options.backend:
        os.environ["TAIJAX_BACKEND"] = options.backend
    headless.budget.left = options.frames
    return _run(options.script, options.arguments)


def _run(script: str, arguments: list[str]) -> int:
    alias()
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        runpy.run_path(script, run_name="__main__")
        sync()
    except headless.FramesDone:
        pass
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # Reported as Python would, but from the script's first frame on.
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != script:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0
