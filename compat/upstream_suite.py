#!/usr/bin/env python3
"""Score an implementation against Taichi's own test suite (tests/python at tag v1.7.4).

The test files run unmodified and in place, on the CPU, one process per file. Upstream's
conftest.py and test_utils.py are replaced by the stand-ins below. upstream_scope.tsv
fixes the denominator: a case that is skipped, missing, crashes or hangs counts as failed.
The `match=` text of pytest.raises and pytest.warns is ignored; the class must still be right.
Needs pytest, numpy, scipy, autograd and pillow.
"""

from __future__ import annotations

import argparse
import ast
import builtins
import faulthandler
import importlib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import pytest
from _pytest.assertion.rewrite import rewrite_asserts

SCOPE = Path(__file__).resolve().parent / "upstream_scope.tsv"
# Imports that the harness answers itself. Every other taichi.* path is the product's job.
INTERNAL = re.compile(r"taichi\.(_\w+|lang(?!\.(exception|simt)\b))(\.|$)")
PASSED = "passed"  # any other outcome is a one-line reason for the failure

Outcomes = dict[str, str]  # keyed by case: "test_name#3" is the fourth parametrisation


# ---- Worker: runs one test file ------------------------------------------------------------


class Placeholder:
    """A Taichi internal: importing it works, using it fails the test."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        pytest.fail(f"uses the Taichi internal {self._path}")  # not caught by `except Exception`

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pytest probes every module-level object
            raise AttributeError(f"{self._path} is a placeholder for a Taichi internal")
        return Placeholder(f"{self._path}.{name}")


def make_plumbing(ti: Any, options: dict[str, Any]) -> dict[str, dict[str, object]]:
    """The few `taichi.lang` internals that tests use only to log, skip or convert, by module."""

    def current_cfg() -> SimpleNamespace:
        return SimpleNamespace(**{"arch": ti.cpu, "default_fp": ti.f32, "fast_math": True} | options)

    def to_numpy_type(dtype: object) -> object:
        names = "float32", "float64", "uint8", "uint16", "uint32", "uint64"
        return next(getattr(np, name) for name in names if getattr(ti, name) == dtype)

    absent = dict.fromkeys(["has_pytorch", "has_paddle"], lambda: False)
    return {
        "impl": {"current_cfg": current_cfg, "get_cuda_compute_capability": lambda: 90},
        "misc": {"get_host_arch_list": lambda: [ti.cpu]},
        "ops": {name: Placeholder(f"taichi.lang.ops.{name}") for name in ("abs", "logical_not")},
        "util": {"to_numpy_type": to_numpy_type, "has_clangpp": lambda: True, **absent},
    }


def graft(parent: object, tree: dict[str, Any]) -> None:
    """Add the attributes in `tree` that `parent` lacks, for tests that spell out `ti.lang.x.y`."""
    for name, value in tree.items():
        if not hasattr(parent, name):
            setattr(parent, name, SimpleNamespace() if isinstance(value, dict) else value)
        if isinstance(value, dict):
            graft(getattr(parent, name), value)


def make_importer(plumbing: dict[str, dict[str, object]]) -> Callable[..., Any]:
    """An `__import__` for test files only, which answers `from <internal> import ...` itself."""

    def importer(name: str, glob: Any = None, loc: Any = None, names: Any = (), level: int = 0) -> Any:
        if level or not names or not INTERNAL.match(name):
            return builtins.__import__(name, glob, loc, names, level)
        known = plumbing.get(name.removeprefix("taichi.lang."), {})
        return SimpleNamespace(**{n: known.get(n) or Placeholder(f"{name}.{n}") for n in names})

    return importer


def make_test_utils(ti: Any) -> Any:
    """The part of `tests.test_utils` that in-scope tests call."""

    class Truth(int):  # Taichi spells true as 1 or as -1
        def __eq__(self, other: object) -> bool:
            return bool(self) == bool(other)

    def test(arch: Any = None, exclude: Any = None, require: Any = None, **options: Any) -> Any:
        return pytest.mark.ti_init(**options)  # the scope table already says what runs on a CPU

    def approx(expected: Any, rel: float = 0.0, **kwargs: Any) -> Any:
        if isinstance(expected, bool):
            return Truth(expected)
        return pytest.approx(expected, rel=max(rel, 1e-6), **kwargs)

    def make_temp_file(**kwargs: Any) -> str:
        with tempfile.NamedTemporaryFile(delete=False, **kwargs) as file:
            return file.name

    return SimpleNamespace(
        test=test,
        approx=approx,
        allclose=lambda actual, expected, **kwargs: actual == approx(expected, **kwargs),
        get_rel_eps=lambda: 1e-6,
        expected_archs=lambda: [ti.cpu],
        make_temp_file=make_temp_file,
        mkdir_p=lambda path: os.makedirs(path, exist_ok=True),
    )


def ignoring_match(check: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, match=None, **kwargs: check(*args, **kwargs)


def describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]


class Worker:
    """A pytest plugin that runs the wanted cases of one file and logs each as it goes."""

    def __init__(self, path: str, impl: str, cases: list[str], timeout: float, log: str) -> None:
        self.path, self.cases, self.timeout = Path(path), set(cases), timeout
        self.log = open(log, "a", buffering=1)  # noqa: SIM115 - lives as long as the process
        self.stderr = os.dup(2)  # pytest redirects the original
        self.keys: dict[str, str] = {}
        self.failures: dict[str, str] = {}
        self.options: dict[str, Any] = {}  # what ti.init was given for the current case
        self.restart_watchdog(max(timeout, 60))
        if impl == "taijax":
            importlib.import_module("taijax").alias()
        self.ti: Any = importlib.import_module("taichi")

    def restart_watchdog(self, seconds: float) -> None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=self.stderr)  # needs no GIL

    def emit(self, case: str, outcome: str | None) -> None:
        print(json.dumps([case, outcome]), file=self.log)

    def load(self) -> None:
        """Import the file statement by statement: one missing name must not cost every test."""
        sys.dont_write_bytecode = True
        for name, folder in ("tests", self.path.parents[1]), ("tests.python", self.path.parent):
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = [str(folder)]
        utils = sys.modules["tests.test_utils"] = make_test_utils(self.ti)
        vars(sys.modules["tests"])["test_utils"] = utils
        plumbing = make_plumbing(self.ti, self.options)
        with suppress(ImportError):  # a later import would replace the graft
            importlib.import_module("taichi.lang")
        graft(self.ti, {"lang": plumbing})
        module = ModuleType(f"tests.python.{self.path.stem}")
        module.__file__, module.__package__ = str(self.path), "tests.python"
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": make_importer(plumbing)}
        sys.modules[module.__name__] = module
        source = self.path.read_bytes()
        tree = ast.parse(source)
        rewrite_asserts(tree, source)
        for node in tree.body:
            code = compile(ast.Module([node], []), self.path, "exec", dont_inherit=True)
            try:
                exec(code, vars(module))
            except (Exception, pytest.fail.Exception) as error:
                reason = f"at import, line {node.lineno}: {describe(error)}"
                print(reason, file=sys.stderr)
                if isinstance(node, ast.FunctionDef):
                    vars(module).pop(node.name, None)  # some files define a name twice
                    for case in self.cases:
                        if case.startswith(f"{node.name}#"):
                            self.emit(case, reason)

    def run(self) -> None:
        vars(pytest).update(raises=ignoring_match(pytest.raises), warns=ignoring_match(pytest.warns))
        self.load()
        flags = "-q --noconftest --assert=plain --tb=short -p no:cacheprovider -p no:faulthandler"
        where = ["-c", os.devnull, "--rootdir", str(self.path.parents[2]), str(self.path)]
        pytest.main([*flags.split(), "-W", "ignore::pytest.PytestUnknownMarkWarning", *where], [self])

    @pytest.fixture(autouse=True)
    def fresh_runtime(self, request: pytest.FixtureRequest) -> Iterator[None]:
        mark = request.node.get_closest_marker("ti_init")
        self.options.clear()
        if mark:
            self.options.update(mark.kwargs)
            self.ti.init(arch=self.ti.cpu, **mark.kwargs)
        yield
        self.ti.reset()

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        seen: Counter[str] = Counter()
        for item in items:
            self.keys[item.nodeid] = f"{item.originalname}#{seen[item.originalname]}"
            seen[item.originalname] += 1
        items[:] = [item for item in items if self.keys[item.nodeid] in self.cases]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.restart_watchdog(self.timeout)
        self.emit(self.keys[nodeid], None)

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if call.excinfo:
            self.failures.setdefault(item.nodeid, describe(call.excinfo.value))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.emit(self.keys[nodeid], self.failures.get(nodeid, PASSED))


# ---- Driver: picks cases, starts workers, counts ---------------------------------------------


def run_file(path: Path, cases: list[str], args: argparse.Namespace) -> Outcomes:
    """Run the cases of one file, starting a new worker after each crash or hang."""
    done: Outcomes = {}
    python_path = os.environ.get("PYTHONPATH", "").split(os.pathsep)  # workers run in another folder
    while todo := [case for case in cases if case not in done]:
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "outcomes.jsonl")
            log.touch()
            job = {"path": str(path), "impl": args.impl, "cases": todo, "timeout": args.timeout, "log": str(log)}
            env = os.environ | {
                "TAIJAX_BACKEND": args.backend,
                "JAX_PLATFORMS": os.environ.get("JAX_PLATFORMS", "cpu"),
                "TI_SKIP_VERSION_CHECK": "ON",
                "TI_OFFLINE_CACHE": "0",
                "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
                "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in python_path if entry),
                "TMPDIR": scratch,
            }
            command = [sys.executable, str(Path(__file__).resolve()), "--worker"]
            worker = subprocess.run(
                command, input=json.dumps(job), env=env, cwd=scratch, capture_output=True, errors="replace"
            )
            events = dict(json.loads(line) for line in log.read_text().splitlines())
        if args.verbose:
            print(worker.stdout, worker.stderr, file=sys.stderr)
        hung = "Timeout (" in worker.stderr
        death = "timed out" if hung else f"crashed with exit status {worker.returncode}"
        done |= {case: outcome or death for case, outcome in events.items()}
        finished = worker.returncode == 0 and None not in events.values()
        if finished or not events:  # another worker would get no further
            last_words = worker.stderr.strip().rpartition("\n")[2] or "not collected; try -v"
            return {case: done.get(case, f"not run: {'timed out' if hung else last_words}") for case in cases}
    return done


def matches(expression: str, name: str) -> bool:
    """Case-blind substrings joined by and, or, not and parentheses, as in pytest's -k."""

    def word(found: re.Match[str]) -> str:
        return found[0] if found[0] in ("and", "or", "not") else str(found[0].lower() in name.lower())

    try:
        return bool(eval(re.sub(r"[^\s()]+", word, expression.strip()) or "True"))
    except (SyntaxError, TypeError):
        sys.exit(f"cannot parse -k {expression!r}")


def select(args: argparse.Namespace) -> list[tuple[str, str, str]]:
    """The (file, case, group) triples to run."""
    rows = [line.split("\t") for line in args.scope.read_text().splitlines() if not line.startswith("#")][1:]
    known = {row[2] for row in rows if not row[2].startswith("out:")}
    if unknown := set(args.group or ()) - known:
        sys.exit(f"unknown group {', '.join(sorted(unknown))}; choose from {', '.join(sorted(known))}")
    chosen = []
    for test, count, group, omitted in rows:
        if group in (args.group or known - {"wording"}) and matches(args.k, test):
            file, name = test.split("::")
            omit = {int(index) for index in re.findall(r"\d+", omitted)}
            chosen += [(file, f"{name}#{i}", group) for i in range(int(count) + len(omit)) if i not in omit]
    if args.sample is not None and args.sample < len(chosen):
        chosen = sorted(random.Random(args.seed).sample(chosen, args.sample))
    return chosen


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("checkout", type=Path, help="a Taichi v1.7.4 source tree; only tests/python is read")
    add("--impl", choices=["taijax", "taichi"], default="taijax")
    add("--backend", choices=["ref", "numpy", "jax"], default=os.environ.get("TAIJAX_BACKEND", "jax"))
    add("--group", nargs="+", action="extend", metavar="G", help="default: every group but `wording`")
    add("--sample", type=int, metavar="N", help="run N cases drawn at random")
    add("--seed", type=int, default=0, metavar="S")
    add("-k", default="", metavar="EXPR", help="filter on file::name, e.g. 'matrix and not slice'")
    add("-j", type=int, default=1, metavar="N", help="files to run at once")
    add("--timeout", type=float, default=120, metavar="S", help="seconds per case (default 120)")
    add("--json", type=Path, metavar="OUT", help="write every case's outcome here")
    add("--min", type=float, default=0, metavar="RATE", help="exit 1 below this pass rate, 0 to 1")
    add("--scope", type=Path, default=SCOPE, metavar="TSV")
    add("-v", "--verbose", action="store_true", help="show pytest's output, with tracebacks")
    return parser.parse_args()


def main() -> int:
    args = parse_args()
    folder = args.checkout.resolve() / "tests" / "python"
    chosen = select(args)
    by_file: dict[str, list[str]] = defaultdict(list)
    for file, case, _ in chosen:
        by_file[file].append(case)
    if not chosen:
        sys.exit("no test selected")
    if missing := [file for file in by_file if not (folder / file).is_file()]:
        sys.exit(f"{folder / missing[0]} not found: is this Taichi v1.7.4?")
    if absent := [name for name in ("autograd", "scipy", "PIL") if not find_spec(name)]:
        sys.exit(f"the tests need {', '.join(absent)}")  # without autograd many would pass unchecked

    with ThreadPoolExecutor(args.j) as pool:
        outcomes = dict(pool.map(lambda file: (file, run_file(folder / file, by_file[file], args)), by_file))
    results = [{"case": f"{f}::{case}", "group": group, "outcome": outcomes[f][case]} for f, case, group in chosen]
    total = Counter(result["group"] for result in results)
    passed = Counter(result["group"] for result in results if result["outcome"] == PASSED)

    if args.json:
        groups = {group: {"passed": passed[group], "total": total[group]} for group in sorted(total)}
        backend = args.backend if args.impl == "taijax" else None
        report = {"impl": args.impl, "backend": backend, "groups": groups, "cases": results}
        args.json.write_text(json.dumps(report, indent=1) + "\n")
    for result in results:
        if result["outcome"] != PASSED:
            print(f"FAILED {result['case']}: {result['outcome'][:160]}")
    for group in sorted(total):
        print(f"{group:10}{passed[group]:5}/{total[group]}")
    print(f"{passed.total()} passed, {total.total() - passed.total()} failed")
    return 0 if passed.total() / total.total() >= args.min else 1


if __name__ == "__main__":
    if sys.argv[1:] == ["--worker"]:
        Worker(**json.load(sys.stdin)).run()
    else:
        sys.exit(main())
