"""Puts a checker around the launches of Taichi, or of one of its forks, while a program runs on that alone."""

from __future__ import annotations

import functools
import importlib
import linecache
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np

import taijax as ti
from taijax.errors import NotBuiltError, Span, TaichiError, callers_line
from taijax.ir import nodes as ir
from taijax.oracle.checker import Checker, derivative_name
from taijax.oracle.mirror import Mirror
from taijax.oracle.ranges import anything
from taijax.oracle.report import CouldNotRun
from taijax.runtime import foreign
from taijax.runtime.gradients import active_positions
from taijax.runtime.launch import Call

_DIALECTS = ("taichi", "gstaichi", "quadrants", "taijax")


def _scalars(result: Any) -> list[ir.Scalar]:
    parts = result.entries.values() if hasattr(result, "methods") else result
    if isinstance(result, int | float | np.generic):
        return [np.array(result).item()]
    if hasattr(result, "to_list"):
        parts = result.to_list()
    return [] if result is None else [scalar for part in parts for scalar in _scalars(part)]


class Fork:
    def __init__(self, name: str, arch: str, checker: Checker) -> None:
        try:
            self.module: Any = importlib.import_module(name)
            self.kernel_class = self.module.lang.kernel_impl.Kernel
        except ImportError as error:
            raise CouldNotRun(f"{name} cannot be imported: {error}") from None
        except AttributeError:
            raise CouldNotRun(f"{name} is neither a backend of taijax, nor Taichi or a fork of it") from None
        self.arch, self.checker = getattr(self.module, arch, None), checker
        if self.arch is None:
            raise CouldNotRun(f"{name} has no arch {arch!r}")
        self.mirror: Mirror | None = None
        self.filled: set[int] = set()

    def install(self, patches: ExitStack, is_headless: bool) -> None:
        module = self.module

        def around(owner: Any, name: str, hook: Callable[..., Any]) -> None:
            original = getattr(owner, name)
            patches.enter_context(mock.patch.object(owner, name, lambda *args, **named: hook(original, *args, **named)))

        around(module, "init", self.init)
        around(self.kernel_class, "__call__", self.launch)
        for container in module.ScalarField, module.MatrixField, module.Ndarray:
            around(container, "fill", self.fill)
        for window in "GUI", "ui":
            if is_headless or not hasattr(module, window):
                patches.enter_context(mock.patch.object(module, window, getattr(ti, window), create=True))
        for dialect in _DIALECTS:
            for path in ("", ".math") if dialect == "taijax" else ("", ".math", ".types", ".ad"):
                name, before = dialect + path, sys.modules.get(dialect + path)
                sys.modules[name] = sys.modules[module.__name__ + path]
                patches.callback(_put_back, name, before)

    def init(self, init: Callable[..., None], arch: Any = None, *args: Any, **options: Any) -> None:
        options.pop("backend", None)
        init(self.arch, *args, **options | {"enable_fallback": False})
        config = self.module.lang.impl.current_cfg()
        self.mirror, self.filled = Mirror(self.module), set()
        defaults = map(self.mirror, (config.default_fp, config.default_ip))
        ti.init(ti.cpu, *defaults, backend="ref", debug=config.debug, offline_cache=False)

    def translated(self, mirror: Mirror, function: Any, args: tuple[Any, ...], named: dict[str, Any]) -> Call | str:
        """Or else the reason why it cannot be."""
        try:
            call: Call = mirror.function(function, ti.kernel).call_with(*mirror(args), **mirror(named))
            if any(foreign.is_foreign(x.lender) and not foreign.can_be_viewed(x.lender) for x in call.memories):
                raise NotBuiltError("an argument is a tensor on a GPU")
        except Exception as error:  # It may be the program's own mistake, which its implementation will report.
            return f"taijax cannot translate it: {getattr(error, 'cause', error)}"
        finally:
            mirror.arrays.clear()
        return call

    def launch(self, launch: Callable[..., Any], theirs: Any, /, *args: Any, **named: Any) -> Any:
        mirror, checker, name = self.mirror, self.checker, theirs.func.__name__
        if not mirror or (theirs.func.__module__ or "").partition(".")[0] in (self.module.__name__, "taijax"):
            return launch(theirs, *args, **named)
        returned = []

        def action() -> tuple[list[ir.Scalar], None]:
            returned.append(launch(theirs, *args, **named))
            return _scalars(returned[0]), None

        call = self.translated(mirror, theirs.func, args, named)
        if isinstance(call, str):
            checker.tally(name).launches += 1
            checker.tally(name).leave(call)
            return checker.carry_out(name, None, functools.partial(launch, theirs, *args, **named))
        kernel, memory = call.code.kernel, call.binding.storages()
        arguments = [*call.scalars, *[anything(ti.u32)] * 2 * call.code.is_random]  # [random.draws]
        if theirs.autodiff_mode.name == "REVERSE":
            self.differentiate("pull", "grad", call, arguments, action)
        elif mirror.runtime.fwd_mode_manager and not mirror.runtime.grad_replaced:
            self.differentiate(
                "push", "dual", call, arguments, lambda: checker.launch(kernel, arguments, memory, action)
            )
        else:
            checker.launch(kernel, arguments, memory, action)
        return returned[0]

    def differentiate(self, sweep: str, role: str, call: Call, arguments: list[Any], action: Callable[[], Any]) -> None:
        checker, kernel = self.checker, call.code.kernel
        companions = {
            kernel.buffers[k]: call.memories[k].companions[role].for_launch for k in active_positions(call, role)
        }
        attempt = checker.attempt(derivative_name(kernel, sweep), kernel, arguments, call.binding.storages())
        graph = checker.graph(attempt, list(companions), has_run=sweep == "pull")
        checker.sweep(sweep, kernel, attempt, graph, companions, action)

    def fill(self, fill: Callable[..., None], theirs: Any, val: Any) -> None:
        """The first fill of each field from Python is checked [host.fill]."""
        fill(theirs, val)
        if not self.mirror or self.mirror.runtime.inside_kernel or id(theirs) in self.filled:
            return
        self.filled.add(id(theirs))
        try:
            own = self.mirror(theirs)
            wanted = own._filler(self.mirror(val))
        except TaichiError:
            return
        tally, found = self.checker.tally("fill"), own.memory.storage.to_numpy()
        tally.launches = tally.replayed = tally.launches + 1
        tally.written = tally.checked = tally.written + found.size
        if (wrong := (found != wanted) & (wanted == wanted)).any():
            at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
            right = np.broadcast_to(wanted, found.shape)[at]
            cause = f"after fill({val!r}), index {at} of this {own.dtype} field is {found[at]!s}, not {right!s}"
            self.checker.find("difference", "fill", cause, _callers_span(self.module))


def _put_back(name: str, module: ModuleType | None) -> None:
    if module:
        sys.modules[name] = module
    else:
        del sys.modules[name]


def _callers_span(module: ModuleType) -> Span:
    file, line = callers_line(module.__name__) or ("", 0)
    text = linecache.getline(file, line).rstrip()
    return Span(file, line, "Python scope", text, len(text) - len(text.lstrip()), len(text))
