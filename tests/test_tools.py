"""`ti.tools`: each kind of file is read back by something other than its writer."""

import os
import re
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData

import taijax as ti
from taijax.errors import TaichiValueError


@pytest.fixture(autouse=True)
def _in_a_fresh_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


# Images


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_images_round_trip(channels):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 3, channels), np.uint8)
    ti.tools.imwrite(pixels, Path("a.png"))
    np.testing.assert_array_equal(ti.tools.imread(Path("a.png")), pixels, strict=True)


def test_images_have_their_origin_at_the_bottom_left():
    ti.init(backend="ref")
    field = ti.field(float, (3, 2))
    field[2, 0] = 7
    ti.tools.imwrite(field, "a.png")
    with Image.open("a.png") as image:
        assert np.asarray(image).tolist() == [[0, 0, 0], [0, 0, 255]]
    assert ti.tools.imresize(field, 6, 2)[:, 0].tolist() == [0, 0, 0, 0, 7, 7]


@pytest.mark.parametrize("name", ["a.bmp", "a.jpg"])
@pytest.mark.parametrize("channels", [1, 4])
def test_bmp_and_jpeg_files_have_three_channels(name, channels):
    ti.tools.imwrite(np.full((4, 2, channels), 128, np.uint8), name)
    np.testing.assert_array_equal(ti.tools.imread(name), np.full((4, 2, 3), 128))


@pytest.mark.parametrize(
    ("name", "mode", "colour", "options", "expected"),
    [  # The expectations are Taichi's.
        ("a.bmp", "L", 9, {}, [9, 9, 9]),
        ("a.png", "1", 1, {}, [255]),
        ("a.png", "I;16", 0x12FF, {}, [0x12]),
        ("a.png", "RGB", (1, 2, 3), {"transparency": (1, 2, 3)}, [1, 2, 3, 0]),
    ],
)
def test_images_from_other_programs(name, mode, colour, options, expected):
    Image.new(mode, (1, 1), colour).save(name, **options)
    assert ti.tools.imread(name).tolist() == [[expected]]


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.uint64])
def test_wide_integers_are_scaled_and_white_stays_white(dtype):
    white = np.iinfo(dtype).max
    ti.tools.imwrite(np.array([[0, white // 256, white // 256 * 200, white]], dtype), "a.png")
    assert ti.tools.imread("a.png").ravel().tolist() == [0, 1, 200, 255]


def test_resizing_picks_the_pixels_that_taichi_does():
    assert ti.tools.imresize(np.arange(91 * 81).reshape(91, 81), 49, 147).sum() == 26040952


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ti.tools.imread("absent.png"), "cannot read the image absent.png"),
        (lambda: ti.tools.imwrite(np.zeros((2, 2)), "a.what"), "cannot write the image a.what"),
        (lambda: ti.tools.imwrite(np.zeros((2, 2), np.int32), "a.png"), "not 1 of int32"),
        (lambda: ti.tools.imwrite(np.zeros((0, 2)), "a.png"), r"not shape \(0, 2\)"),
        (lambda: ti.tools.imresize(np.zeros((2, 2)), 2.5), "cannot have size"),
    ],
)
def test_bad_images_are_named(call, message):
    with pytest.raises(ti.TaichiRuntimeError, match=message):
        call()


# PLY

X = np.arange(4.0)
EXPORTS = pytest.mark.parametrize("export", ["export", "export_ascii"])


def points(**options):
    writer = ti.tools.PLYWriter(4, **options)
    writer.add_vertex_pos(X, X + 10, X + 20)
    return writer


def test_binary_ply_has_taichis_layout():
    writer = points(num_faces=1)
    writer.add_vertex_channel("flag", "uchar", X)
    writer.add_faces([3, 1, 2])
    writer.add_face_channel("area", "double", [0.5])
    writer.export(Path("a.ply"))
    header = (
        f"ply\nformat binary_{sys.byteorder}_endian 1.0\ncomment created by PLYWriter\nelement vertex 4\n"
        "property float x\nproperty float y\nproperty float z\nproperty uchar flag\n"
        "element face 1\nproperty list uchar int vertex_indices\nproperty double area\nend_header\n"
    )
    vertices = b"".join(struct.pack("=fffB", n, n + 10, n + 20, n) for n in range(4))
    assert Path("a.ply").read_bytes() == header.encode() + vertices + struct.pack("=Biiid", 3, 3, 1, 2, 0.5)


@EXPORTS
@pytest.mark.parametrize("colours", ["rgba", "color and alpha"])
def test_named_channels_and_quads(export, colours):
    writer = points(num_faces=2, face_type="quad")
    writer.add_vertex_normal(X + 30, X + 40, X + 50)
    writer.add_vertex_vel(X + 60, X + 70, X + 80)
    if colours == "rgba":
        writer.add_vertex_rgba(X + 90, X + 100, X + 110, X + 120)
    else:
        writer.add_vertex_color(X + 90, X + 100, X + 110)
        writer.add_vertex_alpha(X + 120)
    writer.add_vertex_id()
    writer.add_vertex_piece(X + 5)
    writer.add_faces(np.array([0, 1, 2, 3, 3, 2, 1, 0.0]))
    writer.add_face_id()
    writer.add_face_piece([7, 8])
    getattr(writer, export)("a.ply")
    vertices, faces = (element.data for element in PlyData.read("a.ply", mmap=False))
    floats = ["x", "y", "z", "nx", "ny", "nz", "vx", "vy", "vz", "red", "green", "blue", "Alpha"]
    assert vertices.dtype == [*((name, "f4") for name in floats), ("id", "i4"), ("piece", "i4")]
    assert vertices.tolist() == [(*range(n, 130, 10), n, n + 5) for n in range(4)]
    assert faces.dtype.names == ("vertex_indices", "id", "piece")
    assert [(list(corners), *rest) for corners, *rest in faces] == [([0, 1, 2, 3], 0, 7), ([3, 2, 1, 0], 1, 8)]


@EXPORTS
def test_every_type_keeps_its_extreme_values(export):
    names = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
    channels = {name: np.array([np.iinfo(code).min, np.iinfo(code).max, 0, 1], code) for code, name in names.items()}
    for code, name in ("f4", "float"), ("f8", "double"):
        channels[name] = np.array([np.finfo(code).max, np.finfo(code).eps + 1, np.nan, -np.inf], code)
    writer = points()
    for name, values in channels.items():
        writer.add_vertex_channel(f"a_{name}", name, values)
    getattr(writer, export)("a.ply")
    vertices = PlyData.read("a.ply", mmap=False)["vertex"]
    for name, values in channels.items():
        np.testing.assert_array_equal(vertices[f"a_{name}"], values, strict=True)


def test_long_ascii_files_lose_no_row_and_no_digit():
    positions = np.random.default_rng(0).normal(size=(3, 20_000)).astype(np.float32)
    writer = ti.tools.PLYWriter(20_000)
    writer.add_vertex_pos(*positions)
    writer.export_ascii("a.ply")
    vertices = PlyData.read("a.ply")["vertex"]
    np.testing.assert_array_equal([vertices[axis] for axis in "xyz"], positions)


def test_tables_become_numbered_channels_and_keep_their_shape():
    table, writer = np.arange(8).reshape(1, 8), points()
    writer.add_vertex_channel("uv", "int", table)
    writer.export("a.ply")
    assert PlyData.read("a.ply", mmap=False)["vertex"][["uv_1", "uv_2"]].tolist() == [(0, 1), (2, 3), (4, 5), (6, 7)]
    assert (table.tolist(), writer.num_vertex_channels) == ([list(range(8))], 5)


def test_a_series_is_numbered_and_follows_its_arrays():
    x, writer = np.zeros(1, np.float32), ti.tools.PLYWriter(1)
    writer.add_vertex_pos(x, x, x)
    writer.export_frame(7, Path("a.ply"))
    x += 1
    writer.export_frame_ascii(8, "a")
    files = [PlyData.read(name, mmap=False) for name in ("a_000007.ply", "a_000008.ply")]
    assert [(file.text, file["vertex"]["x"][0]) for file in files] == [(False, 0), (True, 1)]


@EXPORTS
def test_a_comment_of_several_lines_stays_a_comment(export):
    getattr(points(comment="one\nend_header\r\nelement face 3\rfour"), export)("a.ply")
    file = PlyData.read("a.ply", mmap=False)
    assert file.comments == ["one", "end_header", "element face 3", "four"]
    assert file["vertex"]["x"].tolist() == X.tolist()


def test_a_channel_of_unknown_type_is_left_out_with_a_warning():
    writer = points()
    with pytest.warns(UserWarning, match="'mass' is left out: its type 'f32' is not one of char") as caught:
        writer.add_vertex_channel("mass", "f32", X)
    assert (caught[0].filename, writer.vertex_channels) == (__file__, ["x", "y", "z"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.add_vertex_normal(X, X, X[:3]), r"'nz' needs shape \(4,\) or \(4, n\), not \(3,\)"),
        (lambda w: w.add_vertex_channel("a", "int", np.zeros((3, 3))), r"not \(3, 3\)"),
        (lambda w: w.add_vertex_channel("a", "int", [[1], [1, 2]]), "rows of equal length"),
        (lambda w: w.add_vertex_channel("a", "int", list("abcd")), "real numbers"),
        (lambda w: w.add_vertex_channel("x", "int", X), "already a vertex channel named 'x'"),
        (lambda w: w.add_face_channel("vertex_indices", "int", [1]), "already a face channel"),
        (lambda w: w.add_vertex_channel("a b", "int", X), "one word"),
        (lambda w: w.add_vertex_channel("a\n", "int", X), "one word"),
        (lambda w: w.add_vertex_channel("", "int", X), "one word"),
        (lambda w: w.add_faces([0, 1]), "need 3 indices, not 2"),
        (lambda w: w.add_faces([0, 1, 4]), "face 0 has vertex 4, but the vertices are 0 to 3"),
        (lambda w: w.add_faces([0, 1, -1]), "has vertex -1"),
        (lambda w: w.add_faces([0, 1, 2**32]), "has vertex 4294967296"),
        (lambda w: w.add_faces([0, 1, 1.5]), "has vertex 1.5"),
        (lambda w: w.export_frame(0.5, "a"), "must be an integer"),
        (lambda w: ti.tools.PLYWriter(0), "num_vertices must be"),
        (lambda w: ti.tools.PLYWriter(1, -1), "num_faces must be"),
        (lambda w: ti.tools.PLYWriter(1, 1, "hex"), "'tri' or 'quad'"),
    ],
)
def test_bad_ply_input_is_named_and_changes_nothing(call, message):
    writer = points(num_faces=1)
    writer.add_faces([0, 1, 2])
    writer.export("before.ply")
    with pytest.raises(TaichiValueError, match=message):
        call(writer)
    writer.export("after.ply")
    assert Path("after.ply").read_bytes() == Path("before.ply").read_bytes()


@EXPORTS
def test_an_incomplete_mesh_spares_the_existing_file(export):
    Path("a.ply").write_text("precious")
    for writer, message in (ti.tools.PLYWriter(4), "call add_vertex_pos"), (points(num_faces=1), "call add_faces"):
        with pytest.raises(ti.TaichiRuntimeError, match=message):
            getattr(writer, export)("a.ply")
    assert Path("a.ply").read_text() == "precious"


# Video


def greys(count, shape=(32, 16)):
    return [np.full(shape, 20 * n, np.uint8) for n in range(count)]


def decode(path):
    """The frames of a video, as RGB with the top row first."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-i", os.path.abspath(path), "-fps_mode", "passthrough"]
    raw = subprocess.check_output([*command, "-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe", "-"])
    header = re.match(rb"P6\n(\d+) (\d+)\n255\n", raw)
    width, height = map(int, header.groups())
    frames = np.frombuffer(raw, np.uint8).reshape(-1, header.end() + width * height * 3)
    return frames[:, header.end() :].reshape(-1, height, width, 3)


def steps(path):
    """Which of `greys` each frame is."""
    return [round(frame.mean() / 20) for frame in decode(path)]


def manager(directory="out", **options):
    return ti.tools.VideoManager(directory, **{"automatic_build": False} | options)


@pytest.mark.parametrize("shape", [(32, 16), (33, 17)])
def test_videos_have_their_origin_at_the_bottom_left(shape):
    ti.init(backend="ref")
    pixels, field, video = np.zeros((*shape, 3), np.float32), ti.Vector.field(3, float, shape), manager()
    pixels[:16, :8, 0] = pixels[32:] = pixels[:, 16:] = 1
    field.from_numpy(pixels)
    video.write_frames([field, pixels, pixels])
    video.make_video()
    for suffix in ".mp4", ".gif":
        frames = decode(video.get_output_filename(suffix))
        assert frames.shape == (3, 16, 32, 3)
        corners = frames[2, ::15, ::31]
        np.testing.assert_allclose(corners, [[[0, 0, 0], [0, 0, 0]], [[255, 0, 0], [0, 0, 0]]], atol=8)


@pytest.mark.parametrize("name", ["a b", 'it\'s "so"', "100% %03d", "-y", "café", "a:b;$c"])
def test_videos_take_any_path(name):
    video = manager(Path(name), video_filename=f"{name}.avi")
    video.write_frames(greys(3))
    video.make_video()
    assert sorted(os.listdir(name)) == sorted(["frames", f"{name}.gif", f"{name}.mp4"])
    assert (os.listdir(), video.get_frame_directory()) == ([name], os.path.join(name, "frames"))
    for suffix in ".mp4", ".gif":
        os.rename(video.get_output_filename(suffix), f"plain{suffix}")
        assert steps(f"plain{suffix}") == [0, 1, 2]


def test_frames_of_an_earlier_run_stay_out_of_the_video():
    manager().write_frames(greys(6))
    video = manager()
    video.write_frames(greys(1))
    video.make_video()
    assert steps("out/video.mp4") == steps("out/video.gif") == [0]


def test_a_gif_alone_spares_an_existing_mp4():
    video = manager(framerate=10)
    video.write_frames(greys(3))
    Path("out/video.mp4").write_text("precious")
    video.make_video(mp4=False)
    assert (Path("out/video.mp4").read_text(), steps("out/video.gif")) == ("precious", [0, 1, 2])
    with Image.open("out/video.gif") as image:
        assert image.info["duration"] == 100


def test_a_gif_drops_the_frames_that_it_cannot_time():
    video = manager(framerate=200)
    video.write_frames(greys(8))
    video.make_video()
    assert (len(decode("out/video.mp4")), len(decode("out/video.gif"))) == (8, 4)


def test_automatic_builds_come_when_the_frames_double():
    video, lengths = ti.tools.VideoManager("out"), []
    for frame in greys(9):
        video.write_frame(frame)
        lengths.append(len(decode("out/video.mp4")) if Path("out/video.mp4").exists() else 0)
    assert lengths == [0, 0, 0, 4, 4, 4, 4, 8, 8]


@pytest.mark.parametrize(("options", "shape"), [({}, (8, 14)), ({"width": 21, "height": 10}, (10, 20))])
def test_processed_frames_are_scaled_to_one_even_size(options, shape):
    video = manager(post_processor=SimpleNamespace(process=lambda img: img[:15, :9] + 20), **options)
    video.write_frames([*greys(2), np.full((8, 4, 3), 40, np.uint8), *greys(2)])
    video.make_video(gif=False)
    assert (decode("out/video.mp4").shape[1:3], steps("out/video.mp4")) == (shape, [1, 2, 3, 1, 2])
    assert not Path("out/video.gif").exists()


def test_cleaning_removes_only_the_managers_frames_and_starts_again():
    video = manager()
    video.write_frames(greys(3))
    Path("out/frames/mine.png").touch()
    video.clean_frames()
    assert os.listdir("out/frames") == ["mine.png"]
    video.write_frames(greys(5)[3:])
    video.make_video(gif=False)
    assert steps("out/video.mp4") == [3, 4]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("out/frames/000000.png").write_text("junk"), r"ffmpeg could not make .*mp4 \(status .*\n.+"),
        (lambda: Path("out/frames/000001.png").write_text("junk"), "ffmpeg could not make"),
        (lambda: Path("out/frames/000002.png").write_text("junk"), "ffmpeg could not make"),
        (lambda: Path("out/frames/000001.png").unlink(), "No such file.*000001.png"),
    ],
)
def test_a_failure_of_ffmpeg_is_reported_and_spares_the_existing_video(spoil, message):
    video = manager()
    video.write_frames(greys(3))
    Path("out/video.mp4").write_text("precious")
    spoil()
    with pytest.raises(ti.TaichiRuntimeError, match=message):
        video.make_video()
    assert Path("out/video.mp4").read_text() == "precious"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: manager(width=8), "both width and height"),
        (lambda: manager(framerate=0), "must be positive"),
        (lambda: manager().make_video(), "call write_frame first"),
        (lambda: manager().write_frame(np.zeros((1, 8))), "at least 2 by 2"),
        (lambda: ti.tools.video.make_video([]), "at least one frame"),
        (lambda: ti.tools.video.mp4_to_gif("absent.mp4", "a.gif", 24), "absent.mp4"),
    ],
)
def test_bad_video_input_is_named(call, message):
    with pytest.raises(ti.TaichiRuntimeError, match=message):
        call()


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp"])
def test_videos_from_image_files(suffix):
    for n, frame in enumerate(greys(4, (33, 17))):
        ti.tools.imwrite(frame, f"-{n}.{suffix}")
    ti.tools.video.make_video([f"-3.{suffix}", Path(f"-1.{suffix}")])
    assert (steps("video.mp4"), decode("video.mp4").shape[1:3]) == ([3, 1], (16, 32))
    ti.tools.video.make_video(f"-%d.{suffix}", 16, 8, frame_rate=10, output_path="-a.mp4")
    assert (steps("-a.mp4"), decode("-a.mp4").shape[1:3]) == ([0, 1, 2, 3], (8, 16))
    ti.tools.video.mp4_to_gif("-a.mp4", "-a.gif", 5)
    assert steps("-a.gif") == [0, 2]


# VTK


@pytest.mark.parametrize(
    ("shape", "dtype", "stored", "extent"),
    [((2, 3), ti.f16, "Float32", "0 2 0 3 0 1"), ((2, 3, 4), ti.i32, "Int32", "0 2 0 3 0 4")],
)
def test_vtk_grids_have_a_cell_for_each_element(shape, dtype, stored, extent):
    ti.init(backend="ref")
    field, values = ti.field(dtype, shape), np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    field.from_numpy(values)
    ti.tools.write_vtk(field, Path("heat & light"))
    head, _, data = Path("heat & light.vtr").read_bytes().partition(b"<AppendedData")
    piece = ElementTree.fromstring(head + b"</VTKFile>").find("RectilinearGrid/Piece")
    array = piece.find("CellData/DataArray")
    assert (piece.get("Extent"), array.get("Name"), array.get("type")) == (extent, "heat & light", stored)
    # An underscore starts the data, each array follows its 8-byte length, and x varies fastest.
    cells = np.frombuffer(data, stored.lower(), values.size, data.index(b"_") + 1 + int(array.get("offset")) + 8)
    assert cells.tolist() == values.ravel("F").tolist()


def test_vtk_refuses_other_fields():
    ti.init(backend="ref")
    for field in ti.field(float, 4), ti.Vector.field(3, float, (4, 4)):
        with pytest.raises(TaichiValueError, match="2D or 3D field of scalars"):
            ti.tools.write_vtk(field, "a")


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("PIL.Image", "images", lambda: ti.tools.imread("a.png")),
        ("imageio_ffmpeg", "video", lambda: ti.tools.video.make_video(["a.png"])),
        ("pyevtk.hl", "vtk", lambda: ti.tools.write_vtk(np.zeros((2, 2)), "a")),
    ],
)
def test_a_missing_library_names_its_extra(monkeypatch, module, extra, call):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ti.TaichiRuntimeError, match=f"install taijax with its `{extra}` extra"):
        call()
