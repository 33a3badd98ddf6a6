"""Lets programs that import Taichi run on taijax."""

from __future__ import annotations

import sys
from types import ModuleType, SimpleNamespace

from taijax.errors import TaichiRuntimeError
from taijax.runtime import program

_NAMES = ("taichi", "gstaichi", "quadrants")
_SUBMODULES = ("math", "types", "tools", "ui")


def alias() -> None:
    """From now on, `import taichi`, `gstaichi` or `quadrants`, and their public submodules, give taijax."""
    taijax = sys.modules["taijax"]
    for name in _NAMES:
        if sys.modules.get(name, taijax) is not taijax:
            raise TaichiRuntimeError(f"{name} is already imported; call taijax.alias() before importing it")
    _supply_internals(taijax)
    for name in _NAMES:
        sys.modules[name] = taijax
        sys.modules.update({f"{name}.{submodule}": getattr(taijax, submodule) for submodule in _SUBMODULES})


def _supply_internals(taijax: ModuleType) -> None:
    """The few of Taichi's internals that its own examples use."""
    vars(taijax).update(
        _lib=SimpleNamespace(core=SimpleNamespace(with_vulkan=lambda: False, GGUI_AVAILABLE=True)),
        lang=SimpleNamespace(impl=SimpleNamespace(current_cfg=lambda: program.current().config)),
    )
