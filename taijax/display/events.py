"""Input, under the names that Taichi gives it."""

from __future__ import annotations

from dataclasses import dataclass, field

NOTCH = 120


class Keys:
    SHIFT, ALT, CTRL, CAPSLOCK = "Shift", "Alt", "Control", "Caps_Lock"
    ESCAPE, RETURN, TAB, BACKSPACE, SPACE = "Escape", "Return", "Tab", "BackSpace", " "
    UP, DOWN, LEFT, RIGHT = "Up", "Down", "Left", "Right"
    LMB, MMB, RMB, WHEEL, MOVE, EXIT = "LMB", "MMB", "RMB", "Wheel", "Motion", "WMClose"
    # These three are types of event.
    PRESS, RELEASE, MOTION = "Press", "Release", "Move"


@dataclass
class Event:
    """`pos` is the cursor's, from (0, 0) at the bottom left to (1, 1). `delta` is `NOTCH` for one step of the wheel."""

    type: str
    key: str
    pos: tuple[float, float] = (0.5, 0.5)
    delta: tuple[int, int] = (0, 0)
    modifier: list[str] = field(default_factory=list)

    def update(self, held: set[str]) -> None:
        if self.type == Keys.PRESS:
            held.add(self.key)
        else:
            held.discard(self.key)

    def pixel(self, size: tuple[int, int]) -> tuple[int, int]:
        return round(self.pos[0] * size[0]), round(self.pos[1] * size[1])
