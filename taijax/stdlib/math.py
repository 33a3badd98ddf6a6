"""`ti.math`: vector types and functions in the manner of GLSL."""

from math import e, inf, nan, pi
from typing import Any

from taijax.frontend.functions import PyFunc
from taijax.frontend.intrinsics import (
    acos,
    asin,
    atan2,
    ceil,
    clz,
    cos,
    exp,
    floor,
    log,
    max,
    min,
    popcnt,
    pow,
    round,
    select,
    sin,
    sqrt,
    tan,
    tanh,
)
from taijax.frontend.matrix import Matrix, cast
from taijax.stdlib.bits import ffs, fns
from taijax.types.compound import DefaultTensorType

vec2, vec3, vec4 = (DefaultTensorType((n,), "real") for n in (2, 3, 4))
ivec2, ivec3, ivec4 = (DefaultTensorType((n,), "integer") for n in (2, 3, 4))
uvec2, uvec3, uvec4 = (DefaultTensorType((n,), "unsigned") for n in (2, 3, 4))
mat2, mat3, mat4 = (DefaultTensorType((n, n), "real") for n in (2, 3, 4))

# Each component by itself


@PyFunc
def mix(x: Any, y: Any, a: Any) -> Any:
    """`x` where `a` is 0, `y` where it is 1, and linear between."""
    return x * (1.0 - a) + y * a


@PyFunc
def clamp(x: Any, xmin: Any, xmax: Any) -> Any:
    return min(xmax, max(xmin, x))


@PyFunc
def step(edge: Any, x: Any) -> Any:
    return cast(x >= edge, float)


@PyFunc
def smoothstep(edge0: Any, edge1: Any, x: Any) -> Any:
    along = clamp((x - edge0) / (edge1 - edge0), 0.0, 1.0)
    return along * along * (3.0 - 2.0 * along)


@PyFunc
def fract(x: Any) -> Any:
    return x - floor(x)


@PyFunc
def mod(x: Any, y: Any) -> Any:
    """Like `x % y`, but a float even for integers."""
    return (x * 1.0) % y


@PyFunc
def sign(x: Any) -> Any:
    return cast(x > 0, float) - cast(x < 0, float)


@PyFunc
def log2(x: Any) -> Any:
    return log(x) / log(2.0)


@PyFunc
def degrees(x: Any) -> Any:
    return x * (180 / pi)


@PyFunc
def radians(x: Any) -> Any:
    return x * (pi / 180)


@PyFunc
def isnan(x: Any) -> Any:
    return x != x


@PyFunc
def isinf(x: Any) -> Any:
    return abs(x) == inf


# Vectors and matrices


def dot(x: Any, y: Any) -> Any:
    return x.dot(y)


def cross(x: Any, y: Any) -> Any:
    return x.cross(y)


def length(x: Any) -> Any:
    return x.norm()


def distance(x: Any, y: Any) -> Any:
    return (x - y).norm()


def normalize(v: Any) -> Any:
    return v / v.norm()


def determinant(m: Any) -> Any:
    return m.determinant()


def inverse(mat: Any) -> Any:
    return mat.inverse()


def eye(n: int) -> Any:
    return Matrix.identity(float, n)


def reflect(x: Any, n: Any) -> Any:
    """Mirror `x` in the plane whose unit normal is `n`."""
    return x - 2.0 * x.dot(n) * n


@PyFunc
def refract(x: Any, n: Any, eta: Any) -> Any:
    """Bend the unit vector `x` by Snell's law, or give zero if it is totally reflected."""
    incoming = x.dot(n)
    outgoing_squared = 1.0 - eta * eta * (1.0 - incoming * incoming)
    bent = eta * x - (eta * incoming + sqrt(max(outgoing_squared, 0.0))) * n
    return select(outgoing_squared < 0, 0.0, bent)


# Transformations


def vdir(ang: Any) -> Any:
    return vec2(cos(ang), sin(ang))


def rotation2d(ang: Any) -> Any:
    c, s = vdir(ang)
    return mat2(c, -s, s, c)


def _homogeneous(linear: Any, shift: tuple[Any, ...] = (0, 0, 0)) -> Any:
    return mat4([[*row, by] for row, by in zip(linear, shift)], 0, 0, 0, 1)


def translate(dx: Any, dy: Any, dz: Any) -> Any:
    return _homogeneous(eye(3), (dx, dy, dz))


def scale(sx: Any, sy: Any, sz: Any) -> Any:
    return _homogeneous([[sx, 0, 0], [0, sy, 0], [0, 0, sz]])


def rot_by_axis(axis: Any, ang: Any) -> Any:
    """Rodrigues' rotation, as a matrix for row vectors."""
    unit, (c, s) = normalize(axis), vdir(ang)
    x, y, z = s * unit
    return _homogeneous(((1 - c) * unit).outer_product(unit) + mat3(c, z, -y, -z, c, x, y, -x, c))


def rot_yaw_pitch_roll(yaw: Any, pitch: Any, roll: Any) -> Any:
    """Roll about z, pitch about x and then yaw about y, as a matrix for row vectors."""
    return rot_by_axis(vec3(0, 0, 1), roll) @ rot_by_axis(vec3(1, 0, 0), pitch) @ rot_by_axis(vec3(0, 1, 0), yaw)


def rotation3d(ang_x: Any, ang_y: Any, ang_z: Any) -> Any:
    return rot_yaw_pitch_roll(yaw=ang_z, pitch=ang_x, roll=ang_y)


# Complex numbers, as vectors of a real and an imaginary part


def cconj(z: Any) -> Any:
    return vec2(z.x, -z.y)


def cmul(z1: Any, z2: Any) -> Any:
    return vec2(z1.x * z2.x - z1.y * z2.y, z1.x * z2.y + z1.y * z2.x)


def cinv(z: Any) -> Any:
    return cconj(z) / z.norm_sqr()


def cdiv(z1: Any, z2: Any) -> Any:
    return cmul(z1, cconj(z2)) / z2.norm_sqr()


def cexp(z: Any) -> Any:
    return exp(z.x) * vdir(z.y)


def clog(z: Any) -> Any:
    return vec2(0.5 * log(z.norm_sqr()), atan2(z.y, z.x))


def cpow(z: Any, n: Any) -> Any:
    """`z` to a real power. Zero gives zero."""
    return select(z.any(), pow(z.norm_sqr(), n / 2) * vdir(n * atan2(z.y, z.x)), 0.0)


def csqrt(z: Any) -> Any:
    return sqrt(z.norm()) * vdir(0.5 * atan2(z.y, z.x))


# fmt: off
__all__ = [
    "acos", "asin", "atan2", "cconj", "cdiv", "ceil", "cexp", "cinv", "clamp", "clog", "clz", "cmul", "cos", "cpow",
    "cross", "csqrt", "degrees", "determinant", "distance", "dot", "e", "exp", "eye", "ffs", "floor", "fns",
    "fract", "inf", "inverse", "isinf", "isnan", "ivec2", "ivec3", "ivec4", "length", "log", "log2", "mat2", "mat3",
    "mat4", "max", "min", "mix", "mod", "nan", "normalize", "pi", "popcnt", "pow", "radians", "reflect", "refract",
    "rot_by_axis", "rot_yaw_pitch_roll", "rotation2d", "rotation3d", "round", "scale", "sign", "sin", "smoothstep",
    "sqrt", "step", "tan", "tanh", "translate", "uvec2", "uvec3", "uvec4", "vdir", "vec2", "vec3", "vec4",
]
