"""The `taijax` command."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from taijax import scripts
from taijax.aliasing import alias
from taijax.display import recording
from taijax.errors import TaichiRuntimeError
from taijax.runtime.options import BACKENDS, Config, is_backend, plugged_in


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _script(text: str) -> str:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text!r}")
    return text


def _recording(text: str) -> Path:
    try:
        recording.check(Path(text))
    except TaichiRuntimeError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return Path(text)


def _backend(text: str) -> str:
    if not is_backend(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join([*BACKENDS, *plugged_in()])}")
    return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="taijax", description="The Taichi kernel language in pure Python.")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run an unmodified Taichi script")
    check = commands.add_parser("check", help="list the races, bad indices and other mistakes of a script's kernels")
    debug = commands.add_parser("debug", help="step through a script's kernels")
    ir = commands.add_parser("ir", help="print the IR and the StableHLO of a script's kernels")
    diff = commands.add_parser("diff", help="find the first launch of a script that differs from the interpreter's")
    conform = commands.add_parser("conform", help="score an implementation on the conformance suite")
    fuzz = commands.add_parser("fuzz", help="compare generated programs with the interpreter, and shrink what differs")

    parser.set_defaults(action=_consult_oracle)
    run.set_defaults(action=_run)
    for command in check, debug, ir:
        command.set_defaults(action=_inspect)

    run.add_argument("--backend", type=_backend, help="override the script's own choice (default: jax)")
    run.add_argument("--record", type=_recording, metavar="FILE", help="save the frames as a .gif or an .mp4")

    for command in check, ir:
        command.add_argument("-k", "--kernel", action="append", default=[], metavar="NAME", help="only this kernel")
    check.add_argument("--launches", type=_positive, metavar="N", help="only the first N launches of each kernel")
    check.add_argument("--shuffle", type=int, metavar="SEED", help="run parallel iterations in a random order")

    diff.add_argument(
        "--budget", type=_positive, metavar="N", help="statements to replay of a launch (default: 200000)"
    )
    diff.add_argument("--timeout", type=_positive, metavar="SECONDS", help="for the whole script")

    conform.add_argument("--module", default="taijax", help="any module with Taichi's API (default: taijax)")
    conform.add_argument("--backend", type=_backend, help="of taijax (default: jax)")
    conform.add_argument("--python", help="the interpreter that has the module (default: this one)")
    conform.add_argument(
        "-k", dest="only", action="append", default=[], metavar="PATTERN", help="only this case or rule"
    )
    conform.add_argument(
        "-x", "--exitfirst", action="store_true", help="stop at the first case that is not as expected"
    )
    conform.add_argument("--xfail", type=Path, metavar="FILE", help="the cases that are expected to fail")
    conform.add_argument("--json", type=Path, metavar="FILE", help="write every result")
    conform.add_argument("--junit", type=Path, metavar="FILE", help="the same, as JUnit XML")

    fuzz.add_argument("--seed", type=int, default=0)
    fuzz.add_argument("--count", type=_positive, default=200, help="of programs (default: 200)")
    fuzz.add_argument("--shrink", type=_count, default=20, metavar="N", help="failures to shrink at most (default: 20)")
    fuzz.add_argument("--without", action="append", default=[], metavar="FEATURE", help="such as gradients or division")
    fuzz.add_argument("--out", type=Path, metavar="FOLDER", help="save a script for each finding")

    for command in diff, fuzz:
        command.add_argument(
            "--against", default="taijax", metavar="NAME", help="taichi, quadrants or a backend of taijax"
        )
    for command in diff, conform, fuzz:
        command.add_argument("--arch", default="cpu", help="such as cuda or vulkan (default: cpu)")
    for command in conform, fuzz:
        command.add_argument(
            "-j", "--jobs", type=_positive, default=min(8, Config().cpu_max_num_threads), help="processes"
        )
        command.add_argument("--timeout", type=_positive, default=60, metavar="SECONDS", help="for each (default: 60)")
    for command in run, check, debug, ir, diff:
        command.add_argument("--frames", type=_positive, metavar="N", help="stop when N frames have been shown")
        command.add_argument("script", type=_script)
    ir.set_defaults(frames=1)
    for command in run, check, debug, ir:
        command.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the script")
    diff.add_argument("arguments", nargs="*", help="passed on to the script; its options go after --")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    end = words.index("--") if words[:1] == ["diff"] and "--" in words else len(words)
    options = _parser().parse_args(words[:end])
    if end < len(words):
        options.arguments += words[end + 1 :]
    try:
        return int(options.action(options))
    except KeyboardInterrupt:
        return 130


def _run(options: argparse.Namespace) -> int:
    if options.backend:
        os.environ["TAIJAX_BACKEND"] = options.backend
    alias()
    try:
        scripts.run(options.script, options.arguments, options.frames, options.record)
    except Exception as error:  # The script's own.
        print(scripts.explained(error, options.script), file=sys.stderr)
        return 1
    return 0


def _inspect(options: argparse.Namespace) -> int:
    return int(getattr(importlib.import_module("taijax.debugging.commands"), options.command)(options))


def _consult_oracle(options: argparse.Namespace) -> int:
    commands = importlib.import_module("taijax.oracle.commands")  # `run` starts sooner without it.
    try:
        status: int = getattr(commands, options.command)(options)
    except (commands.CouldNotRun, OSError) as error:
        print(f"taijax {options.command}: {error}", file=sys.stderr)
        return 2
    return status
