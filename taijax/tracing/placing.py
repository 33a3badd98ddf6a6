"""How a primitive fits in with the devices of the program that holds it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import jax

from taijax.errors import TaichiRuntimeError
from taijax.jax_backend.lane_ops import Array


def is_partitioned(ctx: Any) -> bool:
    """Whether XLA will share out the code that is being lowered."""
    context = ctx.module_context.axis_context
    if hasattr(context, "manual_axes"):  # Inside `shard_map`.
        return any(size > 1 for name, size in context.mesh.shape.items() if name not in context.manual_axes)
    return getattr(context, "num_devices", 1) > 1


def require_untracked(arrays: Iterable[Array]) -> None:
    if any(jax.typeof(array).manual_axis_type.varying for array in arrays):
        raise TaichiRuntimeError("jax.shard_map needs check_vma=False around a function that launches kernels")
