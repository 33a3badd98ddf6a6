"""`ti.aot`: kernels, fields and graphs in a file, which runs without their source. docs/export.md has the format."""

from taijax.aot import metadata
from taijax.aot.exports import export, export_as
from taijax.aot.loading import LoadedKernel, LoadedModule, load
from taijax.aot.metadata import Metadata
from taijax.aot.module import Module

__all__ = ["LoadedKernel", "LoadedModule", "Metadata", "Module", "export", "export_as", "load", "metadata"]
