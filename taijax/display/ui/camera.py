"""`ti.ui.Camera`."""

from __future__ import annotations

import math
import time
from enum import Enum
from typing import TYPE_CHECKING

import numpy as np

from taijax.display.arguments import Array, number, triple
from taijax.errors import TaichiValueError, user_facing
from taijax.frontend.matrix import Vector

if TYPE_CHECKING:
    from taijax.display.ui.window import Window

_STEEPEST_PITCH = 0.99 * math.pi / 2


class ProjectionMode(Enum):
    Perspective, Orthogonal = range(2)


def _unit(vector: Array) -> Array:
    return vector / (math.hypot(*vector) or 1)


class Camera:
    def __init__(self) -> None:
        self.position(0, 0, 0)
        self.lookat(0, 0, 1)
        self.up(0, 1, 0)
        self._mode = ProjectionMode.Perspective
        self._fov, self._z_near, self._z_far = 45.0, 0.1, 1000.0
        self._left, self._right, self._top, self._bottom = -1.0, 1.0, -1.0, 1.0
        self._last_input: tuple[float, tuple[float, float]] | None = None

    def position(self, x: float, y: float, z: float) -> None:
        self._position = np.array(triple((x, y, z), "a camera's position"))
        self.curr_position = Vector(self._position.tolist())

    def lookat(self, x: float, y: float, z: float) -> None:
        self._target = np.array(triple((x, y, z), "a camera's target"))
        self.curr_lookat = Vector(self._target.tolist())

    def up(self, x: float, y: float, z: float) -> None:
        self._up = np.array(triple((x, y, z), "a camera's up"))
        self.curr_up = Vector(self._up.tolist())

    @user_facing
    def projection_mode(self, mode: ProjectionMode) -> None:
        if not isinstance(mode, ProjectionMode):
            raise TaichiValueError(f"mode must be a ti.ui.ProjectionMode, not {mode!r}")
        self._mode = mode

    def fov(self, fov: float) -> None:
        """In degrees, from the bottom of the window to its top."""
        self._fov = number(fov, "fov")

    def left(self, left: float) -> None:
        self._left = number(left, "left")

    def right(self, right: float) -> None:
        self._right = number(right, "right")

    def top(self, top: float) -> None:
        """As in Taichi, this is the y at the *bottom* of an orthogonal picture, and is -1 at first."""
        self._top = number(top, "top")

    def bottom(self, bottom: float) -> None:
        self._bottom = number(bottom, "bottom")

    def z_near(self, z_near: float) -> None:
        self._z_near = number(z_near, "z_near")

    def z_far(self, z_far: float) -> None:
        self._z_far = number(z_far, "z_far")

    @property
    def magnification(self) -> float:
        return float(1 / np.tan(np.radians(self._fov) / 2))

    @np.errstate(all="ignore")
    def get_view_matrix(self) -> Array:
        """It multiplies a row vector from the right, and so does the projection matrix."""
        back = _unit(self._position - self._target)
        right = _unit(np.cross(self._up, back))
        matrix = np.eye(4, dtype=np.float32)
        matrix[:3, :3] = axes = np.stack([right, np.cross(back, right), back], axis=1)
        matrix[3, :3] = -self._position @ axes
        return matrix

    @np.errstate(all="ignore")
    def get_projection_matrix(self, aspect: float) -> Array:
        """Depth runs from 1 at the near plane to 0 at the far one."""
        near, far, matrix = np.float64(self._z_near), self._z_far, np.zeros((4, 4), np.float32)
        if self._mode is ProjectionMode.Perspective:
            matrix[0, 0], matrix[1, 1] = np.divide(self.magnification, (aspect, 1))
            matrix[2, 2], matrix[2, 3], matrix[3, 2] = near / (far - near), -1, far * near / (far - near)
        else:
            low, high = np.array([[self._left, self._top], [self._right, self._bottom]])
            matrix[0, 0], matrix[1, 1] = 2 / (high - low)
            matrix[2, 2] = 1 / (far - near)
            matrix[3] = *(low + high) / (low - high), far / (far - near), 1
        return matrix

    def track_user_inputs(
        self,
        window: Window,
        movement_speed: float = 1.0,
        yaw_speed: float = 2.0,
        pitch_speed: float = 2.0,
        hold_key: str | None = None,
    ) -> None:
        """Move with W, A, S, D, E and Q, and turn with the mouse while `hold_key` is held. Speeds are for 1/60 s."""
        now, cursor = time.perf_counter(), window.get_cursor_pos()
        (then, before), self._last_input = self._last_input or (now, cursor), (now, cursor)
        ticks, front = 60 * (now - then), _unit(self._target - self._position)
        position = self._position
        for forth, back, direction in ("w", "s", front), ("a", "d", np.cross(self._up, front)), ("e", "q", self._up):
            position = (
                position + (window.is_pressed(forth) - window.is_pressed(back)) * movement_speed * ticks * direction
            )
        if hold_key is None or window.is_pressed(hold_key):
            yaw = math.atan2(front[0], front[2]) - (cursor[0] - before[0]) * yaw_speed * ticks
            pitch = math.atan2(front[1], math.hypot(front[0], front[2])) + (cursor[1] - before[1]) * pitch_speed * ticks
            pitch = min(max(pitch, -_STEEPEST_PITCH), _STEEPEST_PITCH)
            front = np.array([math.sin(yaw) * math.cos(pitch), math.sin(pitch), math.cos(yaw) * math.cos(pitch)])
        self.position(*position)
        self.lookat(*position + front)
