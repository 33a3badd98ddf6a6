"""`ti.simt`: the iterations of a parallel loop as a GPU's threads, on any machine."""

from taijax.simt import block, grid, subgroup, warp

__all__ = ["block", "grid", "subgroup", "warp"]
