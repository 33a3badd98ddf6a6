"""What the file formats share: paths, arrays, and libraries that only some users install."""

from __future__ import annotations

import importlib
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taijax.errors import TaichiRuntimeError

StrPath = str | os.PathLike[str]


def as_array(data: Any) -> NDArray[Any]:
    return np.asarray(data.to_numpy() if hasattr(data, "to_numpy") else data)


def optional(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise TaichiRuntimeError(f"cannot import {module}: install taijax with its `{extra}` extra") from None
