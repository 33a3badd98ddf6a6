"""Textures, beyond what `conformance/cases/textures.py` asks of any implementation."""

import dataclasses
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from support import load, start

import taijax as ti
from taijax.cli import main

Format, vec4 = ti.Format, ti.math.vec4
COLOURS = [fmt for fmt in Format if fmt.name[0] in "rb"]
Sampled, Reds = ti.types.texture(2), ti.types.rw_texture(2, fmt=Format.r32f)


def texture_of(fmt, texels):
    texture = ti.Texture(fmt, texels.shape[:2])
    texture.from_numpy(texels)
    return texture


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@ti.kernel
def sample(source: Sampled, points: ti.types.ndarray(ti.math.vec2), found: ti.types.ndarray(vec4)):
    for k in points:
        found[k] = source.sample_lod(points[k], 0.0)


@ti.kernel
def shift(source: Sampled, target: Reds):
    for x, y in target:
        target.store([x, y], source.fetch([x + 1, y - 1], 0))


def test_the_manual():
    (code,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/textures.md").read_text(), re.S)
    assert load("ti.init(backend='numpy')\n" + code)["ramp"].shape == (4, 4)


def test_what_is_loaded_from_any_format_is_stored_unchanged():
    start("numpy")

    for fmt in COLOURS:

        @ti.kernel
        def copy(source: ti.types.rw_texture(1, fmt=fmt), target: ti.types.rw_texture(1, fmt=fmt)):
            for x in source:
                target.store(x, source.load(x))

        source, target = ti.Texture(fmt, 256), ti.Texture(fmt, 256)
        blank = source.to_numpy()
        source.from_numpy((np.indices(blank.shape).sum(0) * 251).astype(blank.dtype))
        copy(source, target)
        np.testing.assert_array_equal(target.to_numpy(), source.to_numpy(), str(fmt))
    assert len(COLOURS) == 40


def test_reads_over_the_edge_are_zeros(form):
    values = noise(5, 9).astype(np.float32)
    shift(texture_of(Format.r32f, values), target := ti.Texture(Format.r32f, (5, 9)))
    np.testing.assert_array_equal(target.to_numpy(), np.pad(values[1:, :-1], [(0, 1), (1, 0)]))


def test_affine_access_is_no_gather():
    start("jax")
    source, target = ti.Texture(Format.rgba8, (256, 256)), ti.Texture(Format.r32f, (256, 256))
    assert "lane by lane" not in shift.explain(source, target)
    assert "lane by lane" in sample.explain(source, ti.ndarray(ti.math.vec2, 999), ti.ndarray(vec4, 999))


def test_sampling_is_a_sum_of_repeating_tents(engine):
    texels, points = noise(3, 5, 4), np.random.default_rng(1).uniform(-2, 3, (40, 2)).astype(np.float32)
    sample(texture_of(Format.rgba8, texels), points, found := np.zeros((40, 4), np.float32))

    def tents(u, n):
        distance = (u[:, None].astype(float) * n - 0.5 - np.arange(n)) % n
        return np.maximum(0, 1 - np.minimum(distance, n - distance))

    wanted = np.einsum("kx,ky,xyc->kc", tents(points[:, 0], 3), tents(points[:, 1], 5), texels / 255)
    np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_any_position_samples_inside(engine):
    points = np.array([[np.nan, np.inf], [-np.inf, 3e38], [-1e-30, -3e38]], np.float32)
    sample(texture_of(Format.r32f, np.full((3, 2), 7)), points, found := np.zeros((3, 4), np.float32))
    assert found.tolist() == [[7, 0, 0, 1]] * 3


@pytest.mark.parametrize("fmt", [Format.rgba8srgb, Format.r32u])
def test_values_are_f32_whatever_the_defaults(fmt):
    start("ref", default_fp=ti.f64, default_ip=ti.i64)

    @ti.kernel
    def run(target: ti.types.rw_texture(1, fmt=fmt), source: ti.types.texture(1)) -> float:
        target.store(0, [1, 1, 1, 1])
        ti.static_assert(target.load(0).dtype == source.sample_lod(0.5, 0).dtype == ti.f32)
        return source.sample_lod(0.5, 0).r

    texture = ti.Texture(fmt, 1)
    assert run(texture, texture) == pytest.approx(1, abs=1e-6)


def test_real_funcs_argpacks_and_dataclasses(engine):
    pack = ti.types.argpack(source=Sampled)
    holder = dataclasses.make_dataclass("Holder", [("target", Reds)])

    @ti.real_func
    def total(source: Sampled, count: int) -> float:
        if count == 0:
            return 0.0
        return source.fetch([0, count - 1], 0).r + total(source, count - 1)

    @ti.kernel
    def run(given: pack, held: holder, absent: Sampled | None):
        ti.static_assert(absent is None)
        for x, y in held.target:
            held.target.store([x, y], vec4(total(given.source, y + 1)))

    target = ti.Texture(Format.r32f, (1, 3))
    run(pack(source=texture_of(Format.r8u, np.array([[1, 2, 4]]))), holder(target), None)
    assert target.to_numpy().tolist() == [[1, 3, 7]]


@pytest.mark.parametrize("shape", [(2, 3), (3, 2)])
def test_bytes_go_there_and_back(shape):
    start("numpy")
    texture, given, back = ti.Texture(Format.bgra8, (2, 3)), ti.Vector.field(4, ti.u8, shape), ti.ndarray(ti.u32, shape)
    given.from_numpy(values := noise(*shape, 4))
    texture.from_field(given)
    texture.to_ndarray(back)
    np.testing.assert_array_equal(texture.to_numpy(), values.reshape(3, 2, 4).transpose(1, 0, 2)[..., [2, 1, 0, 3]])
    assert back.to_numpy().tobytes() == values.tobytes()


def test_larger_elements_give_their_first_bytes():
    start("numpy")
    texture, pairs = ti.Texture(Format.r32f, 4), ti.Vector.ndarray(2, ti.f32, 4)
    pairs.from_numpy(np.arange(8).reshape(4, 2))
    texture.from_ndarray(pairs)
    assert texture.to_numpy().tolist() == [0, 1, 2, 3]


def test_images_are_turned_as_taichi_turns_them():
    start("numpy")
    picture, texture = Image.fromarray(noise(2, 3, 4)), ti.Texture(Format.rgba8, (3, 2))
    texture.from_image(picture)
    assert texture.to_numpy()[0, 1].tolist() == [*picture.getpixel((2, 1))[:3], 0]
    np.testing.assert_array_equal(texture.to_image(), picture.convert("RGB"))


def test_windows_show_textures():
    start("numpy")
    texels = noise(4, 3, 4)
    gui, window = ti.GUI(res=(4, 3), show_gui=False), ti.ui.Window("", (4, 3), show_window=False)
    gui.set_image(texture_of(Format.bgra8, texels))
    window.get_canvas().set_image(texture_of(Format.r8, texels[..., 0]))
    np.testing.assert_allclose(gui.get_image()[..., :3], texels[..., :3] / 255, atol=1e-6)
    np.testing.assert_allclose(
        window.get_image_buffer_as_numpy()[..., :3], texels[..., :3] / 255 * [1, 0, 0], atol=1e-6
    )


def test_a_tape_reaches_positions_and_texels(engine):
    texture = texture_of(Format.r32f, np.array([[1, 2], [5, 6]]))
    texture.texels.grad = ti.ndarray(ti.f32, (2, 2))
    uv, loss = ti.Vector.field(2, float, (), needs_grad=True), ti.field(float, (), needs_grad=True)
    uv[None] = [0.375, 0.5]

    @ti.kernel
    def look(source: Sampled):
        loss[None] = source.sample_lod(uv[None], 0.0).r + source.fetch([1, 1], 0).r

    with ti.ad.Tape(loss):
        look(texture)
    assert uv.grad[None].to_list() == [8, 2]
    assert texture.texels.grad.to_numpy().tolist() == [[0.375, 0.375], [0.125, 1.125]]


def test_jax_differentiates_through_textures():
    start("jax")
    field, source, target = ti.field(ti.f32, (2, 2)), ti.Texture(Format.r32f, (2, 2)), ti.Texture(Format.r32f, (2, 2))

    @ti.functional
    def energy(values):
        field.from_jax(values)
        source.from_field(field)
        shift(source, target)
        target.to_field(field)
        return (field.to_jax() ** 2).sum()

    value, slopes = jax.jit(jax.value_and_grad(energy))(np.array([[1, 2], [3, 4]], np.float32))
    assert (value, slopes.tolist()) == (4, [[0, 4], [0, 0]])


SCRIPT = """
ti.init()
@ti.kernel
def paint(target: ti.types.rw_texture(1, fmt=ti.Format.rgba8srgb), source: ti.types.texture(1)):
    for x in target:
        target.store({index}, source.sample_lod(x / 7, 0.0) + x / 9)
source = ti.Texture(ti.Format.r8, 4)
source.texels[1] = 77
paint(ti.Texture(ti.Format.rgba8srgb, 8), source)
"""


def test_check_finds_a_race(script, command):
    status, printed = command("check", script(SCRIPT.format(index="x // 2")))
    assert (status, "[par.race]" in printed, "target.store(x // 2" in printed) == (1, True, True)


def test_diff_replays_a_launch(script, capsys):
    assert main(["diff", str(script(SCRIPT.format(index="x + 1"))), "--against", "numpy"]) == 0
    assert "paint" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda _: ti.Texture(Format.depth16, (2, 2)), "cannot have Format.depth16"),
        (lambda _: ti.Texture("rgba8", (2, 2)), "is a ti.Format"),
        (lambda _: ti.Texture(Format.r8, (2, 0)), "must be positive"),
        (lambda _: ti.types.texture(4), "1, 2 or 3 dimensions, not 4"),
        (lambda _: ti.types.rw_texture(2), "needs a format"),
        (lambda t: shift(t, t), "'target': a texture of Format.r32f is needed here, not of Format.rgba8"),
        (lambda t: shift(ti.Texture(Format.r8, 2), t), "'source': a texture of 2 dimensions is needed here, not 1"),
        (lambda t: t.load([0, 0]), "takes the texture as an argument"),
        (lambda t: t.from_numpy(np.ones((2, 2, 4))), "keeps u8, so it cannot be copied from float64"),
        (lambda t: t.from_field(ti.Vector.field(4, ti.f32, (2, 2))), "bytes cannot stand for"),
        (lambda t: t.from_field(ti.field(ti.u8, (2, 2))), "bytes cannot stand for u8"),
        (lambda t: t.to_field(ti.field(ti.u64, (2, 2))), "bytes cannot stand for u64"),
        (lambda t: t.from_field(ti.field(ti.u32, 4)), r"shape \(4,\) does not fit"),
        (lambda t: t.from_ndarray(np.ones((2, 2))), "a field or an ndarray"),
        (lambda t: t.from_image(Image.new("RGB", (3, 2))), r"size \(3, 2\) does not fit"),
        (lambda t: t.from_image("logo.png"), "takes a PIL image"),
        (lambda _: ti.Texture(Format.r8, (2, 2)).to_image(), "needs a texture of Format.rgba8"),
        (lambda _: ti.GUI(res=2, show_gui=False).set_image(ti.Texture(Format.rg8, 2)), "a width and a height"),
    ],
)
def test_mistakes_in_python_are_named(mistake, cause):
    start("numpy")
    with pytest.raises((ti.TaichiRuntimeError, ti.TaichiCompilationError), match=cause):
        mistake(ti.Texture(Format.rgba8, (2, 2)))


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("source.load([0, 0])", r"has .shape, .fetch\(\) and .sample_lod\(\), but no .load"),
        ("target[0, 0] = 1", r"cannot be indexed; use .load\(\) and .store\(\)"),
        ("target.load(0)", "takes 2 coordinates, not i32"),
        ("target.store([0, 0], 1.0)", "4 channels"),
        ("source.fetch([0, 0], [0, 0])", "level of detail is a scalar"),
        ("clear(source)", "'reds' of clear: a kernel's ti.types.rw_texture argument is needed"),
        ("texture.fetch([0, 0], 0)", "takes the texture as an argument"),
    ],
)
def test_mistakes_in_kernels_are_named(statement, cause):
    start("numpy")
    texture = ti.Texture(Format.r32f, (2, 2))
    code = "@ti.func\ndef clear(reds: Reds): pass\n@ti.kernel\ndef run(source: Sampled, target: Reds): "
    with pytest.raises(ti.TaichiCompilationError, match=cause):
        load(f"{code}{statement}\n", Reds=Reds, Sampled=Sampled, texture=texture)["run"](texture, texture)
