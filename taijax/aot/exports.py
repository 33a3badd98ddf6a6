"""Marks on kernels, which `Module.add_exports` gathers."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from taijax.errors import user_facing
from taijax.graph.dispatch import unbound
from taijax.runtime.kernel import Launchable

K = TypeVar("K")

marks: weakref.WeakKeyDictionary[Launchable, dict[str, Mapping[str, Any]]] = weakref.WeakKeyDictionary()
"""The template arguments for each name that a kernel is exported as."""


def export_as(name: str, *, template_types: Mapping[str, Any] | None = None) -> Callable[[K], K]:
    """`template_types` is as `add_kernel`'s `template_args`. A kernel may have several of these marks."""

    @user_facing
    def mark(kernel_fn: K) -> K:
        marks.setdefault(unbound(kernel_fn)[0], {})[name] = template_types or {}
        return kernel_fn

    return mark


@user_facing
def export(kernel_fn: K) -> K:
    return export_as(unbound(kernel_fn)[0].definition().name)(kernel_fn)
