"""Lets programs that import Taichi run on taijax."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

from taijax import errors
from taijax.errors import TaichiRuntimeError
from taijax.mesh import Mesh, MeshBuilder, MeshInstance, patcher
from taijax.runtime import program

_NAMES = ("taichi", "gstaichi", "quadrants")
_PATCHER = "meshtaichi_patcher"
_SUBMODULES = "ad algorithms aot experimental graph linalg math profiler sparse tools types ui".split()  # noqa: SIM905

EXCEPTIONS = {
    f"{prefix}{kind}Error": getattr(errors, f"Taichi{kind}Error")
    for prefix in ("Taichi", "GsTaichi", "Quadrants")
    for kind in ("Assertion", "Compilation", "Index", "Name", "Runtime", "RuntimeType", "Syntax", "Type")
}
"""Each dialect has its own names for the same classes."""


def alias() -> None:
    """From now on, `import taichi`, `gstaichi` or `quadrants`, and their public submodules, give taijax."""
    taijax = sys.modules["taijax"]
    for name in _NAMES:
        if sys.modules.get(name, taijax) is not taijax:
            raise TaichiRuntimeError(f"{name} is already imported; call taijax.alias() before importing it")
    if "lang" not in vars(taijax):
        _supply_internals(taijax)
    modules = {"": taijax, "._lib": taijax._lib, ".lang": taijax.lang, ".lang.exception": taijax.lang.exception}
    for submodule in _SUBMODULES:
        package = getattr(taijax, submodule)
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


def _supply_internals(taijax: ModuleType) -> None:
    """Where Taichi keeps its exceptions, and the few of its internals that its own examples use."""
    vars(taijax).update(
        _lib=_module("taijax._lib", core=SimpleNamespace(with_vulkan=lambda: False, GGUI_AVAILABLE=True)),
        lang=_module(
            "taijax.lang",
            exception=_module("taijax.lang.exception", **EXCEPTIONS),
            impl=SimpleNamespace(current_cfg=lambda: program.current().config),
            mesh=SimpleNamespace(Mesh=Mesh, MeshInstance=MeshInstance, _TriMesh=MeshBuilder, _TetMesh=MeshBuilder),
            **EXCEPTIONS,
        ),
    )
