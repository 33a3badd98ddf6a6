"""What a backend of your own is built from. docs/backends.md builds one."""

from taijax.ir import nodes as ir
from taijax.ir.editing import Rewriter
from taijax.refinterp.backend import ArrayBackend
from taijax.refinterp.interpreter import run as interpret
from taijax.runtime.backend import Backend, Derivatives, Storage

__all__ = ["ArrayBackend", "Backend", "Derivatives", "Rewriter", "Storage", "interpret", "ir"]
