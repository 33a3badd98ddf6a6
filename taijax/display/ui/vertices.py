"""The vertices, indices and colours that a canvas and a scene are given."""

from __future__ import annotations

from typing import Any

import numpy as np

from taijax.display.arguments import Array, number, numbers, triple, vectors
from taijax.errors import TaichiValueError

GREY = (0.5, 0.5, 0.5)


def positions(data: Any, name: str) -> Array:
    return vectors(data, name, 3, 2)


def padded(array: Array, length: int, value: float) -> Array:
    """Doubles, with `value` in the columns that `array` lacks."""
    result = np.full((len(array), length), value, float)
    result[:, : array.shape[1]] = array
    return result


def for_each(array: Array, name: str, count: int) -> Array:
    """Like Taichi, this lets there be more values than vertices."""
    if len(array) < count:
        raise TaichiValueError(f"{name} has {len(array)} values, for {count} vertices")
    return array[:count]


def colors(color: Any, per_vertex_color: Any, count: int) -> Array:
    """RGB or RGBA: a row for each vertex, or one for all."""
    if per_vertex_color is None:
        return np.array([triple(color, "color")])
    return for_each(vectors(per_vertex_color, "per_vertex_color", 3, 4), "per_vertex_color", count)


def radii(radius: Any, per_vertex_radius: Any, count: int) -> Array:
    if per_vertex_radius is None:
        return np.array([number(radius, "radius")])
    return for_each(numbers(per_vertex_radius, "per_vertex_radius", float).ravel(), "per_vertex_radius", count)


def part(offset: Any, count: Any, name: str) -> slice:
    """What reaches past the end is cut off."""
    start, length = number(offset, f"{name}_offset"), 2**31 if count is None else number(count, f"{name}_count")
    if not (0 <= start <= 2**31 and 0 <= length <= 2**31):
        raise TaichiValueError(f"{name}_offset and {name}_count must be from 0 to 2**31, not {offset} and {count}")
    return slice(int(start), int(start + length))


def corners(
    indices: Any, each: int, count: int, of_vertices: slice = slice(0, None), of_indices: slice = slice(None)
) -> Array:
    """A row of `each` vertex numbers for every line or triangle. Indices count from the first of `of_vertices`.

    A row that names a vertex which does not exist is left out, since Taichi draws on in that case too.
    """
    if indices is None:
        chosen = np.arange(count)[of_vertices]
    else:
        chosen = numbers(indices, "indices", np.int64).ravel()[of_indices] + of_vertices.start
    rows = chosen[: len(chosen) // each * each].reshape(-1, each)
    if rows.size and not 0 <= rows.min() <= rows.max() < count:
        rows = rows[((rows >= 0) & (rows < count)).all(axis=1)]
    return rows
