"""`ti.ui`, which Taichi calls GGUI. Colours are red, green and blue from 0 to 1."""

from taijax.display.events import Keys as _Keys
from taijax.display.gui import GUI, hex_to_rgb, rgb_to_hex
from taijax.display.ui.camera import Camera, ProjectionMode
from taijax.display.ui.canvas import Canvas
from taijax.display.ui.imgui import Gui
from taijax.display.ui.scene import Scene
from taijax.display.ui.window import CAPSLOCK, Window

make_camera = Camera

_KEYS = {name: key for name, key in vars(_Keys).items() if name.isupper()} | {"CAPSLOCK": CAPSLOCK}
globals().update(_KEYS)

__all__ = ["GUI", "Camera", "Canvas", "Gui", "ProjectionMode", "Scene", "Window"]
__all__ += ["hex_to_rgb", "make_camera", "rgb_to_hex", *_KEYS]
