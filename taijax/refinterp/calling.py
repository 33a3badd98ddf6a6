"""One call to an external function."""

from __future__ import annotations

import ctypes
import itertools

import numpy as np

from taijax.ir import external
from taijax.refinterp.values import Components


def call(function: external.Function, operands: Components) -> Components:
    """Gives the operands as it leaves them."""
    scalars, parameters = iter(operands), function.parameters
    cells = [np.array(list(itertools.islice(scalars, x.type.size)), x.type.dtype.numpy) for x in parameters]
    arguments = [
        ctypes.c_void_p(cell.ctypes.data) if x.is_pointer else np.ctypeslib.as_ctypes_type(cell.dtype)(cell.item())
        for x, cell in zip(parameters, cells)
    ]
    ctypes.CFUNCTYPE(None, *map(type, arguments))(function.address)(*arguments)
    return [scalar for cell in cells for scalar in cell.tolist()]
