"""Textures and their formats."""

import numpy as np
import taichi as ti

vec4 = ti.types.vector(4, ti.f32)


def rw(fmt, dimensions=1):
    return ti.types.rw_texture(num_dimensions=dimensions, fmt=getattr(ti.Format, fmt), lod=0)


def holding(fmt, values):
    """A texture in which a kernel has stored an array of four channels each."""
    values = np.array(values, np.float32)
    texture = ti.Texture(getattr(ti.Format, fmt), values.shape[:-1])

    @ti.kernel
    def store(target: rw(fmt, values.ndim - 1), given: ti.types.ndarray(dtype=vec4)):
        for at in ti.grouped(given):
            target.store(at, given[at])

    store(texture, values)
    return texture


def reds(values):
    return holding("r32f", np.multiply.outer(values, [1, 0, 0, 0]))


def fetched(texture):
    @ti.kernel
    def fetch(source: ti.types.texture(num_dimensions=texture.num_dims), found: ti.types.ndarray(dtype=vec4)):
        for at in ti.grouped(found):
            found[at] = source.fetch(at, 0)

    fetch(texture, result := np.zeros((*texture.shape, 4), np.float32))
    return result


def sampled(texture, points, lod=0.0):
    position = ti.types.vector(texture.num_dims, ti.f32)

    @ti.kernel
    def sample(
        source: ti.types.texture(num_dimensions=texture.num_dims),
        at: ti.types.ndarray(dtype=position),
        found: ti.types.ndarray(dtype=vec4),
    ):
        for k in found:
            found[k] = source.sample_lod(at[k], lod)

    sample(texture, np.array(points, np.float32), result := np.zeros((len(points), 4), np.float32))
    return result


def near(values, bound=2**-23):
    return {"near": values, "within": bound}


def case_creation():
    """[texture.create, texture.initial] From the rules."""
    found = fetched(ti.Texture(ti.Format.rgba8, (2, 3)))
    yield found.shape, [2, 3, 4]
    yield bool(((found >= 0) & (found <= 1)).all()), True
    yield lambda: ti.Texture(ti.Format.r8, (2, 2, 2, 2)), {"refused": "RuntimeError"}
    yield lambda: ti.Texture(ti.Format.unknown, (2, 2)), {"refused": "RuntimeError"}


def case_arguments_must_match():
    """[texture.argument] From Taichi's tests."""

    @ti.kernel
    def size(texture: rw("r32f", 2)) -> ti.i32:
        return texture.shape[0] * 10 + texture.shape[1]

    yield size(ti.Texture(ti.Format.r32f, (2, 3))), 23
    yield lambda: size(ti.Texture(ti.Format.r32f, (2, 2, 2))), {"refused": "RuntimeError"}
    yield lambda: size(ti.Texture(ti.Format.rgba8, (2, 2))), {"refused": "RuntimeError"}
    yield lambda: size(ti.ndarray(ti.f32, (2, 2))), {"refused": "TypeError"}


def case_passed_to_funcs():
    """[texture.argument, texture.shape] From the rules."""

    @ti.func
    def read(texture: ti.template(), i, j):
        return texture.load(ti.Vector([i, j]))

    @ti.func
    def add(texture: rw("r32f", 2), i, j):
        texture.store(ti.Vector([i, j]), read(texture, i, j) + 10.0 * i + j)

    @ti.kernel
    def run(texture: rw("r32f", 2)):
        for i, j in texture:
            add(texture, i, j)

    run(texture := reds(np.ones((2, 3))))
    yield fetched(texture)[..., 0], [[1, 2, 3], [11, 12, 13]]


def case_operands():
    """[texture.operands] From Taichi's source."""

    @ti.kernel
    def store(texture: rw("r32f", 2), index: ti.template(), value: ti.template()):
        texture.store(ti.Vector(index), ti.Vector(value))

    texture, four = reds([[0]]), (7.0, 0.0, 0.0, 0.0)
    store(texture, (0, 0), four)
    yield fetched(texture), [[[7, 0, 0, 1]]]
    yield lambda: store(texture, (0, 0, 0), four), {"refused": "Error"}
    yield lambda: store(texture, (0.0, 0.0), four), {"refused": "TypeError"}
    yield lambda: store(texture, (0, 0), four[:3]), {"refused": "Error"}


def case_fractions(fmt=("rgba8", "bgra8", "rgba16")):
    """[texture.format, texture.store] From the rules."""
    top = 65535 if fmt == "rgba16" else 255
    given = [[-1, 0.4 / top, 0.6 / top, 2], [np.nan, 100.4 / top, 100.6 / top, np.inf]]
    yield fetched(holding(fmt, given)), near([[0, 0, 1 / top, 1], [0, 100 / top, 101 / top, 1]])


def case_integers(fmt=("rgba8u", "rgba8i", "rgba16u", "rgba16i", "rgba32u", "rgba32i")):
    """[texture.format, texture.store] From the rules."""
    limits = np.iinfo(f"{'uint' if fmt[-1] == 'u' else 'int'}{fmt[4:-1]}")
    found = fetched(holding(fmt, [[7.9, -7.9, np.nan, 127], [1e20, -1e20, np.inf, 0]]))
    highest = float(np.float32(limits.max))
    yield found, [[7, max(-7, limits.min), 0, 127], [highest, limits.min, highest, 0]]


def case_floats():
    """[texture.format, texture.store] From the rules."""
    given = [[-3.5, 1 + 2**-12, 2049.5, 2**-14]]
    yield fetched(holding("rgba32f", given)), given
    yield fetched(holding("rgba16f", given)), [[-3.5, 1, 2050, 2**-14]]


def case_srgb():
    """[texture.srgb] From the rule. A half is kept as 188, and 0.002 as 7."""
    found = fetched(holding("rgba8srgb", [[0.5, 0.002, 1, 0.2], [0, 0, 0, 0]]))
    yield found[0], near([((188 / 255 + 0.055) / 1.055) ** 2.4, 7 / 255 / 12.92, 1, 0.2], 1e-6)
    yield sampled(holding("rgba8srgb", [[0] * 4, [1] * 4]), [[0.5]]), near([[0.5] * 4], 1 / 256)


def case_missing_channels():
    """[texture.channels] From the rule."""
    yield fetched(holding("r16f", [[2, 3, 4, 5]])), [[2, 0, 0, 1]]
    yield fetched(holding("rg8i", [[2, 3, 4, 5]])), [[2, 3, 0, 1]]
    yield sampled(holding("rgb32f", [[2, 3, 4, 5]]), [[0.3]]), [[2, 3, 4, 1]]


def case_outside():
    """[texture.outside] From the rule."""

    @ti.kernel
    def run(texture: rw("r32f", 2)):
        for i, j in ti.ndrange((-2, 4), (-2, 4)):
            at = ti.Vector([i, j])
            texture.store(at, texture.load(at) + 10.0 * i + j)

    run(texture := reds(np.ones((2, 2))))
    yield fetched(texture)[..., 0], [[1, 2], [11, 12]]


def case_sampling_a_line(lod=(0.0, 2.5)):
    """[texture.sample, texture.level] From the rules."""
    points = [[0.125], [0.25], [0.4375], [0], [1], [0.9375], [-0.625], [3.375]]
    yield (
        sampled(reds([0, 1, 0.5, 0.25]), points, lod)[:, 0],
        near([0, 0.5, 0.875, 0.125, 0.125, 0.1875, 1, 1], 1 / 256),
    )


def case_sampling_a_square_and_a_cube():
    """[texture.sample] From the rule. Between the centres, a linear function is found again."""
    square, cube = np.tensordot([0.5, 0.125], np.indices((2, 4)), 1), np.tensordot([4, 2, 1], np.indices((2, 2, 2)), 1)
    yield sampled(reds(square), [[0.5, 0.25], [0.375, 0.75]])[:, 0], near([0.3125, 0.4375], 1 / 256)
    yield sampled(reds(cube / 8), [[0.375, 0.5, 0.75], [0, 0, 0]])[:, 0], near([0.375, 0.4375], 1 / 256)


def case_copies(source=("field", "ndarray")):
    """[texture.copy] From Taichi's source."""

    def copied(fmt, dtype, values):
        values = np.array(values)
        filled, texture = getattr(ti, source)(dtype, values.shape), ti.Texture(fmt, values.shape)
        filled.from_numpy(values.astype(np.float32 if dtype == ti.f32 else np.uint32))
        getattr(texture, f"from_{source}")(filled)
        return fetched(texture)

    yield copied(ti.Format.r32f, ti.f32, [[1, 2], [3, 4]])[..., 0], [[1, 3], [2, 4]]
    yield copied(ti.Format.r32f, ti.f32, [[1, 2, 3], [4, 5, 6]])[..., 0], [[1, 3, 5], [2, 4, 6]]
    yield copied(ti.Format.rgba8, ti.u32, [[0xFF003366]]), near([[[0.4, 0.2, 0, 1]]])
    yield copied(ti.Format.bgra8, ti.u32, [[0xFF003366]]), near([[[0, 0.2, 0.4, 1]]])
