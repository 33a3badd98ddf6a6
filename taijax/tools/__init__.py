"""`ti.tools`: images, videos, meshes and grids, as files."""

from taijax.tools import image, np2ply, video, vtk
from taijax.tools.image import imread, imresize, imshow, imwrite
from taijax.tools.np2ply import PLYWriter
from taijax.tools.video import VideoManager
from taijax.tools.vtk import write_vtk

__all__ = [
    "PLYWriter",
    "VideoManager",
    "image",
    "imread",
    "imresize",
    "imshow",
    "imwrite",
    "np2ply",
    "video",
    "vtk",
    "write_vtk",
]
