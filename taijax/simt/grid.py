"""`ti.simt.grid`: all the threads of a loop."""

from taijax.simt import _threads


def memfence() -> None:
    """A thread that learns by an atomic that this one has passed here also sees all that it wrote before."""
    _threads.fence("grid")


mem_fence = memfence
