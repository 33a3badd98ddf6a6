"""The commands `check`, `debug` and `ir`."""

from __future__ import annotations

import bdb
import importlib
import os
import pdb
import sys
from argparse import Namespace
from collections.abc import Collection

from taijax import scripts
from taijax.aliasing import alias
from taijax.debugging.checking import Checker
from taijax.debugging.debugger import debugger
from taijax.errors import OutOfBounds, TaichiAssertionError, TaichiError
from taijax.runtime import program
from taijax.runtime.backend import Observer


def _run(options: Namespace, observer: Observer, is_interpreted: bool) -> BaseException | None:
    """Gives what ended the script early."""
    if is_interpreted:
        os.environ.update(TAIJAX_BACKEND="ref", TI_DEBUG="1")
    program.observers.append(observer)
    alias()
    try:
        scripts.run(options.script, options.arguments, options.frames)
    except SystemExit as end:
        return end if end.code else None
    except (Exception, KeyboardInterrupt) as error:  # The script's own.
        return error
    return None


def _complain(options: Namespace, complaint: object) -> int:
    if isinstance(complaint, SystemExit):
        complaint = f"the script exited with {complaint.code!r}"
    elif isinstance(complaint, KeyboardInterrupt):
        complaint = "the script was interrupted"
    elif isinstance(complaint, Exception):
        complaint = f"the script ended early\n{scripts.explained(complaint, options.script)}"
    print(f"taijax {options.command}: {complaint}", file=sys.stderr)
    return 2


def _missing(wanted: Collection[str], launched: Collection[str]) -> str | None:
    if not launched:
        return "the script launched no kernel"
    name = next((name for name in wanted if name not in launched), None)
    return name and f"the script launched no kernel {name!r}, only {', '.join(sorted(launched))}"


def check(options: Namespace) -> int:
    checker = Checker(options.kernel, options.launches, options.shuffle)
    end = _run(options, checker, is_interpreted=not (options.kernel or options.launches))
    if isinstance(end, TaichiAssertionError):  # In Python scope, or in a launch that was not checked.
        kind = "out-of-bounds: " * isinstance(end, OutOfBounds)
        checker.fail(TaichiError(kind + scripts.explained(end, options.script)))
        end = None
    if checker.checked:
        print(checker.summary(), flush=True)
    complaint = end or _missing(options.kernel, {*checker.checked, *checker.passed, *checker.traced})
    if not (complaint or checker.checked):
        complaint = "no launch could be checked"
    status = _complain(options, complaint) if complaint else 0
    return 1 if checker.mistakes else status


def debug(options: Namespace) -> int:
    debugger.stop_at_next_line()
    end = _run(options, debugger, is_interpreted=True)
    if end is None or isinstance(end, bdb.BdbQuit):
        return 0
    _complain(options, end)
    if isinstance(end, Exception) and not isinstance(end, TaichiError):  # A kernel's has had its post-mortem.
        pdb.post_mortem(end.__traceback__)
    return 1


def ir(options: Namespace) -> int:
    lister = importlib.import_module("taijax.debugging.listing").Lister(options.kernel)  # It imports JAX.
    complaint = _run(options, lister, is_interpreted=False) or _missing(options.kernel, lister.launched)
    return _complain(options, complaint) if complaint else 0
