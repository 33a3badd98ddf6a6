"""Running a script for some frames, and recording them."""

import os
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import pytest
from PIL import Image, ImageSequence

import taijax as ti
from taijax import scripts

SCRIPT = """
import os, signal, sys
import taijax as ti
gui = ti.GUI("main", (33, 18))
for level in range(10, 60, 10):
    gui.clear(level << 16)
    gui.show()
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(sys, "path", [*sys.path])
    ti.init(backend="numpy")

    def run(source, frames=99, record="out.gif"):
        Path("script.py").write_text(source)
        scripts.run("script.py", [], frames, Path(record))

    return run


def reds(file):
    with Image.open(file) as gif:
        assert gif.size == (33, 18)
        return [frame.convert("RGB").getpixel((0, 0))[0] for frame in ImageSequence.Iterator(gif)]


@pytest.mark.parametrize("frames", [1, 3])
def test_a_gif_has_each_frame_up_to_the_last(run, frames):
    run(SCRIPT, frames)
    assert reds("out.gif") == [10, 20, 30][:frames]
    assert sorted(os.listdir()) == ["out.gif", "script.py"]


def test_an_mp4(run):
    run(SCRIPT, record="a 100%.MP4")
    assert imageio_ffmpeg.count_frames_and_secs("a 100%.MP4")[0] == 5


def test_other_windows_and_a_change_of_folder_do_not_disturb_it(run, tmp_path):
    run(SCRIPT + "    ti.ui.Window('other', (33, 18)).show()\nos.mkdir('inner')\nos.chdir('inner')")
    assert reds(tmp_path / "out.gif") == [10, 20, 30, 40, 50]


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("1 / 0", ZeroDivisionError),
        ("sys.exit()", SystemExit),
        ("raise KeyboardInterrupt", KeyboardInterrupt),
        ("signal.raise_signal(signal.SIGTERM)", SystemExit),
    ],
)
def test_the_frames_so_far_are_saved(run, ending, error):
    with pytest.raises(error):
        run(SCRIPT + f"    if level == 20: {ending}")
    assert reds("out.gif") == [10, 20]


@pytest.mark.parametrize(
    ("record", "message"),
    [("a.avi", r"must end in \.gif or \.mp4"), ("no/a.gif", "in the folder no: No such"), ("b.gif", "is a folder")],
)
def test_a_bad_file_is_refused_before_the_script_starts(run, record, message):
    os.mkdir("b.gif")
    with pytest.raises(ValueError, match=message):
        run("1 / 0", record=record)


def test_a_missing_library_is_named_before_the_script_starts(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(RuntimeError, match="`pictures` extra"):
        run("1 / 0")


@pytest.mark.parametrize(
    ("source", "message"),
    [("", "called no window's show"), ("raise SystemExit", "called no window's show"), ("1 / 0", "by zero")],
)
def test_a_script_that_shows_nothing_is_told_so_unless_it_failed(run, source, message):
    with pytest.raises((RuntimeError, ZeroDivisionError), match=message):
        run(source.replace("raise SystemExit", "raise SystemExit"))
    assert not Path("out.gif").exists()


def test_a_failed_save_spares_the_old_file(run, monkeypatch):
    def run_out_of_room(_, target):
        Path(target).write_text("half")
        raise OSError("No space left on device")

    Path("out.mp4").write_text("old")
    monkeypatch.setattr("shutil.copyfile", run_out_of_room)
    with pytest.raises(RuntimeError, match="No space left"):
        run(SCRIPT, record="out.mp4")
    assert (Path("out.mp4").read_text(), sorted(os.listdir())) == ("old", ["out.mp4", "script.py"])


def test_frames_that_nobody_sees_load_no_library():
    source = SCRIPT + "print({'numba', 'pygame', 'PIL', 'matplotlib'} & set(sys.modules))"
    environment = {name: x for name, x in os.environ.items() if not name.endswith(("DISPLAY", "VIDEODRIVER"))}
    done = subprocess.run([sys.executable, "-c", source], env=environment, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr.count("there is no display")) == ("set()\n", 1)
