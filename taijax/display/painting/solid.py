"""Triangles and spheres, with depth and light.

Points on the screen are homogeneous: (x / w, y / w) is in pixels, and z / w is the depth, from 1 at the camera's near
plane to 0 at its far one. A triangle is filled without dividing its corners by w (Olano and Greer, "Triangle scan
conversion using 2D homogeneous coordinates"), so one that reaches behind the camera needs no clipping.

Colours are RGBA, and one may serve all vertices. A row of `lights` is a position and a colour.
"""

from __future__ import annotations

import math

import numpy as np

from taijax.display.arguments import Array
from taijax.display.painting.native import native

Triple = tuple[float, float, float]


@native
def _dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@native
def _edge(a: Triple, b: Triple, sign: float) -> Triple:
    """The line through two points, as the coefficients of x, y and 1."""
    return sign * (a[1] * b[2] - a[2] * b[1]), sign * (a[2] * b[0] - a[0] * b[2]), sign * (a[0] * b[1] - a[1] * b[0])


@native
def _centres(low: float, high: float, size: int) -> tuple[int, int]:
    """The range of the pixels whose centres are in [low, high), so that neighbours share none. NaN gives none."""
    if low < high and high > 0 and low < size:
        return math.ceil(max(low, 0.0) - 0.5), math.ceil(min(high, size) - 0.5)
    return 0, 0


@native
def _mix(values: Array, corners: tuple[int, int, int], weights: Triple) -> Triple:
    u, v, w = corners
    return (
        _dot(weights, (values[u, 0], values[v, 0], values[w, 0])),
        _dot(weights, (values[u, 1], values[v, 1], values[w, 1])),
        _dot(weights, (values[u, 2], values[v, 2], values[w, 2])),
    )


@native
def _light(point: Triple, normal: Triple, ambient: Triple, lights: Array, two_sided: bool) -> Triple:
    red, green, blue = ambient
    for n in range(len(lights)):
        ray = lights[n, 0] - point[0], lights[n, 1] - point[1], lights[n, 2] - point[2]
        cosine = _dot(ray, normal) / math.sqrt(_dot(ray, ray) * _dot(normal, normal))
        cosine = abs(cosine) if two_sided else cosine
        if cosine > 0:
            red, green, blue = red + cosine * lights[n, 3], green + cosine * lights[n, 4], blue + cosine * lights[n, 5]
    return red, green, blue


@native
def _blend(pixels: Array, i: int, j: int, color: Triple, light: Triple, alpha: float) -> None:
    alpha = min(alpha, 1.0) if alpha > 0 else 0.0
    for k in range(3):
        level = color[k] * light[k]
        pixels[i, j, k] = pixels[i, j, k] * (1 - alpha) + (min(level, 1.0) if level > 0 else 0.0) * alpha


@native
def _column(
    edges: tuple[Triple, Triple, Triple], margins: Triple, x: float, low: float, high: float
) -> tuple[float, float]:
    """The part of [low, high) that is on the inner side of all three edges at `x`."""
    for k in range(3):
        offset, slope = edges[k][0] * x + edges[k][2] + margins[k], edges[k][1]
        if slope > 0:
            low = max(low, -offset / slope)
        elif slope < 0:
            high = min(high, -offset / slope)
        elif offset < 0:
            high = low
    return low, high


@native
def _bounds(a: Triple, b: Triple, c: Triple, axis: int, margin: float) -> tuple[float, float]:
    if min(a[2], b[2], c[2]) <= 0:
        return -math.inf, math.inf
    p, q, r = a[axis] / a[2], b[axis] / b[2], c[axis] / c[2]
    return min(p, q, r) - margin, max(p, q, r) + margin


@native
def triangles(
    pixels: Array,
    depths: Array,
    points: Array,
    faces: Array,
    colors: Array,
    surface: tuple[Array, Array],
    ambient: Triple,
    lights: Array,
    two_sided: bool,
    wireframe: bool,
) -> None:
    """`points` has the vertices of each instance. `surface` has their positions and normals, if there are lights.

    With empty `depths`, each triangle covers the ones before it.
    """
    (width, height, _), (positions, normals) = pixels.shape, surface
    margin, last_color = 0.5 if wireframe else 0.0, len(colors) - 1
    for n in range(len(points) * len(faces)):
        instance, face = divmod(n, len(faces))
        corners = u, v, w = faces[face, 0], faces[face, 1], faces[face, 2]
        a = points[instance, u, 0], points[instance, u, 1], points[instance, u, 3]
        b = points[instance, v, 0], points[instance, v, 1], points[instance, v, 3]
        c = points[instance, w, 0], points[instance, w, 1], points[instance, w, 3]
        zs, ws = (points[instance, u, 2], points[instance, v, 2], points[instance, w, 2]), (a[2], b[2], c[2])
        volume = _dot(a, _edge(b, c, 1.0))
        if volume == 0 or not math.isfinite(volume) or max(ws) <= 0:
            continue
        sign = math.copysign(1.0, volume)
        edges = e, f, g = _edge(b, c, sign), _edge(c, a, sign), _edge(a, b, sign)
        margins = (
            margin * max(abs(e[0]), abs(e[1])),
            margin * max(abs(f[0]), abs(f[1])),
            margin * max(abs(g[0]), abs(g[1])),
        )
        tints = min(u, last_color), min(v, last_color), min(w, last_color)
        alphas = colors[tints[0], 3], colors[tints[1], 3], colors[tints[2], 3]
        (start, stop), (floor, ceiling) = _bounds(a, b, c, 0, margin), _bounds(a, b, c, 1, margin)
        left, right = _centres(start, stop, width)
        for i in range(left, right):
            low, high = _column(edges, margins, i + 0.5, floor, ceiling)
            bottom, top = _centres(low, high, height)
            for j in range(bottom, top):
                at = i + 0.5, j + 0.5, 1.0
                p, q, r = max(_dot(e, at), 0.0), max(_dot(f, at), 0.0), max(_dot(g, at), 0.0)
                if wireframe and p > margins[0] and q > margins[1] and r > margins[2]:
                    continue
                if len(depths):
                    depth = np.float32(_dot((p, q, r), zs) / _dot((p, q, r), ws))
                    if not depths[i, j] <= depth <= 1:
                        continue
                    depths[i, j] = depth
                scale = 1 / (p + q + r)
                by, light = (p * scale, q * scale, r * scale), ambient
                if len(lights):
                    light = _light(_mix(positions, corners, by), _mix(normals, corners, by), ambient, lights, two_sided)
                _blend(pixels, i, j, _mix(colors, tints, by), light, _dot(by, alphas))


@native
def spheres(
    pixels: Array,
    depths: Array,
    centres: Array,
    radii: Array,
    colors: Array,
    lens: Array,
    zoom: float,
    ambient: Triple,
    lights: Array,
) -> None:
    """Shaded discs that face the camera, in whose space `centres` and `lights` are. `lens` maps that to the screen."""
    width, height, _ = pixels.shape
    for n in range(len(centres)):
        centre = centres[n, 0], centres[n, 1], centres[n, 2]
        radius, tint = radii[min(n, len(radii) - 1)], min(n, len(colors) - 1)
        z, w = lens[2, 2] * centre[2] + lens[2, 3], lens[3, 2] * centre[2] + lens[3, 3]
        if not 0 <= z <= w:
            continue
        x = (_dot((lens[0, 0], lens[0, 1], lens[0, 2]), centre) + lens[0, 3]) / w
        y = (_dot((lens[1, 0], lens[1, 1], lens[1, 2]), centre) + lens[1, 3]) / w
        size = radius * zoom / math.sqrt(_dot(centre, centre))
        (left, right), (bottom, top) = _centres(x - size, x + size, width), _centres(y - size, y + size, height)
        for i in range(left, right):
            for j in range(bottom, top):
                dx, dy = (i + 0.5 - x) / size, (j + 0.5 - y) / size
                if dx * dx + dy * dy >= 1:
                    continue
                dz = math.sqrt(1 - dx * dx - dy * dy)
                depth = np.float32(min((z + lens[2, 2] * dz * radius) / (w + lens[3, 2] * dz * radius), 1.0))
                if depth >= depths[i, j]:
                    depths[i, j] = depth
                    point = centre[0] + dx * radius, centre[1] + dy * radius, centre[2] + dz * radius
                    light = _light(point, (dx, dy, dz), ambient, lights, False)
                    _blend(pixels, i, j, (colors[tint, 0], colors[tint, 1], colors[tint, 2]), light, colors[tint, 3])
