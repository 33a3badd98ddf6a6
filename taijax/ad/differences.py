"""Finite differences, as a judge of derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable

from taijax.errors import TaichiAssertionError


class GradientMismatch(TaichiAssertionError):
    """Two ways to take a derivative disagree."""


def nearest_slope(function: Callable[[float], float], claimed: float, allowed: float) -> float:
    """The central difference at zero that comes nearest to a claim.

    No one step suits every function, so it tries ever shorter ones until one is within what is `allowed`.
    """
    nearest = math.nan
    for step in (2.0**-k for k in range(4, 28, 2)):
        slope = (function(step) - function(-step)) / (2 * step)
        if math.isnan(nearest) or abs(slope - claimed) < abs(nearest - claimed):
            nearest = slope
        if abs(nearest - claimed) <= allowed:
            break
    return nearest
