"""Runs conformance cases on one module, as `python case_runner.py MODULE ARCH`.

It needs only NumPy and imports nothing of taijax, so that it runs under the implementation's own Python.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import itertools
import json
import os
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_HEADER = re.compile(r"\[(?P<rules>[^\]]+)\] (?P<source>From .+)", re.DOTALL)
_MOST_MISMATCHES = 3


def serve(answer: Callable[[Any], Any]) -> None:
    """Answers each line of JSON on standard input. Whatever else is printed goes to standard error."""
    with os.fdopen(os.dup(1), "w") as replies:
        os.dup2(2, 1)
        for line in sys.stdin:
            print(json.dumps(answer(json.loads(line))), file=replies, flush=True)


def gist(error: BaseException) -> str:
    """The first line of its message that is no part of a traceback."""
    lines = (line for line in str(error).splitlines() if not line.startswith((" ", "File ")))
    return next((line for line in lines if re.search(r"\w.*[^:\s]\s*$", line)), str(error))[:300]


class Raised:
    def __init__(self, error: Exception) -> None:
        self.error = error

    def __repr__(self) -> str:
        return f"{type(self.error).__name__}: {gist(self.error)}"


def _plain(value: Any) -> Any:
    for method in "tolist", "to_list":
        if hasattr(value, method):
            return _plain(getattr(value, method)())
    return [_plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def meets(found: Any, expected: Any) -> bool:
    if isinstance(expected, dict):
        if "one of" in expected:
            return any(meets(found, option) for option in expected["one of"])
        if "near" in expected:
            fits = not isinstance(found, Raised) and np.shape(found) == np.shape(expected["near"])
            return fits and bool(np.all(np.abs(np.subtract(found, expected["near"])) <= expected["within"]))
        if not isinstance(found, Raised):
            return False
        if "undefined" in expected:
            return f"[{expected['undefined']}]" in str(found.error)
        return any(kind.__name__.endswith(expected["refused"]) for kind in type(found.error).__mro__)
    if isinstance(expected, list):
        return isinstance(found, list) and len(found) == len(expected) and all(map(meets, found, expected))
    return bool(found == expected or (found != found and expected != expected))


def _mismatch(found: Any, expected: Any) -> str:
    """Of the first part that is wrong."""
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        k = next(k for k, pair in enumerate(zip(found, expected)) if not meets(*pair))
        return f"[{k}]{_mismatch(found[k], expected[k])}"
    return " ".join(f": got {found!r}, expected {expected!r}".split())[:400].replace(" :", ":")


class Runner:
    def __init__(self, name: str, arch: str) -> None:
        module: Any = importlib.import_module(name)
        sys.modules["taichi"], self.module = module, module
        self.diagnoses = name == "taijax" and os.environ.get("TAIJAX_BACKEND") == "ref"
        options = {"arch": getattr(module, arch), "enable_fallback": False, "fast_math": False, "offline_cache": False}
        module.init = functools.partial(module.init, **options)
        module.init()
        self.load = functools.cache(runpy.run_path)

    def cases(self, file: str) -> Iterator[dict[str, Any]]:
        """A parameter's default lists its values, and there is a case for each combination."""
        for name, function in self.load(file).items():
            if name.startswith("case_"):
                parameters = inspect.signature(function).parameters
                for values in itertools.product(*(parameter.default for parameter in parameters.values())):
                    arguments = dict(zip(parameters, values))
                    header = _HEADER.fullmatch(function.__doc__.format(**arguments))
                    if not header:
                        raise ValueError(f'the docstring of {name} must read "[rule, ...] From ..."')
                    label = f"[{'-'.join(map(str, values))}]" if values else ""
                    title = f"{os.path.basename(file)[:-3]}.{name[len('case_') :]}{label}"
                    about = {"rules": header["rules"].split(", "), "source": header["source"]}
                    yield {"name": title, "file": file, "function": name, "arguments": arguments, **about}

    def mismatches(self, case: dict[str, Any]) -> Iterator[str]:
        number = 0
        try:
            self.module.init()
            for number, (found, expected, *label) in enumerate(
                self.load(case["file"])[case["function"]](**case["arguments"]), 1
            ):
                if isinstance(expected, dict) and "undefined" in expected and not self.diagnoses:
                    continue
                if not meets(outcome := _outcome(found), expected):
                    yield f"{label[0] if label else f'check {number}'}{_mismatch(outcome, expected)}"
            if not number:
                yield "the case checks nothing"
        except Exception as error:  # Whatever an implementation raises fails the case.
            yield f"after {number} checks: {Raised(error)}"

    def answer(self, request: dict[str, Any]) -> Any:
        if "list" in request:
            return [case for file in request["list"] for case in self.cases(file)]
        found = list(self.mismatches(request))
        return found[:_MOST_MISMATCHES] + [f"and {len(found) - _MOST_MISMATCHES} more"] * (
            len(found) > _MOST_MISMATCHES
        )


def _outcome(found: Any) -> Any:
    try:
        return _plain(found() if callable(found) else found)
    except Exception as error:  # A case may expect it.
        return Raised(error)


if __name__ == "__main__":
    sys.path[0] = os.getcwd()  # As under `python -m`.
    runner = functools.cache(lambda: Runner(*sys.argv[1:]))  # What a module prints on import is no answer.
    serve(lambda request: runner().answer(request))
