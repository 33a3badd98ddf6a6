"""`taijax run` and headless windows."""

import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

SCRIPT = """import sys
import taichi as ti
from taichi.math import vec2

ti.init(arch=ti.gpu)
x = ti.field(float, ())

@ti.kernel
def step():
    größe = vec2(1, 2)  # été
    for _ in range(1):
        x[None] += größe.y

window = WINDOW
while window.running and not window.get_event(ti.GUI.ESCAPE):
    try:
        step()
        print(x[None], *sys.argv[1:])
        window.show()
    except Exception:
        print("caught")
        raise
"""


def run(tmp_path, source, *options, arguments=()):
    script = tmp_path / "script.py"
    script.write_bytes(source.encode())
    command = [sys.executable, "-m", "taijax", "run", *options, str(script), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("backend", "window"), [("jax", "ti.GUI('a')"), ("numpy", "ti.ui.Window('a', (8, 8))"), ("ref", "ti.GUI('a', 8)")]
)
def test_runs_a_taichi_script_for_some_frames(tmp_path, backend, window):
    done = run(
        tmp_path, SCRIPT.replace("WINDOW", window), "--backend", backend, "--frames", "2", arguments=["--frames"]
    )
    assert (done.returncode, done.stdout) == (0, "2.0 --frames\n4.0 --frames\n")


def test_line_ends_tabs_and_a_bom_change_nothing(tmp_path):
    source = "\ufeff" + SCRIPT.replace("WINDOW", "ti.GUI()").replace("    ", "\t").replace("\n", "\r\n")
    assert run(tmp_path, source, "--backend", "ref", "--frames", "1").stdout == "2.0\n"


def test_a_mistake_shows_only_the_users_code(tmp_path):
    done = run(tmp_path, SCRIPT.replace("WINDOW", "ti.GUI()").replace("größe.y", "size"), "--backend", "ref")
    assert done.returncode == 1
    assert "script.py:12: in step: name 'size' is not defined" in done.stderr
    assert [line for line in done.stderr.splitlines() if line.startswith("  File") and "script.py" not in line] == []


def test_a_fault_that_nothing_read_back_is_still_reported(tmp_path):
    done = run(tmp_path, "import taichi as ti\nx = ti.field(int, 1)\n@ti.kernel\ndef k(i: int):\n    x[i] = 1\nk(1)\n")
    assert (done.returncode, "script.py:5: in k: an index is outside" in done.stderr) == (1, True)


def test_bad_options_are_named(tmp_path):
    done = run(tmp_path, "", "--frames", "0")
    assert (done.returncode, "'0' is not a positive whole number" in done.stderr) == (2, True)


def test_the_demo_writes_a_moving_picture(tmp_path):
    demo = Path(__file__).parents[1] / "examples" / "material_points.py"
    subprocess.run([sys.executable, demo, "--frames", "3", "--output", tmp_path / "demo.gif"], check=True)
    with Image.open(tmp_path / "demo.gif") as image:
        assert image.n_frames == 4


def test_the_readmes_example_prints_what_it_says(tmp_path):
    example = (Path(__file__).parents[1] / "README.md").read_text().split("```python\n")[1].split("```")[0]
    assert run(tmp_path, example).stdout == example.rpartition("# ")[2]


@pytest.mark.parametrize("page", ["language.md", "gradients.md"])
def test_the_examples_in_the_docs_run(tmp_path, page):
    blocks = (Path(__file__).parents[1] / "docs" / page).read_text().split("```python\n")[1:]
    done = run(tmp_path, "import taichi as ti\n" + "".join(block.split("```")[0] for block in blocks))
    assert (len(blocks), done.returncode, done.stderr) == (2, 0, "")
