"""Random numbers that are not uniform."""

from math import tau
from typing import Any

from taijax.errors import TaichiTypeError
from taijax.frontend.intrinsics import cos, log, sqrt
from taijax.frontend.random import random
from taijax.types.compound import resolve_scalar


def randn(dt: object = float) -> Any:
    """A draw from the standard normal distribution, by the Box-Muller transform."""
    dtype = resolve_scalar(dt)
    if not dtype.is_float:
        raise TaichiTypeError(f"ti.randn gives floats, not {dtype}")
    return sqrt(-2 * log(1 - random(dtype))) * cos(dtype(tau) * random(dtype))
