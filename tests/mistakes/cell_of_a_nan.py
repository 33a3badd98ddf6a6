"""A zero vector has no direction. The cell that its NaN gives is not blamed again."""

import taichi as ti

ti.init()

speed, seen = ti.Vector.field(2, ti.f32, 3), ti.field(ti.i32, 8)


@ti.kernel
def sort_by_heading():
    for p in speed:
        heading = speed[p].normalized()  # NOTE: infinity, NaN
        cell = int(heading.x * 2)  # BUG: invalid-cast
        seen[cell - 1] = p


speed[0] = [1, 0]
sort_by_heading()
