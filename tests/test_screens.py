"""Input and widgets, on SDL's dummy driver; notebooks; and running with no screen."""

import io
import sys
from types import SimpleNamespace

import numpy as np
import pygame
import pytest
from IPython.core.events import EventManager, available_events
from PIL import Image

import taijax as ti
from taijax.display import screens


class User:
    """Posts SDL's events to a window. Pixels count from its top left."""

    def __init__(self, window):
        self.window, self.sdl = window, window._screen._window
        window.fps_limit = None

    def post(self, kind, **details):
        pygame.event.post(pygame.Event(kind, window=self.sdl, **details))

    def press(self, *keys):
        for key in keys:
            self.post(pygame.KEYDOWN, key=key)

    def drag(self, start, end=None):
        self.post(pygame.MOUSEBUTTONDOWN, pos=start, button=1)
        self.post(pygame.MOUSEMOTION, pos=end or start)
        self.post(pygame.MOUSEBUTTONUP, pos=end or start, button=1)


@pytest.fixture(autouse=True)
def dummy_driver(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    ti.init(backend="numpy")


@pytest.fixture
def gui():
    with ti.GUI("test", (300, 200)) as gui:
        yield gui


@pytest.fixture
def window():
    with ti.ui.Window("test", (200, 200)) as window:
        yield window


def test_the_window_shows_the_frame(gui):
    gui.circle((0.1, 0.9), 0x123456, 5)
    gui.show()
    surface = User(gui).sdl.get_surface()
    assert (surface.get_at((30, 20))[:3], surface.get_at((30, 180))[:3]) == ((0x12, 0x34, 0x56), (0, 0, 0))


def test_events_have_taichis_names(gui):
    user = User(gui)
    user.press(pygame.K_LSHIFT, pygame.K_a, pygame.K_SPACE, pygame.K_ESCAPE, pygame.K_F1)
    user.post(pygame.MOUSEBUTTONDOWN, pos=(75, 49), button=3)
    user.post(pygame.MOUSEWHEEL, x=0, y=-1)
    gui.show()
    events = list(gui.get_events())
    assert [event.key for event in events] == ["Shift_L", "a", gui.SPACE, gui.ESCAPE, "F1", gui.RMB, gui.WHEEL]
    assert events[-1] == gui.Event(gui.MOTION, gui.WHEEL, (0.25, 0.75), (0, -120), [gui.SHIFT])
    assert gui.get_cursor_pos() == (0.25, 0.75)
    assert gui.is_pressed(gui.CTRL, gui.SHIFT) and not gui.is_pressed(gui.LMB)


@pytest.mark.parametrize(
    ("wanted", "keys"), [([ti.GUI.PRESS], "ab"), (["a"], "aa"), ([(ti.GUI.RELEASE, "a"), "b"], "ab"), (["c"], "")]
)
def test_a_filter_drops_other_events(gui, wanted, keys):
    user = User(gui)
    user.press(pygame.K_a)
    user.post(pygame.KEYUP, key=pygame.K_a)
    user.press(pygame.K_b)
    gui.show()
    assert "".join(gui.event.key for _ in iter(lambda: gui.get_event(*wanted), False)) == keys
    assert (gui.has_key_event(), gui.is_pressed("a"), gui.is_pressed("b")) == (False, False, True)


def test_closing_stops_one_window_and_then_a_program_that_ignores_it(gui, window):
    User(gui).post(pygame.WINDOWCLOSE)
    window.show()
    gui.show()
    assert gui.get_event(gui.EXIT) and (gui.running, window.running) == (False, True)
    with pytest.raises(RuntimeError, match="the window was closed"):
        for _ in range(10):
            gui.show()


def test_a_picture_waits_for_escape(gui):
    User(gui).press(pygame.K_a, pygame.K_ESCAPE, pygame.K_b)
    gui.show_until_closed()
    assert gui.get_key_event().key == "b"


def test_frames_keep_to_the_limit(gui, monkeypatch):
    naps = []
    monkeypatch.setattr("taijax.display.base_window.time", SimpleNamespace(perf_counter=lambda: 7, sleep=naps.append))
    gui.fps_limit = 4
    for _ in range(3):
        gui.show()
    assert naps == [0, 0.25, 0.5]


def test_the_widgets_of_a_gui(gui):
    slider, label, clicked, user = gui.slider("a", 10, 20), gui.label("b"), gui.button("c"), User(gui)
    user.drag((120, 20), (200, 20))
    user.drag((150, 80))
    gui.show()
    assert (slider.value, gui.get_event(clicked), gui.get_event(clicked)) == (15, True, False)
    gui.show()  # The button under the cursor darkens.
    before = pygame.surfarray.array3d(user.sdl.get_surface())
    label.value = 7
    gui.show()
    _, rows, _ = np.nonzero(pygame.surfarray.array3d(user.sdl.get_surface()) != before)
    assert 40 <= rows.min() < rows.max() < 60


def test_a_window_keeps_the_events_that_were_not_asked_for(window):
    user = User(window)
    user.press(pygame.K_LCTRL, pygame.K_LCTRL, pygame.K_CAPSLOCK)
    user.drag((0, 0))
    assert [event.key for event in window.get_events(ti.ui.RELEASE)] == [ti.ui.LMB]
    assert window.get_event(ti.ui.PRESS) and window.event.key == ti.ui.CTRL
    assert [event.key for event in window.get_events()] == [ti.ui.CAPSLOCK, ti.ui.LMB]
    assert window.is_pressed(ti.ui.CTRL) and not window.is_pressed(ti.ui.LMB) and not window.get_event()


def test_a_camera_follows_the_user(window, monkeypatch):
    ticks = iter(range(9))
    monkeypatch.setattr("taijax.display.ui.camera.time", SimpleNamespace(perf_counter=lambda: next(ticks) / 60))
    camera, user = ti.ui.Camera(), User(window)
    camera.track_user_inputs(window)
    user.press(pygame.K_w, pygame.K_d)
    user.post(pygame.MOUSEMOTION, pos=(150, 99))
    window.show()
    camera.track_user_inputs(window, movement_speed=2, yaw_speed=2 * np.pi)
    np.testing.assert_allclose([[*camera.curr_position], [*camera.curr_lookat]], [[-2, 0, 2], [-3, 0, 2]], atol=1e-6)


def form(window, height=1.0):
    """Its rows are 23 pixels apart, and the first is at 36."""
    window.show()
    with window.get_gui().sub_window("form", 0, 0, 1, height) as gui:
        return [
            gui.button("go"),
            gui.checkbox("on", False),
            gui.slider_int("n", 1, 0, 10),
            gui.slider_float("x", 0.5, -1, 1),
            gui.color_edit_3("tint", (0, 0, 0)),
        ]


UNTOUCHED = [False, False, 1, 0.5, (0, 0, 0)]


@pytest.mark.parametrize(
    ("start", "end", "row", "value"),
    [
        ((15, 36), None, 0, True),
        ((15, 36), (150, 36), 0, False),
        ((15, 59), None, 1, True),
        ((73, 82), None, 2, 5),
        ((73, 105), (0, 0), 3, -1),
        ((60, 128), (199, 128), 4, (0, 1, 0)),
    ],
)
def test_a_widget_answers_the_mouse_once(window, start, end, row, value):
    form(window)
    User(window).drag(start, end)
    assert form(window) == [*UNTOUCHED[:row], value, *UNTOUCHED[row + 1 :]]
    assert form(window) == UNTOUCHED


def test_a_sub_window_moves_scrolls_and_folds(window):
    user = User(window)

    def is_ticked_at(pixel):
        user.drag(pixel)
        return form(window, height=0.25)[1]

    form(window, height=0.25)
    user.drag((100, 5), (100, 105))
    form(window, height=0.25)
    assert not is_ticked_at((15, 159))  # It is below the edge.
    user.post(pygame.MOUSEMOTION, pos=(100, 130))
    user.post(pygame.MOUSEWHEEL, x=0, y=-1)
    assert is_ticked_at((15, 136))
    assert not is_ticked_at((5, 105)) and not is_ticked_at((15, 136))
    assert not window.get_image_buffer_as_numpy()[:, :80, :3].any()


def test_a_cell_has_one_picture_which_ends_as_its_last_frame(monkeypatch):
    shell, outputs = SimpleNamespace(kernel=None), []
    shell.events = EventManager(shell, available_events)

    def display(image, display_id):
        outputs.append([image])
        return SimpleNamespace(update=outputs[-1].append)

    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    monkeypatch.setattr("IPython.display.display", display)
    monkeypatch.setattr("taijax.display.screens.notebook.time", SimpleNamespace(perf_counter=lambda: 0))
    gui = ti.GUI(res=4)
    for cell in [1, 2, 3], [4]:
        for color in cell:
            gui.clear(color)
            gui.show()
        shell.events.trigger("post_execute")
    assert [[Image.open(io.BytesIO(x.data)).getpixel((0, 0))[2] for x in sent] for sent in outputs] == [[1, 3], [4]]


@pytest.mark.parametrize("missing", ["numba", "PIL", "pygame"])
def test_without_the_extra_a_program_runs_on_with_one_warning(monkeypatch, capsys, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.delitem(sys.modules, "taijax.display.screens.desktop", raising=False)
    screens.warn_once.cache_clear()
    gui = ti.GUI()
    for _ in range(3):
        gui.circles(np.zeros((5, 2)))
        gui.show()
    assert (gui.running, gui.get_event(), capsys.readouterr().err.count("`pictures` extra")) == (True, False, 1)


def test_without_the_extra_a_picture_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(ti.TaichiRuntimeError, match="install taijax with its `pictures` extra"):
        ti.GUI(show_gui=False).get_image()
