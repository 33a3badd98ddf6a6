"""What `ti.GUI` draws."""

import matplotlib
import numpy as np
import pytest

import taijax as ti
from taijax.display import frame

RED, GREEN, BLUE = 0xFF0000, 0x00FF00, 0x0000FF
SIZE = (40, 20)
WILD = [np.nan, np.inf, -np.inf, 1e30, -1e300]


@pytest.fixture
def gui():
    ti.init(backend="numpy")
    return ti.GUI("test", SIZE, show_gui=False)


def colors(gui):
    return ti.rgb_to_hex(np.moveaxis(gui.get_image(), 2, 0) + 0.5 / 255)


def extent(mask):
    xs, ys = np.nonzero(mask)
    return xs.min(), xs.max(), ys.min(), ys.max()


def test_a_frame_starts_from_the_background(gui):
    gui.clear(RED)
    assert (colors(gui) == RED).all()
    gui.background_color = 0x112F41
    gui.show()
    assert (colors(gui) == 0x112F41).all()
    assert (gui.frame, gui.get_image().shape, gui.get_image().dtype) == (1, (*SIZE, 4), np.float32)


@pytest.mark.parametrize(
    ("pixel", "dtype", "color"),
    [
        (0.2, np.float64, 0x333333),
        ([0x33], np.uint8, 0x333333),
        ([1, 0.25], np.float16, 0xFF3F00),
        ([0, 0xFFFF, 0x3333], np.uint16, 0x00FF33),
        ([2, -1, 0.2, 0], np.float32, 0xFF0033),
    ],
)
def test_an_image_of_any_kind_is_saved_the_right_way_up(gui, tmp_path, pixel, dtype, color):
    image = np.zeros(SIZE + np.shape(pixel), dtype)
    image[35, 1] = pixel
    gui.circle((0.5, 0.5), radius=5)
    gui.set_image(image)
    gui.show(tmp_path / "a.png")
    saved = ti.tools.imread(tmp_path / "a.png").astype(int) @ [1 << 16, 1 << 8, 1]
    assert (saved[35, 1], np.count_nonzero(saved)) == (color, 1)


def test_what_is_drawn_does_not_follow_later_changes(gui):
    image, centres = ti.Vector.field(3, float, SIZE, offset=(-5, 3)), np.float32([[0.5, 0.5]])
    image.fill([0, 0, 1])
    gui.set_image(image)
    gui.circles(centres, 3, RED)
    image.fill(0)
    centres[:] = 0
    assert (colors(gui)[20, 10], colors(gui)[0, 0]) == (RED, BLUE)


def test_drawing_on_an_image_leaves_the_array_alone(gui):
    image = np.zeros((*SIZE, 3), np.float32)
    gui.set_image(image)
    gui.circle((0.5, 0.5), radius=3)
    assert colors(gui).any() and not image.any()


def test_a_fast_gui_keeps_its_image_but_not_its_shapes():
    gui = ti.GUI(res=4, show_gui=False, fast_gui=True)
    gui.set_image(np.ones((4, 4, 3), np.float32))
    gui.circle((0.5, 0.5), RED, 2)
    assert colors(gui)[2, 2] == RED
    gui.show()
    assert (colors(gui) == 0xFFFFFF).all()


def test_a_circle_fades_over_its_last_pixel(gui):
    gui.circles(np.array([[0.26, 0.9]]), radius=4.5)
    x, y = np.indices(SIZE)
    np.testing.assert_allclose(gui.get_image()[..., 0], np.clip(4.5 - np.hypot(x - 10.4, y - 18), 0, 1), atol=1e-5)


@pytest.mark.parametrize("end", [(33, 17), (5, 2), (30, 8), (5, 8), (-900, 400)])
def test_a_line_is_all_that_is_near_its_segment(gui, end):
    gui.line((5 / 40, 8 / 20), np.divide(end, SIZE), radius=2)
    offsets, run = np.moveaxis(np.indices(SIZE), 0, 2) + 0.5 - (5, 8), np.subtract(end, (5, 8))
    nearest = np.clip(offsets @ run / (run @ run or 1), 0, 1)[..., None] * run
    expected = np.clip(2 - np.linalg.norm(offsets - nearest, axis=2), 0, 1)
    np.testing.assert_allclose(gui.get_image()[..., 0], expected, atol=1e-5)


@pytest.mark.parametrize("turn", [1, -1])
def test_a_triangle_covers_the_centres_inside_it(gui, turn):
    gui.triangle(*[(0, 0), (1, 0), (0, 1)][::turn], RED)
    x, y = np.indices(SIZE) + 0.5
    assert (colors(gui) == RED * (x / 40 + y / 20 < 1)).all()


def test_shapes_in_arrays_are_the_same_as_one_by_one(gui):
    random = np.random.default_rng(0)
    (a, b, c), radii, tints = (
        random.random((3, 200, 2), np.float32),
        random.random(200) * 2,
        random.integers(RED, size=200),
    )
    for many, one in [
        (lambda: gui.circles(a, radii, tints), lambda n: gui.circle(a[n], tints[n], radii[n])),
        (lambda: gui.lines(a, b, radii, tints), lambda n: gui.line(a[n], b[n], radii[n], tints[n])),
        (lambda: gui.triangles(a, b, c, tints), lambda n: gui.triangle(a[n], b[n], ti.Vector(c[n]), tints[n])),
    ]:
        many()
        together = gui.get_image()
        gui.clear()
        for n in range(200):
            one(n)
        assert (gui.get_image() == together).all()
        gui.clear()


def test_later_shapes_cover_earlier_ones_of_any_kind(gui):
    gui.circle((0.5, 0.5), RED, 9)
    gui.circles([[0.5, 0.5]], 6, GREEN)
    gui.circle((0.5, 0.5), BLUE, 3)
    assert colors(gui)[20:28:3, 10].tolist() == [BLUE, GREEN, RED]


def test_a_palette_is_indexed_by_a_field(gui):
    material = ti.field(int, 2)
    material[0] = 2
    gui.circles(np.array([[0.25, 0.5], [0.75, 0.5]]), 2, palette=[RED, GREEN, BLUE], palette_indices=material)
    assert colors(gui)[[10, 30], 10].tolist() == [BLUE, RED]


def test_a_rect_is_hollow(gui):
    gui.rect((0.25, 0.75), (0.75, 0.25))
    assert extent(colors(gui)) == (9, 30, 4, 15) and not colors(gui)[11:29, 6:14].any()


def test_an_arrow_has_barbs_behind_its_head(gui):
    gui.arrow((0.25, 0.5), (0.5, 0), tip_scale=0.5, angle=30)
    drawn = colors(gui)
    assert extent(drawn[:20]) == (9, 19, 9, 10) and extent(drawn) == (9, 30, 7, 12)


def test_fields_of_points_and_arrows_are_indexed_by_x_first(gui):
    cell = np.zeros((4, 2))
    cell[3, 0] = 1
    gui.point_field(2 * cell)
    assert extent(colors(gui)) == (34, 36, 4, 6)
    gui.clear()
    gui.arrow_field(cell[..., None] * (0, 0.5), radius=cell.ravel(), tip_scale=0)
    assert extent(colors(gui)) == (34, 35, 4, 15)


def test_the_longest_arrow_of_a_vector_field_is_a_tenth_of_the_window(gui):
    gui.vector_field(np.full((2, 2, 2), (700, 0)), arrow_spacing=2)
    assert extent(colors(gui))[:2] == (0, 4)


def test_a_contour_runs_through_the_colour_map(gui):
    gui.contour(np.array([[5.0, 5], [9, 9]]), normalize=True)
    expected = matplotlib.colormaps["plasma"](np.linspace(0, 1, 40))
    np.testing.assert_allclose(gui.get_image()[:, 7], expected, atol=0.02)


def test_text_hangs_from_its_position_and_is_cut_at_the_edge(gui):
    gui.text("H" * 10**6, (0.25, 0.9), 15, GREEN)
    left, right, bottom, top = extent(colors(gui))
    assert 12 <= left <= 14 and right >= 37 and 5 <= bottom <= 7 and 14 <= top <= 16
    assert not (colors(gui) & ~GREEN).any()


@pytest.mark.parametrize("wild", WILD)
def test_wild_positions_draw_nothing_outside_their_shapes(gui, wild):
    gui.circle((wild, 0.5))
    gui.circles(np.full((3, 2), wild))
    gui.circles(np.empty((0, 2)))
    gui.line((wild, wild), (wild, 2))
    gui.arrow((wild, 9), (0, 1))
    gui.triangle((wild, 2), (0, 3), (1, 3))
    gui.text("a\n\0b", (wild, 0.5))
    gui.text("a", (0.5, 0.5), wild)
    assert not colors(gui).any()


def test_a_huge_circle_covers_the_window(gui):
    gui.circle((0.5, 0.5), RED, 1e30)
    assert (colors(gui) == RED).all()


def test_a_frame_that_is_never_shown_is_painted_before_it_grows_large(gui, monkeypatch):
    monkeypatch.setattr(frame, "_MOST_BYTES", 2000)
    for x in range(40):
        gui.circles([[x / 40, 0.5]], color=x + 1)
    assert len(gui._frame._steps) < 5
    assert colors(gui)[:, 10].tolist() == list(range(1, 41))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gui: ti.GUI(res=(0, 5)), "size must be one or two numbers from 1"),
        (lambda gui: ti.GUI(res=10**9), "size must be one or two numbers from 1"),
        (lambda gui: gui.set_image(np.zeros((20, 40))), r"size \(20, 40\) does not fit a window of size \(40, 20\)"),
        (lambda gui: gui.set_image(np.zeros(SIZE, int)), "floats or unsigned integers, not int64"),
        (lambda gui: gui.set_image(np.zeros((*SIZE, 5))), "up to 4 channels"),
        (lambda gui: gui.set_image(None), "must hold real numbers, not None"),
        (lambda gui: gui.circles(np.zeros((4, 3))), r"pos must have shape \(n, 2\), not \(4, 3\)"),
        (lambda gui: gui.circles([[0, 0], [0]]), "rows of equal length"),
        (lambda gui: gui.circles(np.zeros((4, 2)), np.ones(3)), r"radius must be a number or have shape \(4,\)"),
        (lambda gui: gui.circles([[0, 0]], palette=[RED]), "needs palette_indices"),
        (lambda gui: gui.circles([[0, 0]], palette=[RED], palette_indices=[1]), "must be from 0 to 0"),
        (lambda gui: gui.lines(np.zeros((4, 2)), np.zeros((3, 2))), r"end must have shape \(4, 2\)"),
        (lambda gui: gui.circle(0.5), "pos must be a pair of numbers"),
        (lambda gui: gui.circle((0, 0), color=(1, 0, 0)), "a colour must be an integer"),
        (lambda gui: gui.vector_field(np.zeros((2, 2, 2)), 0), "arrow_spacing must be a positive integer"),
        (lambda gui: gui.contour(np.zeros(3)), r"must have shape \(width, height\)"),
        (lambda gui: gui.show("no/such/folder.png"), "cannot write the image"),
        (lambda gui: gui.get_key_event(), "would wait for ever"),
    ],
)
def test_a_mistake_is_named(gui, call, message):
    with pytest.raises(ti.TaichiRuntimeError, match=message):
        call(gui)
