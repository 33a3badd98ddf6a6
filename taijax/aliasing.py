"""Lets programs that import Taichi run on taijax."""

from __future__ import annotations

import operator
import os
import sys
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

from taijax.errors import TaichiRuntimeError
from taijax.mesh import patcher

_NAMES = ("taichi", "gstaichi", "quadrants")
_PATCHER = "meshtaichi_patcher"
_SUBMODULES = """
    ad algorithms aot experimental graph lang lang.simt linalg math profiler simt sparse tools types ui
""".split()  # noqa: SIM905


def alias() -> None:
    """From now on, `import taichi`, `gstaichi` or `quadrants`, and their public submodules, give taijax."""
    taijax = sys.modules["taijax"]
    for name in _NAMES:
        if sys.modules.get(name, taijax) is not taijax:
            raise TaichiRuntimeError(f"{name} is already imported; call taijax.alias() before importing it")
    core = SimpleNamespace(with_vulkan=lambda: False, GGUI_AVAILABLE=True)  # Taichi's examples ask for these.
    modules = {"": taijax, "._lib": vars(taijax).setdefault("_lib", _module("taijax._lib", core=core))}
    for submodule in _SUBMODULES:
        package = operator.attrgetter(submodule)(taijax)
        inner = {name: x for name, x in sys.modules.items() if name.startswith(f"{package.__name__}.")}
        modules[f".{submodule}"] = package
        modules |= {f".{submodule}{name.removeprefix(package.__name__)}": x for name, x in inner.items()}
    if "taichi" not in sys.modules and (real := find_spec("taichi")) and real.origin:  # Its examples import each other.
        folder = os.path.join(os.path.dirname(real.origin), "examples")
        sys.modules["taichi.examples"] = _module("taichi.examples", __path__=[folder])
    sys.modules.update({name + path: module for name in _NAMES for path, module in modules.items()})
    if _PATCHER not in sys.modules and not find_spec(_PATCHER):
        sys.modules[_PATCHER] = patcher


def _module(name: str, **contents: Any) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(contents)
    return module
