"""What the canvas and the scene of a `ti.ui.Window` draw."""

import numpy as np
import pytest

import taijax as ti

RED, GREEN, BLUE, WHITE = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)
SQUARE = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], np.float32)
FACES = np.array([0, 1, 2, 0, 2, 3])


@pytest.fixture
def window():
    ti.init(backend="numpy")
    return ti.ui.Window("test", (40, 40), show_window=False)


@pytest.fixture
def canvas(window):
    return window.get_canvas()


@pytest.fixture
def scene(window):
    """In full light. At z = 0 a unit is 10 pixels, and the origin is in the middle."""
    scene, camera = window.get_scene(), ti.ui.Camera()
    camera.position(0, 0, 2)
    camera.lookat(0, 0, 0)
    camera.fov(90)
    scene.set_camera(camera)
    camera.position(9, 9, 9)  # The scene has its own copy.
    scene.ambient_light(WHITE)
    return scene


def picture(window):
    window.get_canvas().scene(window.get_scene())
    return window.get_image_buffer_as_numpy()[..., :3]


def extent(image):
    xs, ys = np.nonzero(image.any(axis=2))
    return xs.min(), xs.max(), ys.min(), ys.max()


def test_the_background_lasts_and_lies_under_what_came_before(window, canvas):
    canvas.circles([[0.5, 0.5]], 0.1, RED)
    canvas.set_background_color(BLUE)
    assert picture(window)[[20, 0], 20].tolist() == [[*RED], [*BLUE]]
    assert (picture(window) == BLUE).all()


def test_saving_leaves_the_frame_of_a_visible_window(tmp_path, monkeypatch):
    monkeypatch.setattr("taijax.display.audience.audience.frames_left", 9)
    window = ti.ui.Window("test", (4, 2))
    window.get_canvas().set_image(np.full((4, 2), 0.5))
    window.save_image(tmp_path / "a.png")
    assert (ti.tools.imread(tmp_path / "a.png") == 128).all() and picture(window).all()
    window.show()
    assert not picture(window).any()


def test_an_image_is_stretched_smoothly(window, canvas):
    canvas.set_image(np.array([[0], [255]], np.uint8))
    np.testing.assert_allclose(picture(window)[:, 3, 0], np.clip((np.arange(40) - 9.5) / 20, 0, 1), atol=1 / 255)


def test_a_contour_takes_a_colour_map(window, canvas):
    canvas.contour(np.array([[3.0], [4]]), "gray", normalize=True)
    assert picture(window)[[0, 39], 0, 0].tolist() == [0, 1]


def test_circles_have_their_own_colours_and_radii_in_heights():
    ti.init(backend="numpy")
    window, centres = ti.ui.Window("test", (40, 20), show_window=False), ti.Vector.ndarray(2, float, 2)
    centres.from_numpy(np.float32([[0.25, 0.5], [0.75, 0.5]]))
    window.get_canvas().circles(centres, 1, per_vertex_color=[RED, GREEN], per_vertex_radius=[0.1, 0.3])
    image, (x, y) = picture(window), np.indices((40, 20)) + 0.5
    assert (image[..., 0] == (np.hypot(x - 10, y - 10) < 2)).all()
    assert (image[..., 1] == (np.hypot(x - 30, y - 10) < 6)).all()


def test_triangles_blend_the_colours_of_their_corners(window, canvas):
    canvas.triangles([[0, 0], [1, 0], [1, 1], [0, 1]], indices=FACES, per_vertex_color=(SQUARE + 1) / 2)
    np.testing.assert_allclose(
        picture(window)[..., :2], (np.moveaxis(np.indices((40, 40)), 0, 2) + 0.5) / 40, atol=0.003
    )


def test_lines_have_square_ends_and_bad_indices_are_left_out(window, canvas):
    canvas.lines([[0.25, 0.5], [0, 0], [0.75, 0.5]], 0.1, indices=[[0, 2], [1, 3], [-1, 1]], color=WHITE)
    image = picture(window)
    assert extent(image) == (10, 29, 18, 21) and image[10:30, 18:22].all()


def test_a_vector_field_starts_from_the_corners(window, canvas):
    directions = np.zeros((3, 3, 2))
    directions[2, 2] = -7, 0
    canvas.vector_field(directions, arrow_spacing=2, scale=0.5, width=0.05, color=WHITE)
    assert extent(picture(window)) == (20, 39, 37, 39)


def test_a_mesh_is_seen_in_perspective_and_its_triangles_do_not_overlap(window, scene):
    scene.mesh(SQUARE, FACES, per_vertex_color=[(1, 1, 1, 0.4)] * 4)
    image = picture(window)
    assert extent(image) == (10, 29, 10, 29) and np.allclose(image[10:30, 10:30], 0.4)


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearest_thing_is_seen(window, scene, order):
    for draw in [
        lambda: scene.mesh(SQUARE, FACES, color=RED),
        lambda: scene.particles([[0, 0, -0.3]], 0.5, GREEN),
        lambda: scene.lines([[-9, 0, -1], [9, 0, -1]], 2, color=BLUE),
    ][::order]:
        draw()
    assert picture(window)[[20, 24, 35], 20].tolist() == [[*GREEN], [*RED], [*BLUE]]


@pytest.mark.parametrize(("side", "two_sided", "is_lit"), [(1, False, True), (-1, False, False), (-1, True, True)])
def test_light_falls_by_the_cosine(window, scene, side, two_sided, is_lit):
    scene.ambient_light((0.2, 0.2, 0.2))
    scene.point_light((0, 0, side), (0.5, 0, 0))
    scene.mesh(SQUARE, FACES, color=WHITE, two_sided=two_sided)
    x, y = (np.indices((20, 20)) - 9.5) / 10
    np.testing.assert_allclose(
        picture(window)[10:30, 10:30, 0], 0.2 + is_lit * 0.5 / np.sqrt(x * x + y * y + 1), atol=0.003
    )


def test_given_normals_are_used_and_point_lights_last_one_frame(window, scene):
    scene.ambient_light((0, 0, 0))
    scene.point_light((1e6, 0, 0), WHITE)
    for level in 0.6, 0:
        scene.mesh(SQUARE, FACES, normals=[(3, 0, 4)] * 4, color=WHITE)
        assert picture(window)[20, 20, 0] == pytest.approx(level)


def test_a_particle_is_a_lit_ball(window, scene):
    scene.ambient_light((0, 0, 0))
    scene.point_light((0, 1e6, 0), WHITE)
    scene.particles([[9, 9, 0], [0, 0, 0], [1, 1, 0]], 0, WHITE, None, [0, 1, 1], index_offset=1, index_count=1)
    image = picture(window)
    assert extent(image) == (10, 29, 20, 29)
    np.testing.assert_allclose(image[20, 20:30, 0], (np.arange(10) + 0.5) / 10, atol=0.003)


def test_a_floor_may_reach_behind_the_camera(window, scene):
    scene.mesh(SQUARE[:, [0, 2, 1]] * 500 - (0, 1, 0), FACES, color=WHITE)
    scene.mesh(SQUARE + (0, 0, 3), FACES, color=RED)
    scene.particles([[0, 0, 3]], 0.5, RED)
    image = picture(window)
    assert image[:, :20].all() and not image[:, 20:].any()


def test_instances_are_chosen_by_offset_and_count(window, scene):
    transforms = ti.Matrix.field(4, 4, float, 3)
    for n in range(3):
        transforms[n] = [[0.2, 0, 0, n - 1], [0, 0.2, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    scene.mesh_instance(SQUARE, FACES, transforms=transforms, instance_offset=1, instance_count=5)
    image = picture(window)
    assert extent(image) == (18, 31, 18, 21) and not image[22:28].any()


def test_part_of_a_mesh(window, scene):
    scene.mesh(SQUARE[FACES], vertex_offset=3, vertex_count=3)
    by_vertices = picture(window)
    scene.mesh(np.vstack([SQUARE * 9, SQUARE]), FACES, vertex_offset=4, index_offset=3, index_count=3)
    assert (picture(window) == by_vertices).all() and by_vertices[12, 27].all() and not by_vertices[27, 12].any()


def test_a_wireframe_has_only_edges(window, scene):
    scene.mesh(SQUARE * 0.95, FACES, show_wireframe=True)
    expected = np.eye(20, dtype=bool)
    expected[[0, -1]] = expected[:, [0, -1]] = True
    assert ((picture(window)[10:30, 10:30, 0] > 0) == expected).all()


def test_depth_is_that_of_the_cameras_matrices(window, canvas):
    camera, scene, depth = ti.ui.make_camera(), ti.ui.Scene(), ti.field(float, (40, 40), offset=(-20, -20))
    camera.position(0, 0, 5)
    scene.set_camera(camera)
    scene.mesh(SQUARE, FACES)
    canvas.scene(scene)
    window.get_depth_buffer(depth)
    _, _, z, w = np.array([0, 0, 0, 1]) @ camera.get_view_matrix() @ camera.get_projection_matrix(1)
    assert (depth[0, 0], depth[-20, -20]) == (pytest.approx(z / w), 0)


def test_the_matrices_take_what_is_in_view_to_a_box():
    camera = ti.ui.Camera()
    camera.position(3, 0, 0)
    camera.lookat(0, 0, 0)
    camera.z_near(1)
    camera.z_far(5)
    camera.fov(90)

    def projected(*point):
        *place, w = np.array([*point, 1]) @ camera.get_view_matrix() @ camera.get_projection_matrix(2)
        return pytest.approx(np.divide(place, w), abs=1e-6)

    assert (projected(2, 1, -2), projected(-2, -5, 0)) == ([1, 1, 1], [0, -1, 0])
    camera.projection_mode(ti.ui.ProjectionMode.Orthogonal)
    for set_side, value in (camera.left, 0), (camera.right, 4), (camera.top, -2), (camera.bottom, 6):
        set_side(value)
    assert (projected(2, 6, -4), projected(-2, -2, 0)) == ([1, 1, 1], [-1, -1, 0])


@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e30, -1e300])
def test_wild_positions_are_left_out(window, canvas, scene, wild):
    points = np.full((6, 3), wild)
    for draw in canvas.circles, canvas.lines, scene.particles, scene.lines:
        draw(points, 0.1)
        draw(points[:0], 0.1)
    for draw in canvas.triangles, scene.mesh:
        draw(points)
        draw(points[:0])
    assert not picture(window).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.get_canvas().circles(np.zeros(4), 1), r"centers must have shape \(n, 3\) or \(n, 2\)"),
        (lambda w: w.get_canvas().circles(SQUARE, 1, 0xFF0000), "color must be three numbers"),
        (lambda w: w.get_canvas().triangles(SQUARE, per_vertex_color=[RED]), "has 1 values, for 4 vertices"),
        (lambda w: w.get_canvas().scene(None), "must be a ti.ui.Scene"),
        (lambda w: (w.get_canvas().contour([[0]], "nope"), picture(w)), "no colour map named 'nope'"),
        (lambda w: w.get_scene().mesh(SQUARE, vertex_offset=-1), "vertex_offset and vertex_count must be from 0"),
        (lambda w: w.get_scene().mesh_instance(SQUARE, transforms=np.eye(4)), r"shape \(n, 4, 4\)"),
        (lambda w: w.get_depth_buffer(ti.field(float, (4, 4))), "of the window's shape"),
        (lambda w: w.get_gui().end(), "needs a begin"),
        (lambda w: w.get_gui().begin("a", np.nan, 0, 1, 1), "must be finite"),
    ],
)
def test_a_mistake_is_named(window, call, message):
    with pytest.raises(ti.TaichiRuntimeError, match=message):
        call(window)
