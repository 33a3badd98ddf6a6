"""The implementation that a command is aimed at."""

from __future__ import annotations

import os
from dataclasses import dataclass

from taijax.runtime.options import is_backend


@dataclass(frozen=True)
class Target:
    module: str
    backend: str | None
    """Of taijax, if that is the module."""
    arch: str

    @staticmethod
    def named(name: str, arch: str = "cpu") -> Target:
        """A backend of taijax, or else a module. Plain `taijax` is its default backend."""
        if name == "taijax":
            return Target(name, os.environ.get("TAIJAX_BACKEND") or "jax", arch)
        return Target("taijax", name, arch) if is_backend(name) else Target(name, None, arch)

    def __str__(self) -> str:
        return f"taijax's {self.backend} backend" if self.backend else self.module

    def environment(self) -> dict[str, str]:
        """For a process that runs it. Taichi would otherwise report its start to its makers."""
        inherited = {name: x for name, x in os.environ.items() if name not in ("TAIJAX_BACKEND", "TI_ARCH", "QD_ARCH")}
        own = {"TAIJAX_BACKEND": self.backend} if self.backend else {}
        return inherited | own | {"TI_SKIP_VERSION_CHECK": "ON"}
