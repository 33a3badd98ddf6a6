"""Finds the JAX devices that a program asks for."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from typing import Any

import jax

from taijax.errors import TaichiRuntimeError, TaichiValueError


def present(platform: str) -> list[Any]:
    """In all processes."""
    try:
        return list(jax.devices(platform))
    except RuntimeError:
        return []


def provide_host_devices(count: int) -> None:
    """Have JAX show the CPU as at least so many devices, unless it is too late for that."""
    flag = re.search(r"xla_force_host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    planned = max(jax.config.values["jax_num_cpu_devices"], int(flag[1]) if flag else 1)
    if count > planned and not jax.distributed.is_initialized():
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", count)


def choose(platform: str, wanted: int | str | Sequence[Any]) -> list[Any]:
    """A count of a platform's devices, "all" of them, or some by name. One alone is this process's own."""
    found = present(platform)
    if wanted == 1:
        return [next(filter(_is_local, found))]
    if isinstance(wanted, int) and wanted > len(found):
        remedy = "; to have more, call ti.init before JAX is first used, or set JAX_NUM_CPU_DEVICES"
        raise TaichiRuntimeError(
            f"devices={wanted}, but JAX has only {len(found)} on {platform}{remedy * (platform == 'cpu')}"
        )
    chosen = found if wanted == "all" else found[:wanted] if isinstance(wanted, int) else list(wanted)
    if len(set(chosen) & set(found)) < len(chosen):
        raise TaichiValueError(f"devices must be distinct and of one platform, not {chosen}")
    if not any(map(_is_local, chosen)):
        raise TaichiValueError(f"none of the devices {chosen} belongs to process {jax.process_index()}")
    return chosen


def _is_local(device: Any) -> bool:
    return bool(device.process_index == jax.process_index(device.client))
