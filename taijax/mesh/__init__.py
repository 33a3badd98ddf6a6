"""Meshes as in MeshTaichi. Attributes and relations are ordinary fields, so no backend knows about them."""

from taijax.mesh.elements import mesh_patch_idx
from taijax.mesh.instance import Mesh, MeshBuilder, MeshInstance

__all__ = ["Mesh", "MeshBuilder", "MeshInstance", "mesh_patch_idx"]
