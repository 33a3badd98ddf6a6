"""Taichi's names for what a device can do. A module records them, and they change nothing in it."""

from __future__ import annotations

import enum

from taijax.aot.metadata import Capability
from taijax.errors import TaichiRuntimeError

_FEATURES = """
    int8 int16 int64 float16 float64 atomic_int64 atomic_float16 atomic_float16_add atomic_float16_minmax atomic_float
    atomic_float_add atomic_float_minmax atomic_float64 atomic_float64_add atomic_float64_minmax variable_ptr
    physical_storage_buffer subgroup_basic subgroup_vote subgroup_arithmetic subgroup_ballot non_semantic_info
    no_integer_wrap_decoration
""".split()  # noqa: SIM905
_SPELLINGS = {
    **{f"spirv_version_1_{minor}": f"spirv_version={1 << 16 | minor << 8}" for minor in (3, 4, 5)},
    **{f"spirv_has_{feature}": f"spirv_has_{feature}" for feature in _FEATURES},
}

DeviceCapability = enum.StrEnum("DeviceCapability", _SPELLINGS)  # type: ignore[misc]


def capability(spelling: object) -> Capability:
    """From `name` or `name=level`."""
    key, _, level = str(spelling).partition("=")
    if key not in {known.partition("=")[0] for known in _SPELLINGS.values()} or not (level or "1").isdecimal():
        raise TaichiRuntimeError(f"{spelling!r} is not a ti.DeviceCapability")
    return Capability(key, int(level or 1))
