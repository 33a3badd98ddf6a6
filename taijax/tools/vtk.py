"""Grids for ParaView."""

from __future__ import annotations

import html
import os
from typing import Any

import numpy as np

from taijax.errors import TaichiValueError, user_facing
from taijax.tools._common import StrPath, as_array, optional

_STAND_INS = {"bool": "uint8", "float16": "float32"}


@user_facing
def write_vtk(scalar_field: Any, filename: StrPath) -> None:
    """Save a 2D or 3D scalar field to `filename` + ".vtr", as a grid with one unit cell for each element."""
    values, name = as_array(scalar_field), os.fspath(filename)
    shape = tuple(getattr(scalar_field, "shape", values.shape))
    if values.ndim not in (2, 3) or values.shape != shape or values.dtype.kind not in "biuf":
        raise TaichiValueError(
            f"write_vtk needs a 2D or 3D field of scalars, not shape {shape} of {values.dtype}"
            + (f" with elements of shape {values.shape[len(shape) :]}" if values.shape != shape else "")
        )
    cells = np.asfortranarray(values.reshape(*shape[:2], -1), _STAND_INS.get(values.dtype.name, values.dtype.name))
    edges = [np.arange(size + 1) for size in cells.shape]
    # pyevtk puts the array's name into XML as it is.
    optional("pyevtk.hl", "vtk").gridToVTK(name, *edges, cellData={html.escape(name): cells})
