"""Sparse SNodes as programs see them, and `ti.sparse`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from taijax.errors import TaichiValueError, user_facing
from taijax.frontend.struct import Struct
from taijax.runtime.snode import root
from taijax.sparse.kernels import count_active


@user_facing
def grid(field_dict: Mapping[str, Any], shape: Sequence[int]) -> Any:
    """A field of structs with these members, each of whose cells is active or not."""
    if len(shape) not in (2, 3):
        raise TaichiValueError(f"a sparse grid has two or three axes, not {len(shape)}")
    field = Struct.field(field_dict)
    root.bitmasked(range(len(shape)), shape).place(field)
    return field


@user_facing
def usage(x: Any) -> float:
    """The share of a field's cells that are active."""
    return float(count_active(x) / math.prod(x.shape))
