"""Real windows, on a virtual X server. These need the programs Xvfb and xdotool."""

import contextlib
import os
import subprocess
import sys
import time

import pytest
from PIL import ImageGrab

GUI = """
gui = ti.GUI("subject", (300, 200), background_color=0x112F41)
slider, clicked = gui.slider("size", 0, 100), gui.button("go", "go")
while gui.running:
    for event in gui.get_events(gui.PRESS, gui.WHEEL):
        print(event.key, *event.pos, *event.delta, *event.modifier, round(slider.value))
        gui.running = event.key != gui.ESCAPE
    gui.circle((0.1, 0.9), 0xED553B, 9)
    gui.show()
    if gui.frame == 1:
        print("ready")
"""

WINDOW = """
window, is_on = ti.ui.Window("subject", (300, 200), pos=(0, 0), fps_limit=60), False
while not (window.is_pressed(ti.ui.CTRL) and is_on):
    window.get_canvas().set_background_color((0, is_on, 0))
    with window.get_gui().sub_window("form", 0, 0, 0.5, 0.5) as gui:
        is_on = gui.checkbox("on", is_on)
    window.show()
    if window.frame == 1:
        print("ready")
print(*window.get_cursor_pos(), *[event.key for event in window.get_events(ti.ui.PRESS)])
"""


@pytest.fixture
def display(monkeypatch):
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "640x480x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        monkeypatch.setenv("SDL_VIDEO_X11_WMCLASS", "subject")
        for name in "WAYLAND_DISPLAY", "SDL_VIDEODRIVER":
            monkeypatch.delenv(name, raising=False)
        yield server
        server.terminate()


def xdotool(words):
    subprocess.run(["xdotool", *words.split()], check=True, timeout=20)


def python(source):
    return [sys.executable, "-u", "-c", "import taijax as ti\n" + source]


@contextlib.contextmanager
def program(source):
    """Its window is at the top left of the screen, and has the keyboard."""
    with subprocess.Popen(python(source), stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            xdotool("search --sync --onlyvisible --class subject windowmove 0 0 windowfocus --sync")
            yield process
        finally:
            process.kill()


def turns(pixel, color):
    for _ in range(200):
        if ImageGrab.grab(xdisplay=os.environ["DISPLAY"]).getpixel(pixel) == color:
            return True
        time.sleep(0.05)
    return False


def test_a_gui_is_seen_and_takes_input(display):
    with program(GUI) as process:
        assert turns((30, 20), (0xED, 0x55, 0x3B)) and turns((30, 180), (0x11, 0x2F, 0x41))
        xdotool("mousemove 200 20 click 1 mousemove 150 59 click 1 mousemove 75 149 click 4 key shift+a Left Escape")
        assert process.communicate(timeout=60)[0].splitlines() == [
            "LMB 0.6666666666666666 0.895 0 0 50",
            "LMB 0.5 0.7 0 0 50",
            "go 0.5 0.7 0 0 50",
            "Wheel 0.25 0.25 0 120 50",
            "Shift_L 0.25 0.25 0 0 50",
            "a 0.25 0.25 0 0 Shift 50",
            "Left 0.25 0.25 0 0 50",
            "Escape 0.25 0.25 0 0 50",
        ]
        assert process.returncode == 0


def test_a_window_answers_a_click_on_a_widget(display):
    with program(WINDOW) as process:
        xdotool("mousemove 15 39 click 1")
        assert turns((250, 150), (0, 255, 0))
        xdotool("keydown ctrl")
        assert process.communicate(timeout=60)[0] == "0.05 0.8 LMB Control\n"


def test_a_program_with_a_window_can_be_terminated(display):
    with program(GUI) as process:
        process.terminate()
        assert process.wait(timeout=60) < 0


def test_a_display_that_has_gone_is_a_warning(display):
    display.terminate()
    display.wait()
    done = subprocess.run(python("ti.GUI().show()"), capture_output=True, text=True, timeout=60)
    assert (done.returncode, "windows are not shown" in done.stderr) == (0, True)
