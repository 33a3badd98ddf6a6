"""`ti.lang`: the few of Taichi's inner modules that programs reach into."""

from types import SimpleNamespace

from taijax import simt
from taijax.lang import exception, source_builder, util
from taijax.mesh import Mesh, MeshBuilder, MeshInstance
from taijax.runtime import program

impl = SimpleNamespace(current_cfg=lambda: program.current().config)
mesh = SimpleNamespace(Mesh=Mesh, MeshInstance=MeshInstance, _TriMesh=MeshBuilder, _TetMesh=MeshBuilder)

globals().update(exception.EXCEPTIONS)

__all__ = ["exception", "impl", "mesh", "simt", "source_builder", "util"]
